"""Drops the stored hashes of subtrees of 2, 4 and 8 leaves. See `ledger.sealing.tree`."""

from django.db import migrations

from ledger.store.conversion import Conversion

TABLE = """
CREATE TABLE ledger_leaf (
    index bigint PRIMARY KEY, chain uuid NOT NULL, seq bigint NOT NULL, hashes bytea NOT NULL)"""
APPEND_ONLY = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_leaf
   FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()"""
# The function is bound to the old table, whatever that is called.
ERASABLE = """
CREATE OR REPLACE FUNCTION ledger_erasable(of_chain uuid) RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM ledger_compactevent JOIN ledger_leaf USING (chain, seq)
                    WHERE chain = of_chain AND type = 'parts.erased')"""


def is_right(level: int) -> str:
    """Whether the leaf ends no subtree of this level, or has the hash that its halves give."""
    size, half = 2**level, f"substr(hashes, {32 * level - 31}, 32)"
    left = f"(SELECT {half} FROM ledger_leaf_old WHERE index = batch.index - {size // 2})"
    return f"""CASE WHEN index % {size} <> {size - 1} THEN length(hashes) <= {32 * level}
                    ELSE substr(hashes, {32 * level + 1}, 32)
                         = sha256('\\x01'::bytea || {left} || {half}) END"""


# A row with a wrong or missing hash keeps all that it has. One more byte marks it, so that it cannot
# pass for a row of the new layout, and `verify` goes on reporting it.
COPY = f"""
INSERT INTO ledger_leaf
SELECT index, chain, seq,
       CASE WHEN {" AND ".join(map(is_right, (1, 2, 3)))}
            THEN substr(hashes, 1, 32) || substr(hashes, 129) ELSE hashes || '\\x00'::bytea END
  FROM batch"""
COUNT_COPIED = """
SELECT count(*) FROM batch old, LATERAL (
       SELECT * FROM ledger_leaf WHERE index = old.index LIMIT 1) new
 WHERE (old.chain, old.seq) = (new.chain, new.seq)
   AND new.hashes IN (substr(old.hashes, 1, 32) || substr(old.hashes, 129),
                      old.hashes || '\\x00'::bytea)"""

CONVERSION = Conversion(
    rows="leaves",
    table="ledger_leaf",
    key=("index",),
    is_done="""SELECT attstattarget IS NOT DISTINCT FROM 0 FROM pg_attribute
                WHERE attrelid = 'ledger_leaf'::regclass AND attname = 'hashes'""",
    begin=(
        "ALTER TABLE ledger_leaf_old DROP CONSTRAINT sealed_once",
        TABLE,
        "ALTER TABLE ledger_leaf ALTER hashes SET STATISTICS 0",
        APPEND_ONLY,
    ),
    copy=COPY,
    count_copied=COUNT_COPIED,
    finish=(
        "ALTER TABLE ledger_leaf ADD CONSTRAINT sealed_once UNIQUE (chain, seq)",
        ERASABLE,
        "DROP TABLE ledger_leaf_old",
    ),
)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("ledger", "0010_compact_parts")]
    operations = [migrations.RunPython(CONVERSION)]
