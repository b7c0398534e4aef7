"""A worker's main process. It runs no user code, so it can always act on a child that does.

It renews the children's leases, ends a child that passes a deadline or whose task was killed, and
reports a child's death at once. Having seen the death, it can say that the sender has stopped,
which silence never proves. It has one thread, so that forking is safe.
"""

import contextlib
import functools
import gc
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
from ledger.database import Unreachable, query, reconnect
from ledger.draft import TaskDraft
from ledger.pure.facts import Cause
from workers import broker, running
from workers.engine import leases
from workers.engine.intents import readbacks
from workers.models import Process
from workers.processes.child import serve
from workers.processes.slot import Job, Slot
from workers.tether import Tether, obey

log = logging.getLogger(__name__)

TICK = 0.05
TICK_WHEN_IDLE = 0.2
LOOK_FOR_KILLS_EVERY = 0.5
GRACE_AFTER_KILL = 1.0
"""A call that ends by itself in this time leaves an outcome instead of doubt."""
GRACE_FOR_NEIGHBOURS = 2.0
"""For the other threads of a child that must be ended, to hand their tasks back."""
GRACE_AFTER_THAW = 5.0
WAKE_UP_OVERDUE = 5.0

_KILLED = "SELECT id FROM ledger_task WHERE id = ANY(%(ids)s::uuid[]) AND ended = 'killed'"


@dataclass
class Supervised:
    pid: int
    slots: list[Slot]
    tether: Tether
    born: float = field(default_factory=time.monotonic)
    frozen: bool = False
    killed: dict[UUID, float] = field(default_factory=dict)
    """Tasks of its that were killed, and when we learnt of that."""
    doomed_at: float | None = None
    ended_for: dict[str, tuple[Cause, Job]] | None = None
    """Once we have ended it, the workers whose jobs were the reason."""

    def jobs(self) -> dict[str, Job]:
        return {slot.worker: job for slot in self.slots if (job := slot.job())}

    def ask_to_stop(self) -> None:
        for slot in self.slots:
            slot.ask_to_stop()


class Supervisor:
    def __init__(self, process: Process, threads: int) -> None:
        self._process, self._threads = process, threads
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
        broker.preload()
        gc.freeze()  # Or each child's collector would touch, and so copy, all that is loaded.
        while not self._stops:
            self._tick()
        for child in self._children:
            child.ask_to_stop()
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
        is_busy = self._stops or any(child.jobs() for child in self._children)
        time.sleep(TICK if is_busy else TICK_WHEN_IDLE)

    def _thawed(self, *_: object) -> None:
        """Children that were frozen with us get a moment to report before deadlines apply."""
        self._lenient_until = time.monotonic() + GRACE_AFTER_THAW

    def _replenish(self) -> None:
        wanted = 0 if self._stops else self._process.capacity // self._threads
        while len(self._children) < wanted and time.monotonic() >= self._spawn_after:
            names = [f"{self._process.id}.{next(self._numbers)}" for _ in range(self._threads)]
            slots, tether = [Slot(name) for name in names], Tether()
            reconnect()  # A connection must never be shared with a child.
            if (pid := os.fork()) == 0:
                self._become_child(slots, tether)
            os.close(tether.child_end)
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            self._children.append(Supervised(pid, slots, tether))

    def _become_child(self, slots: list[Slot], own: Tether) -> NoReturn:
        try:
            os.setpgid(0, 0)  # Its subprocesses join this group, and end with it.
            own.tie_self()
            for tether in (own, *(child.tether for child in self._children)):
                tether.close()
            obey()
            serve(slots)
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
        # A task that only shared its process with the one that we ended is not to blame.
        otherwise: Cause = "worker_died" if child.ended_for is None else "shutdown"
        for worker, last in (jobs := child.jobs()).items():
            cause, job = (child.ended_for or {}).get(worker, (otherwise, None))
            with running.for_task(last.task):
                log.warning("Task %s lost its worker (%s).", last.task, cause.replace("_", " "))
            # Blame a step's timeout only if the child had not moved on when the signal came.
            timed_out = cause == "timeout" and job == last
            report = last if timed_out else Job(last.task, last.readback)
            self._unreported.append((worker, report, cause))
        if not jobs and time.monotonic() < child.born + 1:
            self._spawn_after = time.monotonic() + 1

    def _enforce(self, child: Supervised) -> None:
        now, jobs = time.monotonic(), child.jobs()
        if len(self._stops) > 1 or (not jobs and child.slots[0].stopping):
            self._end(child, {})
            return
        faults = {w: (why, job) for w, job in jobs.items() if (why := self._fault(child, job, now))}
        child.doomed_at = (child.doomed_at or now) if faults else None
        if child.doomed_at:
            child.ask_to_stop()
            if len(faults) == len(jobs) or now > child.doomed_at + GRACE_FOR_NEIGHBOURS:
                self._end(child, faults)

    def _fault(self, child: Supervised, job: Job, now: float) -> Cause | None:
        if job.deadline == math.inf:
            return None
        if job.task in child.killed and not job.readback:
            return "killed" if now > child.killed[job.task] + GRACE_AFTER_KILL else None
        return "timeout" if now > max(job.deadline, self._lenient_until) else None

    def _end(self, child: Supervised, faults: dict[str, tuple[Cause, Job]]) -> None:
        child.ended_for = faults if child.ended_for is None else child.ended_for
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(child.pid).children(recursive=True) if child.jobs() else []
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

    def _beat(self) -> None:
        jobs = (job for child in self._children if not child.frozen for job in child.jobs().items())
        leases.renew({worker: job.task for worker, job in jobs if not job.readback})
        self._process.beat()

    def _look_for_kills(self) -> None:
        busy = [(child, {job.task for job in child.jobs().values()}) for child in self._children]
        ids = [task for _, tasks in busy for task in tasks]
        killed = {task for (task,) in (query(_KILLED, {"ids": ids}) if ids else ())}
        for child, tasks in busy:
            child.killed = {
                task: child.killed.get(task, time.monotonic()) for task in tasks & killed
            }

    def _rouse_idle_children(self) -> None:
        """An idle child hears only the broker, but a new one looks for work before it listens."""
        idle = [child for child in self._children if not child.jobs()]
        if idle and leases.neglected(agents, WAKE_UP_OVERDUE):
            log.warning("No wake-up came for ready work. Check the broker and the watchdog.")
            for child in idle:
                child.ask_to_stop()

    def _report(self, worker: str, job: Job, cause: Cause) -> None:
        source = writer.FromTables(job.task, job.readback)
        decide = functools.partial(_record_death, worker, job, cause)
        try:
            writer.append(source, self._process.id, decide, patience=0)
        except Unreachable:
            raise
        except Exception:
            with running.for_task(job.task):
                log.exception("The loss of task %s's worker could not be recorded.", job.task)


def _record_death(worker: str, job: Job, cause: Cause, draft: TaskDraft) -> None:
    if job.readback:
        readbacks.abandon(draft, job.readback, cause)
    else:
        leases.lose(draft, worker, cause, stopped=True, step=job.step)


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
