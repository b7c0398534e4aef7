"""A worker's main process. It runs no user code, so it can always act on a child that does.

It renews the children's leases, ends a child that passes a deadline or whose task was killed, and
reports a child's death at once. Having seen the death, it can say that the sender has stopped,
which silence never proves. It has one thread, so that forking is safe.
"""

import contextlib
import functools
import logging
import math
import os
import signal
import time
from dataclasses import dataclass, field
from itertools import count
from typing import NoReturn
from uuid import UUID

import psutil
from django.conf import settings

from counterfoil._decorators import agents
from ledger import writer
from ledger.database import Unreachable, reconnect
from ledger.draft import TaskDraft
from ledger.models import Task
from ledger.pure.facts import Cause
from workers.engine import leases, readbacks
from workers.models import Process
from workers.processes.child import Child
from workers.processes.slot import Job, Slot
from workers.tether import Tether, obey

log = logging.getLogger(__name__)

TICK = 0.05
LOOK_FOR_KILLS_EVERY = 0.5
GRACE_AFTER_KILL = 1.0
"""A call that ends by itself in this time leaves an outcome instead of doubt."""
GRACE_AFTER_THAW = 5.0
WAKE_UP_OVERDUE = 5.0


@dataclass
class Supervised:
    worker: str
    pid: int
    slot: Slot
    tether: Tether
    born: float = field(default_factory=time.monotonic)
    frozen: bool = False
    killed_task: tuple[UUID, float] | None = None
    """A task of its that was killed, and when we learnt of that."""
    ended_for: tuple[Cause, Job | None] | None = None


class Supervisor:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._numbers = count(1)
        self._children: list[Supervised] = []
        self._unreported: list[tuple[str, Job, Cause]] = []
        self._stops: list[float] = []
        self._spawn_after = self._beat_after = self._look_after = self._lenient_until = 0.0
        self._rouse_after = time.monotonic() + WAKE_UP_OVERDUE

    def run(self) -> None:
        """A first SIGTERM lets current calls finish and hands the tasks back. A second does not."""
        signal.signal(signal.SIGTERM, lambda *_: self._stops.append(time.monotonic()))
        signal.signal(signal.SIGINT, lambda *_: self._stops.append(time.monotonic()))
        signal.signal(signal.SIGCONT, self._thawed)
        while not self._stops:
            self._tick()
        for child in self._children:
            child.slot.ask_to_stop()
        log.info("Stopping once the calls in flight have ended.")
        while self._children:
            self._tick()
        with contextlib.suppress(*Unreachable):
            self._process.delete()

    def _tick(self) -> None:
        for child in list(self._children):
            self._reap(child)
        for child in self._children:
            self._enforce(child)
        self._talk_to_database()
        self._replenish()
        time.sleep(TICK)

    def _thawed(self, *_: object) -> None:
        """Children that were frozen with us get a moment to report before deadlines apply."""
        self._lenient_until = time.monotonic() + GRACE_AFTER_THAW

    def _replenish(self) -> None:
        wanted = 0 if self._stops else self._process.capacity
        while len(self._children) < wanted and time.monotonic() >= self._spawn_after:
            worker, slot, tether = f"{self._process.id}.{next(self._numbers)}", Slot(), Tether()
            reconnect()  # A connection must never be shared with a child.
            if (pid := os.fork()) == 0:
                self._become_child(worker, slot, tether)
            os.close(tether.child_end)
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            self._children.append(Supervised(worker, pid, slot, tether))

    def _become_child(self, worker: str, slot: Slot, own: Tether) -> NoReturn:
        try:
            os.setpgid(0, 0)  # Its subprocesses join this group, and end with it.
            own.tie_self()
            for tether in (own, *(child.tether for child in self._children)):
                tether.close()
            obey()
            Child(worker, slot).serve()
        except BaseException:
            log.exception("A worker child failed.")
        finally:
            os._exit(1)

    def _reap(self, child: Supervised) -> None:
        pid, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if pid == 0:
            return
        if os.WIFSTOPPED(status) or os.WIFCONTINUED(status):
            child.frozen = os.WIFSTOPPED(status)
            return
        _kill_group(child.pid)  # A subprocess that outlived it could still send.
        child.tether.close()
        self._children.remove(child)
        cause, job = child.ended_for or ("worker_died", None)
        if last := child.slot.job():
            log.warning("Task %s lost its worker (%s).", last.task, cause.replace("_", " "))
            # Blame a step's timeout only if the child had not moved on when the signal came.
            timed_out = cause == "timeout" and job == last
            report = last if timed_out else Job(last.task, last.readback)
            self._unreported.append((child.worker, report, cause))
        elif time.monotonic() < child.born + 1:
            self._spawn_after = time.monotonic() + 1

    def _enforce(self, child: Supervised) -> None:
        now, job = time.monotonic(), child.slot.job()
        if job is None:
            if child.slot.stopping:
                self._end(child, "shutdown", job)
        elif len(self._stops) > 1:
            self._end(child, "shutdown", job)
        elif job.deadline == math.inf:
            return
        elif child.killed_task and child.killed_task[0] == job.task and not job.readback:
            if now > child.killed_task[1] + GRACE_AFTER_KILL:
                self._end(child, "killed", job)
        elif now > max(job.deadline, self._lenient_until):
            self._end(child, "timeout", job)

    def _end(self, child: Supervised, cause: Cause, job: Job | None) -> None:
        child.ended_for = child.ended_for or (cause, job)
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(child.pid).children(recursive=True) if job else []
            _kill_group(child.pid)
            for descendant in family:  # Any that left the group.
                with contextlib.suppress(psutil.Error):
                    descendant.kill()

    def _talk_to_database(self) -> None:
        now = time.monotonic()
        try:
            if now >= self._beat_after:
                self._beat()
                self._beat_after = now + settings.HEARTBEAT_SECONDS
            while self._unreported:
                self._report(*self._unreported[0])
                del self._unreported[0]
            if now >= self._look_after:
                self._look_for_kills()
                self._look_after = now + LOOK_FOR_KILLS_EVERY
            if now >= self._rouse_after:
                self._rouse_after = now + WAKE_UP_OVERDUE
                self._rouse_idle_children()
        except Unreachable:
            reconnect()
            if self._stops and now > self._stops[0] + settings.LEASE_SECONDS:
                self._stops.append(now)  # Nothing can be recorded, and the leases are gone.

    def _running(self) -> list[tuple[Supervised, Job]]:
        jobs = ((child, child.slot.job()) for child in self._children)
        return [(child, job) for child, job in jobs if job and not job.readback]

    def _beat(self) -> None:
        leases.renew({child.worker: job.task for child, job in self._running() if not child.frozen})
        self._process.beat()

    def _look_for_kills(self) -> None:
        running = self._running()
        ids = [job.task for _, job in running]
        killed = set(Task.objects.filter(id__in=ids, ended="killed").values_list("id", flat=True))
        for child, job in running:
            if job.task not in killed:
                child.killed_task = None
            elif child.killed_task is None or child.killed_task[0] != job.task:
                child.killed_task = (job.task, time.monotonic())

    def _rouse_idle_children(self) -> None:
        """An idle child hears only the broker, but a new one looks for work before it listens."""
        idle = [child for child in self._children if child.slot.job() is None]
        if idle and leases.neglected(agents, WAKE_UP_OVERDUE):
            log.warning("No wake-up came for ready work. Check the broker and the watchdog.")
            for child in idle:
                child.slot.ask_to_stop()

    def _report(self, worker: str, job: Job, cause: Cause) -> None:
        source = writer.FromTables(job.task, job.readback)
        decide = functools.partial(_record_death, worker, job, cause)
        try:
            writer.append(source, self._process.id, decide, patience=0)
        except Unreachable:
            raise
        except Exception:
            log.exception("The loss of task %s's worker could not be recorded.", job.task)


def _record_death(worker: str, job: Job, cause: Cause, draft: TaskDraft) -> None:
    if job.readback:
        readbacks.abandon(draft, job.readback, cause)
    else:
        leases.lose(draft, worker, cause, stopped=True, step=job.step)


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
