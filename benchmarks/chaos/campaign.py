"""One run: an installation, people at work on it, and at the end the checker's verdict."""

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos import checker, evidence, mcp_clients
from benchmarks.chaos.faults import Fault
from benchmarks.chaos.installation import Installation, Layout
from benchmarks.chaos.orders import Order, orders
from benchmarks.chaos.parts import GaveUp, until
from benchmarks.chaos.people import People

MOST_QUEUED = 20
MOST_REMOTE = 15
MOST_STRIKING = 12

_QUEUED = "ledger_task WHERE ready_at <= now() AND NOT remote"
_UNSETTLED = """(
    SELECT id FROM ledger_task WHERE ended IS NULL AND NOT (id = ANY(%s::uuid[]) AND EXISTS (
        SELECT FROM ledger_intent WHERE task = ledger_task.id AND worker IS NULL
           AND (status = 'awaiting_approval' OR next = 'person')))
    UNION ALL SELECT task FROM ledger_intent WHERE task <> ALL(%s::uuid[])
          AND status IN ('awaiting_approval', 'ready', 'in_flight', 'in_doubt')
    UNION ALL SELECT chain FROM ledger_unsealed) unsettled"""


@dataclass(frozen=True)
class Report:
    evidence: evidence.Evidence
    violations: dict[str, list[str]]
    faults: Counter[str]
    errors: Counter[str]
    seconds: float


class Campaign:
    def __init__(self, installation: Installation, people: People, seed: int) -> None:
        self.installation, self.people, self._seed = installation, people, seed
        self.faults: Counter[str] = Counter()
        self.tasks = 0
        self._orders = orders(seed)
        self._began, self._struck = time.monotonic(), 0
        self._threads: list[threading.Thread] = []
        self._failures: list[Exception] = []
        self._staff = [self._spawn(people.approve), self._spawn(people.operate)]
        self._counting = threading.Lock()

    def work(self, tasks: int, faults: Sequence[str] = ()) -> None:
        """At least so many tasks, with the faults spread among them. None finds it idle."""
        first, striking = self.tasks, list[threading.Thread]()
        for number, kind in enumerate(faults):
            while self.tasks - first < tasks * (number + 1) // (len(faults) + 1):
                self.submit(next(self._orders))
            while len(striking := [t for t in striking if t.is_alive()]) >= MOST_STRIKING:
                self._tick_over()
            striking.append(self.strike(kind))
        while self.tasks - first < tasks:
            self.submit(next(self._orders))
        while any(thread.is_alive() for thread in striking):
            self._tick_over()

    def _tick_over(self) -> None:
        self.submit(next(self._orders))
        time.sleep(0.1)

    def submit(self, order: Order) -> None:
        self._raise_failure()
        postgres, target = self.installation.postgres, self.installation.target
        if order.agent == "remote":
            until(lambda: len(target.jobs) < MOST_REMOTE, "remote tasks to finish")
            target.offer(order.name, order.lines)
        elif order.agent == "mcp":
            token = self.people.mcp.idle.get(timeout=mcp_clients.PATIENCE)
            self._threads.append(self._spawn(lambda: self.people.mcp.pay(token, order)))
        else:
            until(lambda: postgres.count(_QUEUED) < MOST_QUEUED or time.sleep(0.1), "the queue")
            task = self.people.start(order)
            if order.operation:
                self._threads.append(self._spawn(lambda: self.people.meddle(task, order)))
        # A parent that is ended early may never start its children.
        self.tasks += 1 if order.operation else order.tasks

    def strike(self, kind: str) -> threading.Thread:
        self._struck += 1
        fault = Fault(self.installation, random.Random(f"fault {self._seed} {self._struck}"))

        def strike() -> None:
            getattr(fault, kind)()
            with self._counting:
                self.faults[kind] += 1

        self._threads.append(thread := self._spawn(strike))
        return thread

    def judge(self, patience: float = 60) -> Report:
        """Wait until all is at rest, or nothing has ended for `patience` seconds, and check."""
        for thread in self._threads:
            thread.join()
        self.installation.wait_until_up()
        fewest, since = None, time.monotonic()
        while (left := self._unsettled()) and time.monotonic() < since + patience:
            if fewest is None or left < fewest:
                fewest, since = left, time.monotonic()
            time.sleep(0.2)
        self.people.leaving.set()
        for thread in self._staff:
            thread.join()
        self._raise_failure()
        seen = evidence.gather(self.installation, self.people)
        errors = evidence.logged_errors(self.installation.folder)
        seconds = time.monotonic() - self._began
        return Report(seen, checker.check(seen), self.faults, errors, seconds)

    def _unsettled(self) -> int:
        self._raise_failure()
        neglected, installation = self.people.neglected, self.installation
        remote = len(installation.target.jobs)
        return installation.postgres.count(_UNSETTLED, neglected, neglected) + remote

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Exception as error:
                self._failures.append(error)

        (thread := threading.Thread(target=run, daemon=True)).start()
        return thread

    def _raise_failure(self) -> None:
        for error in self._failures:
            raise GaveUp(f"{type(error).__name__}: {error}") from error


@contextlib.contextmanager
def campaign(folder: Path, layout: Layout, seed: int, *, redis: bool = False) -> Iterator[Campaign]:
    """`folder` gets the database and the logs. Under root, PostgreSQL's user must reach it."""
    with contextlib.ExitStack() as cleanup:
        installation = Installation(folder, layout, cleanup)
        if redis:
            installation.use_redis()
        installation.start()
        people = cleanup.enter_context(contextlib.closing(People(installation, seed)))
        yield Campaign(installation, people, seed)
