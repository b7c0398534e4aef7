from django.db import migrations

# One function tells the time, so that a test can replace it.
CLOCK = (
    "CREATE FUNCTION ledger_now() RETURNS timestamptz LANGUAGE sql AS 'SELECT clock_timestamp()'"
)

# Plain SQL, because django-pgtrigger's triggers can be switched off by any session.
REFUSE = """
CREATE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% on % is refused: the ledger is append-only', TG_OP, TG_TABLE_NAME;
END $$"""

TRIGGERS = [
    f"""CREATE TRIGGER append_only BEFORE {operations} ON {table}
        FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()"""
    for table, operations in [
        ("ledger_event", "UPDATE OR DELETE OR TRUNCATE"),
        ("ledger_part", "UPDATE OR TRUNCATE"),
        ("ledger_leaf", "UPDATE OR DELETE OR TRUNCATE"),
        ("ledger_head", "DELETE OR TRUNCATE"),
        ("ledger_log", "DELETE OR TRUNCATE"),
    ]
]

# An unquoted body is bound to its tables now, so no temporary table can stand in for one.
ERASABLE = """
CREATE FUNCTION ledger_erasable(of_chain uuid) RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM ledger_event JOIN ledger_leaf USING (chain, seq)
                    WHERE chain = of_chain AND type = 'parts.erased')"""
ONLY_ERASED = """
CREATE TRIGGER only_erased BEFORE DELETE ON ledger_part
   FOR EACH ROW WHEN (NOT ledger_erasable(OLD.chain)) EXECUTE FUNCTION ledger_refuse()"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]
    operations = [migrations.RunSQL([CLOCK, REFUSE, *TRIGGERS, ERASABLE, ONLY_ERASED])]
