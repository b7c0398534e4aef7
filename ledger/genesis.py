"""Creates a new ledger: its keys, its id, its empty Merkle log and its first event."""

from django.db import connection, transaction

from ledger.access.actors import COMMAND_LINE
from ledger.errors import StartupError
from ledger.format import facts as f
from ledger.format.tlog.merkle import Frontier
from ledger.models import Event, Guard, Log
from ledger.sealing import sealer
from ledger.store import guards, keyfile, writer


def log_exists() -> bool:
    return Log._meta.db_table in connection.introspection.table_names() and Log.objects.exists()


@transaction.atomic
def create_log() -> None:
    if Event.objects.exists():
        raise StartupError(
            "The database holds events, but the row that names their ledger is gone from table "
            "ledger_log. Restore it from a backup. No new ledger was begun over them."
        )
    keys = keyfile.read_or_make()
    Log.objects.create(id=keys.log, fingerprints=keys.fingerprints())
    Guard.objects.create(name=guards.CONTROLS)
    sealer.sign(keys.signers[-1], Frontier())
    writer.record(COMMAND_LINE.id, f.LogCreated(key=keys.current))
