"""Frees the tasks of a worker that was seen to die, so that they need not wait out their leases."""

import functools
import logging
import socket
from datetime import timedelta

from ledger.access.actors import COMMAND_LINE
from ledger.store import clock, writer
from ledger.store.queries.leases import held_by
from workers.engine.running import leases
from workers.models import Process

log = logging.getLogger(__name__)


def release(pid: int, age: float, *, stopped: bool) -> None:
    """Free the tasks of the worker that had this pid here. See `leases.lose` for `stopped`."""
    try:
        since = clock.now() - timedelta(seconds=age)
        here = Process.objects.filter(kind="worker", host=socket.gethostname(), pid=pid)
        if len(found := here.filter(started_at__gte=since)) != 1:
            return
        for task, worker in held_by(f"{found[0].id}."):
            lose = functools.partial(
                leases.lose, worker=worker, cause="worker_died", stopped=stopped
            )
            writer.append(writer.FromTables(task), COMMAND_LINE.id, lose, patience=0)
        here.filter(id=found[0].id).update(alive_until=clock.now())
    except Exception:
        log.exception("The worker's tasks are taken up once their leases have run out.")
