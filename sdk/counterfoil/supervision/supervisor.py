"""The main process of a worker or a runner. It runs no user code, so it can always act on a child.

It forks the children, and each imports the agents' modules after the fork, so that they share no
connection, file or thread. It has only one thread, which makes forking safe. Once all children have
imported the same code, it publishes the definitions and lets them begin.

Each thread of a child writes its task and deadline to a `JobSlot` in shared memory. At every tick
the supervisor reads the slots. It renews the leases of those tasks, and ends a child that has
passed a deadline or whose task was killed. When a child dies, the supervisor ends that child's
subprocesses, records the loss, and forks a replacement. Because it saw all of them end, it can
record that the sender has stopped, which an expired lease never proves. It also records any
outcome that a child has held back for too long, or died with (see `outcome_boxes`).
"""

import contextlib
import gc
import math
import os
import signal
import time
from dataclasses import dataclass, field, replace
from itertools import count
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn
from uuid import UUID

import psutil

from counterfoil._errors import Unreachable
from counterfoil._runtime.background import declare_supervised
from counterfoil._tracing.nesting import export_own_spans
from counterfoil.supervision import code, current_task, orphans
from counterfoil.supervision.code import ImportedCode
from counterfoil.supervision.errors import StartupError
from counterfoil.supervision.host import Host, Loss, LossCause
from counterfoil.supervision.outcome_boxes import OutcomeWatch
from counterfoil.supervision.process_group import DeathPipe, die_with_parent
from counterfoil.supervision.slot import UNKNOWN_TASK, CurrentJob, JobSlot

TICK = 0.05
TICK_WHEN_IDLE = 0.2
POLL_EVERY = 0.5
PAUSE_IN_OUTAGE = 0.25
GRACE_AFTER_KILL = 1.0
"""A call that ends within this time of a kill leaves an outcome instead of doubt."""
GRACE_FOR_NEIGHBOURS = 2.0
"""Time for the other threads of a child that must be ended to hand their tasks back."""
GRACE_AFTER_THAW = 5.0
WAKE_UP_OVERDUE = 5.0
LONGEST_PAUSE = 15.0
"""The longest wait before replacing a child again, while new children fail to import."""
COUNT_ZOMBIES_EVERY = 30.0
MOST_ZOMBIES = 200


@dataclass
class SupervisedChild:
    pid: int
    slots: list[JobSlot]
    death_pipe: DeathPipe
    pipe: Connection
    """The child sends what it imported, or why it could not, and is told when to begin."""
    code: ImportedCode | None = None
    serving: bool = False
    started_at: float = field(default_factory=time.monotonic)
    frozen: bool = False
    killed: dict[UUID, float] = field(default_factory=dict)
    """The child's tasks that were killed, and when we learnt of each."""
    faulty_since: float | None = None
    ended_for: dict[str, tuple[LossCause, CurrentJob]] | None = None
    """Once we have ended the child, the jobs that were the reason, by worker."""

    def jobs(self) -> dict[str, CurrentJob]:
        return {slot.worker: job for slot in self.slots if (job := slot.job())}

    def ask_to_stop(self) -> None:
        for slot in self.slots:
            slot.ask_to_stop()


class Supervisor:
    """Keeps `size` children running, each with that many `threads`."""

    def __init__(self, host: Host, size: int, threads: int = 1) -> None:
        self._host, self._size, self._threads, self._log = host, size, threads, host.log
        self._orphans = orphans.Orphans(spare=host.is_another_part)
        self._code: ImportedCode | None = None
        """What the first child imported, which is what is published."""
        self._published = False
        self._failure: StartupError | None = None
        self._numbers = count(1)
        self._children: list[SupervisedChild] = []
        self._watch = OutcomeWatch()
        self._outcomes: list[tuple[str, bytes]] = []
        """Those that were taken from the children and are not yet recorded, with their workers."""
        self._unreported: list[Loss] = []
        self._stops: list[float] = []
        """When each request to stop came. A second one ends the children at once."""
        self._spawn_after = self._beat_after = self._look_after = self._lenient_until = 0.0
        self._check_wake_ups_after = self._count_after = self._talk_after = self._pause = 0.0

    def run(self) -> None:
        """A first SIGTERM lets current calls finish and hands the tasks back. A second does not."""
        signal.signal(signal.SIGTERM, lambda *_: self._stops.append(time.monotonic()))
        signal.signal(signal.SIGINT, lambda *_: self._stops.append(time.monotonic()))
        signal.signal(signal.SIGCONT, self._thawed)
        gc.freeze()  # Otherwise each child's collector would touch and copy all that is loaded.
        while not self._stops:
            self._tick()
        for child in self._children:
            child.ask_to_stop()
        if self._published:
            self._log.info("Stopping once the calls in flight have ended.")
        while self._children:
            self._tick()
        with contextlib.suppress(Unreachable, StartupError):
            self._host.leave()
        if self._failure:
            raise self._failure

    def _tick(self) -> None:
        for child in list(self._children):
            self._read_report(child)
            self._reap(child)
        self._orphans.reap(self._pids())
        for child in self._children:
            self._enforce(child)
            self._take_outcomes(child, time.monotonic())
        if self._stops or time.monotonic() >= self._talk_after:
            self._talk_to_ledger()
        self._retire_children_with_zombies()
        self._replenish()
        is_busy = self._stops or any(c.jobs() or not c.serving for c in self._children)
        boxes = [slot.outcome_box for child in self._children for slot in child.slots]
        self._watch.sleep(TICK if is_busy else TICK_WHEN_IDLE, boxes)

    def _take_outcomes(self, child: SupervisedChild, due_by: float) -> None:
        for slot in child.slots:
            if outcome := slot.outcome_box.take(due_by):
                self._outcomes.append((slot.worker, outcome))

    def _thawed(self, *_: object) -> None:
        """Children that were frozen with us get a moment to report before deadlines apply."""
        self._lenient_until = time.monotonic() + GRACE_AFTER_THAW

    def _pids(self) -> list[int]:
        return [child.pid for child in self._children]

    def _fail(self, why: str) -> None:
        """Stop as at a SIGTERM, and then exit with this message."""
        if not self._stops:
            self._failure = StartupError(why)
            self._stops.append(time.monotonic())

    def _replenish(self) -> None:
        # The first child imports alone, since the others must be given its code.
        wanted = 0 if self._stops else self._size if self._code else 1
        while len(self._children) < wanted and time.monotonic() >= self._spawn_after:
            names = [f"{self._host.id}.{next(self._numbers)}" for _ in range(self._threads)]
            slots, death_pipe = [JobSlot(name, self._watch) for name in names], DeathPipe()
            ours, theirs = Pipe()
            self._host.before_fork()
            if (pid := os.fork()) == 0:
                ours.close()
                self._become_child(slots, death_pipe, theirs)
            os.close(death_pipe.child_end)
            theirs.close()
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            self._children.append(SupervisedChild(pid, slots, death_pipe, ours))

    def _become_child(self, slots: list[JobSlot], own: DeathPipe, pipe: Connection) -> NoReturn:
        try:
            os.setpgid(0, 0)  # Its subprocesses join this group, and end with it.
            own.arm_for_own_group()
            own.close()
            for sibling in self._children:
                sibling.death_pipe.close()
                sibling.pipe.close()
            die_with_parent()
            if self._import_in_child(pipe):
                _stop_at_signals(slots)
                export_own_spans()
                self._host.serve(slots)
        except BaseException:
            self._log.exception("A %s child failed.", self._host.kind)
        finally:
            os._exit(1)

    def _import_in_child(self, pipe: Connection) -> bool:
        """Import the agents' modules and tell the supervisor. Returns whether it says to begin."""
        declare_supervised(adopts_orphans=orphans.adopt())
        with pipe:
            try:
                pipe.send(code.load(self._host.import_apps, self._code))
            except StartupError as error:
                pipe.send(str(error))
                return False
            return bool(pipe.recv())

    def _read_report(self, child: SupervisedChild) -> None:
        """Read a new child's report of what it imported, if it has sent one."""
        if child.code or child.pipe.closed or not child.pipe.poll():
            return
        try:
            report: ImportedCode | str = child.pipe.recv()
        except (EOFError, OSError):
            return  # It has died, and is about to be reaped.
        if isinstance(report, str):
            self._could_not_import(child, report)
        elif difference := report.difference_from(self._code or report):
            kind = self._host.kind
            self._fail(
                f"The {kind}'s code is not what it started with: {difference}. "
                f"Start the {kind} again, so that it publishes the code that it runs."
            )
        else:
            child.code, self._code, self._pause = report, self._code or report, 0

    def _could_not_import(self, child: SupervisedChild, why: str) -> None:
        child.pipe.close()
        if self._published:
            # The code was imported once, so the fault may pass, as when a database is down.
            self._pause = min(self._pause * 2 + 1, LONGEST_PAUSE)
            self._spawn_after = time.monotonic() + self._pause
            self._log.error(
                "A child could not be replaced. Trying again in %g s. %s", self._pause, why
            )
        elif self._code:
            self._fail(
                f"{why.rstrip('.')}. Each of the {self._host.kind}'s {self._size} processes "
                "imports your modules, and the first one could. If they take something that only "
                "one process can have, such as a port, move that out of them or run with "
                "--concurrency 1."
            )
        else:
            self._fail(why)

    def _publish_once_all_have_imported(self) -> None:
        imported = sum(child.code is not None for child in self._children)
        if self._code and imported == self._size and not self._stops:
            self._host.publish(self._code)
            self._published = True
            self._let_new_children_begin()
            names, capacity = ", ".join(self._code.agents), self._size * self._threads
            self._log.info("The %s is running %s, %s at a time.", self._host.kind, names, capacity)

    def _let_new_children_begin(self) -> None:
        for child in self._children:
            if self._code and child.code and not (child.serving or self._stops):
                for summary in child.code.redefined_since(self._code):
                    self._host.introduce(summary)
                    self._log.warning(
                        "The %s %s is defined differently each time that its module is imported. "
                        "Version %s is now in use too.",
                        *(summary.kind, summary.name, summary.version),
                    )
                with contextlib.suppress(OSError):
                    child.pipe.send("begin")
                child.serving = True
                self._check_wake_ups_after = time.monotonic() + WAKE_UP_OVERDUE

    def _reap(self, child: SupervisedChild) -> None:
        pid, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if pid == 0:
            return
        if os.WIFSTOPPED(status) or os.WIFCONTINUED(status):
            child.frozen = os.WIFSTOPPED(status)
            return
        _kill_group(child.pid)  # A subprocess that outlived it could still send.
        child.death_pipe.close()
        self._children.remove(child)
        self._take_outcomes(child, math.inf)
        stopped = self._orphans.end(self._pids(), child.started_at)
        self._read_report(child)  # It may have said why it was exiting since we last listened.
        if not (child.code or child.pipe.closed or self._stops):
            ended = os.waitstatus_to_exitcode(status)
            how = f"was ended by signal {-ended}" if ended < 0 else f"exited with status {ended}"
            self._could_not_import(child, f"The process that was importing your modules {how}.")
        child.pipe.close()
        # A task that only shared its process with the one that we ended is not to blame.
        otherwise: LossCause = "worker_died" if child.ended_for is None else "shutdown"
        for worker, last in (jobs := child.jobs()).items():
            cause, job = (child.ended_for or {}).get(worker, (otherwise, None))
            if last.task != UNKNOWN_TASK:
                with current_task.for_task(last.task):
                    why = cause.replace("_", " ")
                    self._log.warning("Task %s lost its worker (%s).", last.task, why)
            # Blame a step's timeout only if the child had not moved on when the signal came.
            timed_out = cause == "timeout" and job == last
            report = last if timed_out else replace(last, step=None)
            self._unreported.append(Loss(worker, report, cause, stopped))
        if not jobs and time.monotonic() < child.started_at + 1:
            self._spawn_after = max(self._spawn_after, time.monotonic() + 1)

    def _enforce(self, child: SupervisedChild) -> None:
        now, jobs = time.monotonic(), child.jobs()
        if len(self._stops) > 1 or (not jobs and child.slots[0].stopping):
            self._end(child, {})
            return
        faults = {w: (why, job) for w, job in jobs.items() if (why := self._fault(child, job, now))}
        child.faulty_since = (child.faulty_since or now) if faults else None
        if child.faulty_since:
            child.ask_to_stop()
            if len(faults) == len(jobs) or now > child.faulty_since + GRACE_FOR_NEIGHBOURS:
                self._end(child, faults)

    def _fault(self, child: SupervisedChild, job: CurrentJob, now: float) -> LossCause | None:
        if job.deadline == math.inf:
            return None
        if job.task in child.killed and not job.readback:
            return "killed" if now > child.killed[job.task] + GRACE_AFTER_KILL else None
        return "timeout" if now > max(job.deadline, self._lenient_until) else None

    def _end(self, child: SupervisedChild, faults: dict[str, tuple[LossCause, CurrentJob]]) -> None:
        child.ended_for = faults if child.ended_for is None else child.ended_for
        with contextlib.suppress(psutil.Error):
            orphans.kill_family(psutil.Process(child.pid))
        _kill_group(child.pid)

    def _retire_children_with_zombies(self) -> None:
        """Replace a child that has adopted too many orphans that have since exited.

        A child cannot collect them, since it might take an exit status that user code is waiting
        for.
        """
        if time.monotonic() >= self._count_after:
            self._count_after = time.monotonic() + COUNT_ZOMBIES_EVERY
            for child in self._children:
                if orphans.count_uncollected(child.pid) > MOST_ZOMBIES:
                    child.ask_to_stop()

    def _talk_to_ledger(self) -> None:
        now = time.monotonic()
        try:
            if not self._published:
                self._publish_once_all_have_imported()
            if self._published:
                self._keep_ledger_informed(now)
        except (Unreachable, StartupError) as error:
            if isinstance(error, StartupError):
                self._fail(str(error))
            self._talk_after = time.monotonic() + PAUSE_IN_OUTAGE
            if self._stops and now > self._stops[0] + self._host.lease_seconds:
                # The outage has outlasted the leases, so act as on a second SIGTERM.
                self._stops.append(now)

    def _keep_ledger_informed(self, now: float) -> None:
        self._let_new_children_begin()
        if now >= self._beat_after:
            self._beat()
            self._beat_after = now + self._host.heartbeat_seconds
        self._record_outcomes()  # Before any loss, which would put their attempts in doubt.
        while self._unreported:
            self._host.record_loss(self._unreported[0])
            del self._unreported[0]
        if now >= self._look_after:
            self._look_for_kills()
            self._look_after = now + POLL_EVERY
        if now >= self._check_wake_ups_after:
            self._check_wake_ups_after = now + WAKE_UP_OVERDUE
            self._replace_idle_children()

    def _record_outcomes(self) -> None:
        """Never wait for a living child. It may be frozen in a commit, with its task locked."""
        living = {slot.worker for child in self._children for slot in child.slots}
        for worker, outcome in list(self._outcomes):
            if self._host.record_outcome(worker, outcome, wait=worker not in living):
                self._outcomes.remove((worker, outcome))

    def _beat(self) -> None:
        jobs = (job for child in self._children if not child.frozen for job in child.jobs().items())
        held = {worker: job for worker, job in jobs if not job.readback}
        # With no child that is serving, the host shows as silent.
        self._host.beat(held, serving=any(child.serving for child in self._children))

    def _look_for_kills(self) -> None:
        busy = [(child, {job.task for job in child.jobs().values()}) for child in self._children]
        killed = self._host.poll([task for _, tasks in busy for task in tasks])
        for child, tasks in busy:
            child.killed = {id: child.killed.get(id, time.monotonic()) for id in tasks & killed}

    def _replace_idle_children(self) -> None:
        """Replace idle children if wake-ups have failed, since a new child looks for work first."""
        idle = [child for child in self._children if not child.jobs()]
        if not (self._code and idle and all(child.serving for child in idle)):
            return
        if self._host.has_missed_work(self._code, WAKE_UP_OVERDUE):
            self._log.warning("No wake-up came for ready work. Check the broker and the watchdog.")
            for child in idle:
                child.ask_to_stop()


def _stop_at_signals(slots: list[JobSlot]) -> None:
    def stop(*_: object) -> None:
        for slot in slots:
            slot.ask_to_stop()

    # A handler and not SIG_IGN, which the agents' own subprocesses would inherit.
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
