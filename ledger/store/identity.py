"""Tells whether this is still the database that the ledger was last written to, or a copy of it.

A copy may lack the original's latest commits. PostgreSQL shows most kinds of copy, but not one of
the data folder that is started as it is, which looks like a recovery from a crash.
"""

import contextlib

from django import db

from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.store import keyfile, writer
from ledger.store.database import query

# `xmin` is the transaction that wrote a row. VACUUM FULL and pg_upgrade keep it, and loading a dump
# does not.
_IDENTITY = f"""
SELECT pg_is_in_recovery(),
       (SELECT oid::bigint FROM pg_database WHERE datname = current_database()),
       (SELECT xmin::text::bigint FROM ledger_event WHERE chain = '{SYSTEM}' AND seq = 1),
       record.*
  FROM (SELECT) one LEFT JOIN (
       SELECT xmin::text::bigint, seq, header, facts, salt, tag FROM ledger_event
        WHERE chain = '{SYSTEM}' AND type = '{f.DatabaseIdentified.TYPE}' ORDER BY seq DESC LIMIT 1
  ) record ON true
"""
_CLUSTER = "SELECT system_identifier::text FROM pg_control_system()"
# The control file has the new timeline only after a checkpoint, which can take minutes.
_TIMELINE = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"
_NOT_OFFERED = {"42501", "42883", "0A000", "55000"}
"""The SQLSTATEs with which a managed server refuses to let us call a function."""


class Comparison:
    """Compares the database with its recorded identity. `sign` is set if it is a copy."""

    def __init__(self) -> None:
        [(is_standby, database, loaded_by, recorded_by, *row)] = query(_IDENTITY)
        if is_standby:
            raise db.OperationalError("The database is a standby.")
        timeline = _if_offered(_TIMELINE)
        self.found = f.DatabaseIdentified(
            cluster=_if_offered(_CLUSTER),
            timeline=int(timeline, 16) if timeline else None,
            database=database,
            loaded_by=loaded_by or 0,
        )
        self.sign: f.RestoreSign | None = None
        self.is_recorded = False
        if recorded_by is None:
            return  # The ledger is new, or from a release that kept no record.
        try:
            known = events.read(keyfile.keys(), SYSTEM, row).facts
        except Damaged:
            self.sign = "tables"
            return
        assert isinstance(known, f.DatabaseIdentified)
        # Two dumps that are loaded into two new clusters can get the very same numbers. But the
        # record is written after the first event, and only loading puts both in one transaction.
        self.sign = sign_of_copy(known, self.found, reloaded=recorded_by == loaded_by)
        self.is_recorded = known == self.found and not self.sign

    def record(self, actor: str) -> None:
        writer.record(actor, self.found)


def sign_of_copy(
    known: f.DatabaseIdentified, found: f.DatabaseIdentified, *, reloaded: bool
) -> f.RestoreSign | None:
    reloaded = reloaded or known.loaded_by != found.loaded_by
    if known.cluster and found.cluster and known.cluster != found.cluster:
        # pg_upgrade makes a new cluster too, but from the files of one that was shut down cleanly.
        return "cluster" if reloaded or known.database != found.database else None
    if reloaded:
        return "tables"
    if known.database != found.database:
        return "database"
    if known.timeline and found.timeline and known.timeline != found.timeline:
        return "timeline"
    return None


def _if_offered(sql: str) -> str | None:
    try:
        # The savepoint keeps a refusal from ending the caller's transaction.
        with db.transaction.atomic() if db.connection.in_atomic_block else contextlib.nullcontext():
            return str(query(sql)[0][0])
    except db.Error as error:
        if getattr(error.__cause__, "sqlstate", None) in _NOT_OFFERED:
            return None
        raise
