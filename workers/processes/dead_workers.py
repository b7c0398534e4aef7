"""Frees the tasks of a worker that was seen to die, so that they need not wait out their leases."""

import functools
import logging
import socket
from datetime import timedelta

from ledger.access.actors import COMMAND_LINE
from ledger.store import clock, writer
from ledger.store.database import query
from workers.engine.running import leases
from workers.models import Process

log = logging.getLogger(__name__)

_HELD = """
SELECT id, worker FROM ledger_task WHERE worker IS NOT NULL AND starts_with(worker, %(own)s)
 UNION SELECT task, attempt->>'worker' FROM ledger_intent, jsonb_array_elements(attempts) attempt
        WHERE status IN ('in_flight', 'in_doubt') AND starts_with(attempt->>'worker', %(own)s)
"""


def release(pid: int, age: float, *, stopped: bool) -> None:
    """For a worker of this machine. `stopped` says that all it started is known to have ended."""
    try:
        since = clock.now() - timedelta(seconds=age)
        here = Process.objects.filter(kind="worker", host=socket.gethostname(), pid=pid)
        if len(found := here.filter(started_at__gte=since)) != 1:
            return
        for task, worker in query(_HELD, {"own": f"{found[0].id}."}):
            lose = functools.partial(
                leases.lose, worker=worker, cause="worker_died", stopped=stopped
            )
            writer.append(writer.FromTables(task), COMMAND_LINE.id, lose, patience=0)
        here.filter(id=found[0].id).update(alive_until=clock.now())
    except Exception:
        log.exception("The worker's tasks are taken up once their leases have run out.")
