"""Runs each job in its own process, so that it cannot slow sealing and its memory is freed."""

import os
import subprocess
import sys
from uuid import UUID

from django.db.models import F

from counterfoil.supervision.process_group import DeathPipe
from ledger import jobs
from ledger.models import Job
from ledger.store.database import query

MOST_TRIES = 3


def run_next(kind: str) -> None:
    """Run the oldest unlocked job. If a watchdog dies, its lock ends and another one retries."""
    waiting = Job.objects.filter(kind=kind, ended_at=None)
    for id in waiting.order_by("created_at").values_list("id", flat=True)[:20]:
        lock = {"lock": id.int >> 65}
        if query("SELECT pg_try_advisory_lock(%(lock)s::bigint)", lock)[0][0]:
            try:
                job = waiting.filter(id=id)
                if job.filter(tries__lt=MOST_TRIES).update(status="running", tries=F("tries") + 1):
                    _run_in_child(id)
                elif job.exists():
                    jobs.fail(id, f"It was cut off {MOST_TRIES} times. See the watchdog's log.")
            finally:
                query("SELECT pg_advisory_unlock(%(lock)s::bigint)", lock)
            return


def _run_in_child(id: UUID) -> None:
    death_pipe = DeathPipe()
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "console.audit.job", str(id)],
            stdin=subprocess.DEVNULL,
            pass_fds=[death_pipe.child_end],
            process_group=0,
        )
        death_pipe.arm(child.pid)
        os.setpriority(os.PRIO_PROCESS, child.pid, max(os.nice(0), 5))
        child.wait()
    finally:
        death_pipe.close()
