"""A worker's child: a Celery worker with the solo pool, which drains ready work when woken."""

import functools
import logging
import math
import os
import queue
import threading
import time
from collections.abc import Callable

from counterfoil.hosting import agents, note_task_span, tools
from counterfoil.supervision import current_task
from counterfoil.supervision.slot import JobSlot
from ledger.store import clock, writer
from ledger.store.database import Unreachable, reconnect, release_connection, use_pool
from ledger.store.queries.leases import next_readback
from workers import broker
from workers.bad_rows import BadRows
from workers.engine.intents import readbacks
from workers.engine.replay.history import History
from workers.engine.running import leases, task_runner
from workers.engine.running.task_lease import TaskLease
from workers.tracing.context import traceparent_of

log = logging.getLogger(__name__)


MOST_CONNECTIONS = 8
READBACKS_EVERY = 0.2
"""How often a child that has a backlog of tasks looks for a readback."""
LOOK_ANYWAY_EVERY = 5.0


def serve(slots: list[JobSlot], listen: Callable[["Threads"], None] | None = None) -> None:
    """Run jobs until the supervisor ends this process.

    `listen` is for wake-ups that do not come through the broker. It is given the threads to wake.
    """
    threads = Threads(slots) if slots[1:] or listen else None
    work = threads.wake_one if threads else JobLoop(slots[0], BadRows()).drain
    if threads and listen:
        listen(threads)
    work()
    app = broker.app()

    @app.task(name=broker.WAKE)  # type: ignore[untyped-decorator]
    def wake() -> None:
        work()

    app.WorkController(
        hostname=slots[0].worker.replace(":", "@"),
        pool_cls="solo",
        concurrency=1,
        queues=[broker.queue_for(agent) for agent in agents],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


class Threads:
    """A thread that finds a task wakes another, so one wake-up is enough for any backlog."""

    def __init__(self, slots: list[JobSlot]) -> None:
        use_pool(min(len(slots), MOST_CONNECTIONS))
        self._size = len(slots)
        self._wake_ups: queue.SimpleQueue[bool] = queue.SimpleQueue()
        """Each says whether it is for one announced task."""
        self._look_is_queued = threading.Lock()
        bad = BadRows()
        for slot in slots:
            jobs = JobLoop(slot, bad, self.wake_one)
            threading.Thread(target=self._work, args=[jobs], daemon=True).start()
        threading.Thread(target=self._look_anyway, daemon=True).start()

    def wake_one(self) -> None:
        if self._look_is_queued.acquire(blocking=False):
            self._wake_ups.put(False)

    def wake_for_new_task(self) -> None:
        """For a sender that announces each task."""
        if self._wake_ups.qsize() < self._size:  # Otherwise every thread is about to look anyway.
            self._wake_ups.put(True)

    def _look_anyway(self) -> None:
        """Poll in case the broker fails. The supervisor restarts only a wholly idle child."""
        while True:
            time.sleep(LOOK_ANYWAY_EVERY)
            self.wake_one()

    def _work(self, jobs: "JobLoop") -> None:
        try:
            while True:
                if not (announced := self._wake_ups.get()):
                    self._look_is_queued.release()
                jobs.drain(announced=announced)
                release_connection()
        except BaseException:
            log.exception("A worker's thread failed.")
            os._exit(1)


class JobLoop:
    """Runs one task or readback at a time. `taken` is called whenever it finds one."""

    def __init__(
        self, slot: JobSlot, bad: BadRows, taken: Callable[[], None] = lambda: None
    ) -> None:
        self._worker, self._slot, self._bad, self._taken = slot.worker, slot, bad, taken
        self._claimer = leases.Claimer(slot.worker, agents)

    def drain(self, *, announced: bool = False) -> None:
        """With `announced`, go straight to one new task, and wake nobody to look for a second."""
        look_at = time.monotonic() + READBACKS_EVERY if announced else 0.0
        while not self._slot.stopping:
            try:
                looked = time.monotonic() >= look_at
                found = looked and self._read_back()
                if looked and not found:
                    look_at = time.monotonic() + READBACKS_EVERY
                worked = (not self._slot.stopping and self._run_task(announced)) or found
            except Unreachable:
                reconnect()
                time.sleep(0.2)
                continue
            except Exception:
                if (job := self._slot.job()) is None:
                    raise
                self._bad.postpone(job.task)
                continue
            finally:
                self._slot.clear()
                announced = False
            if not worked:
                if looked:
                    return
                look_at = 0

    def _run_task(self, announced: bool) -> bool:
        claimed = self._claimer.claim(self._bad.tasks(), self._slot.begin)
        if claimed:
            if not announced:
                self._taken()
            lease = TaskLease(History(claimed.id, claimed), self._worker, claimed.epoch, self._slot)
            note_task_span(str(claimed.id), traceparent_of(claimed.id))
            with current_task.for_task(claimed.id):
                task_runner.run(lease, agents, tools)
        return bool(claimed)

    def _read_back(self) -> bool:
        due = next_readback(agents, self._bad.tasks(), clock.now())
        if due is None:
            return False
        task, intent = due
        self._slot.begin(task)
        note_task_span(str(task), traceparent_of(task))
        source = writer.FromTables(task, intent)
        # Giving up on a commit that had landed would leave the readback undone until its deadline.
        append = functools.partial(writer.append, source, self._worker, patience=math.inf)
        if asked := append(lambda d: readbacks.begin(d, intent)):
            self._slot.begin(task, intent)
            self._taken()
            with current_task.for_task(task):
                answer = readbacks.ask(asked, tools, self._about_to_read_back)
            self._slot.allow(math.inf)
            append(lambda d: readbacks.record(d, intent, asked.attempt, asked.asked_at, answer))
        self._slot.clear()
        return True

    def _about_to_read_back(self, timeout: float) -> None:
        release_connection()
        self._slot.allow(timeout)
