"""Stores an intent's hashes as bytes, and its records as composite types."""

from typing import Any

from django.db import migrations, models

from ledger.models.fields import HashField, RecordField
from ledger.store.conversion import Conversion

TYPES = (
    "CREATE TYPE ledger_backoff AS (attempts bigint, delay float8, max_delay float8)",
    "CREATE TYPE ledger_ruling AS (policy bigint, effect text, ground text, rule text)",
    """CREATE TYPE ledger_attempt AS (
           started_at timestamptz, deadline timestamptz, idempotent_until timestamptz,
           doubted_at timestamptz, stopped_at timestamptz, settle float8, retry_after float8,
           number integer, readback boolean, retryable boolean,
           worker text, state text, witness text, cause text)""",
)
FIELDS: dict[str, Any] = {
    "requested": HashField(),
    "arguments": HashField(),
    "digest": HashField(),
    "result": HashField(null=True),  # type: ignore[misc]
    "backoff": RecordField(composite="ledger_backoff"),
    "ruling": RecordField(composite="ledger_ruling"),
    "attempts": RecordField(composite="ledger_attempt", many=True),
}
HASHES = ("requested", "arguments", "digest", "result")
# One index in place of two, since each partial index costs every commit of a call some time.
NOT_DONE = models.Index(
    name="intent_not_done",
    fields=["status", "created_at"],
    condition=models.Q(status__in=("failed", "rejected", "withdrawn", "reversed")),
)

# A value that was altered so that it does not fit is stored as one that cannot be right either.
# `verify` then goes on reporting the row, and `rebuild` restores it from the events.
FUNCTIONS = (
    """CREATE FUNCTION ledger_old_hash(hex text) RETURNS bytea LANGUAGE sql IMMUTABLE
       RETURN CASE WHEN length(hex) = 64 AND hex ~ '^[0-9a-f]*$' THEN decode(hex, 'hex')
                   ELSE textsend(hex) END""",
    """CREATE FUNCTION ledger_old_record(given jsonb, blank anyelement) RETURNS anyelement
       LANGUAGE plpgsql AS $$
       DECLARE converted ALIAS FOR $0;
       BEGIN
           converted := jsonb_populate_record(blank, given);
           RETURN CASE WHEN to_jsonb(converted) = given THEN converted ELSE blank END;
       EXCEPTION WHEN data_exception THEN RETURN blank;
       END $$""",
    """CREATE FUNCTION ledger_old_attempts(given jsonb) RETURNS ledger_attempt[]
       LANGUAGE plpgsql AS $$ BEGIN
           RETURN ARRAY(SELECT jsonb_populate_recordset(NULL::ledger_attempt, given));
       EXCEPTION WHEN data_exception THEN RETURN ARRAY[NULL::ledger_attempt];
       END $$""",
)
CONVERTED = {name: f"ledger_old_hash({name})" for name in HASHES} | {
    "backoff": "ledger_old_record(backoff, ROW(NULL, NULL, NULL)::ledger_backoff)",
    "ruling": "ledger_old_record(ruling, ROW(NULL, NULL, NULL, NULL)::ledger_ruling)",
    "attempts": "ledger_old_attempts(attempts)",
}
COUNT_COPIED = f"""
SELECT count(*) FROM batch old, LATERAL (SELECT * FROM ledger_intent WHERE id = old.id LIMIT 1) new
 WHERE {" AND ".join(f"ledger_old_hash(old.{n}) IS NOT DISTINCT FROM new.{n}" for n in HASHES)}"""
# An index is moved by its definition, so that the new table gets exactly those of the old.
MOVE_INDEXES = """
DO $$ DECLARE old record; BEGIN
    FOR old IN SELECT indexrelid::regclass::text AS name, pg_get_indexdef(indexrelid) AS definition
                 FROM pg_index WHERE indrelid = 'ledger_intent_old'::regclass AND NOT indisprimary
    LOOP
        EXECUTE 'DROP INDEX ' || old.name;
        EXECUTE replace(old.definition, 'ledger_intent_old', 'ledger_intent');
    END LOOP;
END $$"""


def convert(apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection
    model = apps.get_model("ledger", "Intent")
    columns = [field.column for field in model._meta.fields]
    names = ", ".join(f'"{column}"' for column in columns)
    values = ", ".join(CONVERTED.get(column, f'"{column}"') for column in columns)
    changes = (f"ALTER {n} TYPE {f.db_type(connection)} USING NULL" for n, f in FIELDS.items())
    conversion = Conversion(
        rows="calls",
        table="ledger_intent",
        key=("id",),
        is_done="""SELECT atttypid = 'bytea'::regtype FROM pg_attribute
                    WHERE attrelid = 'ledger_intent'::regclass AND attname = 'digest'""",
        begin=(
            *TYPES,
            *FUNCTIONS,
            "DROP INDEX IF EXISTS intent_not_done, intent_reversed",
            "CREATE TABLE ledger_intent (LIKE ledger_intent_old, PRIMARY KEY (id))",
            f"ALTER TABLE ledger_intent {', '.join(changes)}",
            *(f"ALTER TABLE ledger_intent ALTER {n} SET STATISTICS 0" for n in FIELDS),
        ),
        copy=f"INSERT INTO ledger_intent ({names}) SELECT {values} FROM batch",
        count_copied=COUNT_COPIED,
        finish=(
            MOVE_INDEXES,
            str(NOT_DONE.create_sql(model, schema_editor)),
            "DROP TABLE ledger_intent_old",
            "DROP FUNCTION ledger_old_hash, ledger_old_record, ledger_old_attempts",
        ),
    )
    conversion()


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("ledger", "0011_compact_leaves")]
    operations = [
        migrations.RunPython(convert),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                *(migrations.AlterField("intent", *each) for each in FIELDS.items()),
                migrations.RemoveIndex("intent", "intent_reversed"),
                migrations.RemoveIndex("intent", "intent_not_done"),
                migrations.AddIndex("intent", NOT_DONE),
            ]
        ),
    ]
