"""A worker's child: a Celery worker with the solo pool, which drains ready work when woken."""

import logging
import math
import signal
import time

from counterfoil._decorators import agents, tools
from ledger import clock, writer
from ledger.database import Unreachable, reconnect
from workers import broker
from workers.engine import hosting, leases, readbacks
from workers.engine.history import History
from workers.engine.hold import Hold
from workers.processes.bad_rows import BadRows
from workers.processes.slot import Slot

log = logging.getLogger(__name__)


class Child:
    def __init__(self, worker: str, slot: Slot) -> None:
        self._worker = worker
        self._slot = slot
        self._bad = BadRows()
        self._claimer = leases.Claimer(worker, agents)

    def serve(self) -> None:
        """Runs until the supervisor ends it, which it does only between jobs unless it must."""
        # A handler and not SIG_IGN, which the agents' own subprocesses would inherit.
        signal.signal(signal.SIGTERM, lambda *_: self._slot.ask_to_stop())
        signal.signal(signal.SIGINT, lambda *_: self._slot.ask_to_stop())
        self.drain()
        app = broker.app()

        @app.task(name=broker.WAKE)  # type: ignore[untyped-decorator]
        def wake() -> None:
            self.drain()

        app.WorkController(
            hostname=self._worker.replace(":", "@"),
            pool_cls="solo",
            concurrency=1,
            queues=[broker.queue_for(agent) for agent in agents],
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    def drain(self) -> None:
        while not self._slot.stopping:
            try:
                worked = [self._read_back(), self._run_task()]
            except Unreachable:
                reconnect()
                time.sleep(0.2)
                continue
            except Exception:
                if (job := self._slot.job()) is None:
                    raise
                self._bad.set_aside(job.task)
                continue
            finally:
                self._slot.clear()
            if not any(worked):
                return

    def _run_task(self) -> bool:
        if self._slot.stopping:
            return False
        claimed = self._claimer.claim(self._bad.tasks(), self._slot.begin)
        if claimed:
            task, epoch = claimed
            hosting.run(Hold(History(task), self._worker, epoch, self._slot), agents, tools)
        return bool(claimed)

    def _read_back(self) -> bool:
        due = readbacks.next_due(agents, self._bad.tasks(), clock.now())
        if due is None:
            return False
        task, intent = due
        self._slot.begin(task)
        source = writer.FromTables(task, intent)
        question = writer.append(source, self._worker, lambda d: readbacks.begin(d, intent))
        if question:
            self._slot.begin(task, intent)
            answer = readbacks.ask(question, tools, self._slot.allow)
            self._slot.allow(math.inf)
            writer.append(
                source,
                self._worker,
                lambda d: readbacks.record(d, intent, question.attempt, question.asked_at, answer),
                patience=math.inf,
            )
        self._slot.clear()
        return True
