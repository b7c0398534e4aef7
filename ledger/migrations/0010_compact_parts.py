"""Stores a part's commitment as bytes, and indexes only its first half."""

from django.db import migrations, models

from ledger.store.conversion import Conversion

TABLE = """
CREATE TABLE ledger_part (
    chain uuid NOT NULL, prefix uuid NOT NULL, suffix uuid NOT NULL,
    key text NOT NULL, ciphertext bytea NOT NULL, PRIMARY KEY (chain, prefix))"""
NO_STATISTICS = """
ALTER TABLE ledger_part ALTER suffix SET STATISTICS 0, ALTER ciphertext SET STATISTICS 0"""
TRIGGERS = (
    """CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON ledger_part
          FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()""",
    """CREATE TRIGGER only_erased BEFORE DELETE ON ledger_part
          FOR EACH ROW WHEN (NOT ledger_erasable(OLD.chain)) EXECUTE FUNCTION ledger_refuse()""",
)

# A row whose commitment was altered into other text is kept under a hash of that text. No event
# names it, before or after.
NAMED = """
, named AS (
    SELECT *, CASE WHEN length(commitment) = 64 AND commitment ~ '^[0-9a-f]*$' THEN commitment
                   ELSE encode(sha256(convert_to(commitment, 'UTF8')), 'hex') END AS hex
      FROM batch OFFSET 0)"""
COPY = f"""{NAMED}
INSERT INTO ledger_part
SELECT chain, left(hex, 32)::uuid, right(hex, 32)::uuid, key, ciphertext FROM named"""
COUNT_COPIED = f"""{NAMED}
SELECT count(*) FROM named old, LATERAL (
       SELECT * FROM ledger_part
        WHERE (chain, prefix) = (old.chain, left(hex, 32)::uuid) LIMIT 1) new
 WHERE (old.hex, old.key, old.ciphertext)
       = (encode(uuid_send(prefix) || uuid_send(suffix), 'hex'), new.key, new.ciphertext)"""

CONVERSION = Conversion(
    rows="payloads",
    table="ledger_part",
    key=("chain", "commitment"),
    is_done="""SELECT count(*) = 1 FROM pg_attribute
                WHERE attrelid = 'ledger_part'::regclass AND attname = 'prefix'""",
    begin=(TABLE, NO_STATISTICS, *TRIGGERS),
    copy=COPY,
    count_copied=COUNT_COPIED,
    finish=("DROP TABLE ledger_part_old",),
)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("ledger", "0009_compact_events")]
    operations = [
        migrations.RunPython(CONVERSION),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.DeleteModel("Part"),
                migrations.CreateModel(
                    name="Part",
                    fields=[
                        (
                            "pk",
                            models.CompositePrimaryKey(
                                "chain", "prefix", blank=True, editable=False, serialize=False
                            ),
                        ),
                        ("chain", models.UUIDField()),
                        ("prefix", models.UUIDField()),
                        ("suffix", models.UUIDField()),
                        ("key", models.TextField()),
                        ("ciphertext", models.BinaryField()),
                    ],
                ),
            ]
        ),
    ]
