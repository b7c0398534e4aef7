"""Drives Counterfoil through the actions that its API calls, with a real worker and watchdog."""

import contextlib
import time
from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID, uuid4

import psutil

from benchmarks import verify_ledger
from benchmarks.speed import marks
from benchmarks.speed.running import running
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Intent, Task
from ledger.sealing import sealer
from ledger.store import writer
from ledger.store.database import query
from ledger.store.draft import FirstDraft
from workers import actions
from workers.broker import Waker
from workers.health import rollups


class Counterfoil:
    name, database = "Counterfoil", "counterfoil"

    def __init__(self) -> None:
        writer.on_ready.append(Waker())

    @contextlib.contextmanager
    def running(self, processes: int = 4, threads: int = 1) -> Iterator[list[psutil.Popen]]:
        sizes = f"--concurrency={processes}", f"--threads={threads}"
        worker = ("console", "worker", "--app=benchmarks.speed.agents", *sizes)
        with running(worker, ("console", "watchdog")) as started:
            time.sleep(1.5)  # For the children to connect.
            yield started

    def start(self, agent: str, **input: object) -> UUID:
        return actions.start(COMMAND_LINE, agent, input)[0]

    def run_many(self, agent: str, count: int, /, **input: object) -> None:
        ids = [self.start(agent, **input) for _ in range(count)]
        left = "SELECT FROM ledger_task WHERE status IN ('queued', 'running') LIMIT 1"
        marks.until(lambda: not query(left), "Counterfoil")
        done = "SELECT FROM ledger_task WHERE id = ANY(%(ids)s) AND status = 'completed'"
        assert len(query(done, {"ids": ids})) == count

    def first_step(self, name: str) -> float:
        began = time.monotonic()
        self.start("quick", name=name)
        return marks.reached(name) - began

    def _until_waiting(self, task: UUID) -> None:
        marks.until(Task.objects.filter(id=task, status="waiting").exists, "a wait", 0.1)
        time.sleep(0.2)

    def resumes(self, name: str, count: int, every: int | None = None) -> list[float]:
        """From the signal to the first new step, with the claim and the chain's check."""
        took = []
        with self.running(1):
            task = self.start("long", name=name, left=count, every=every or count)
            for turn in range(3):
                self._until_waiting(task)
                marks.until(lambda: not query("SELECT FROM ledger_unsealed LIMIT 1"), "sealing")
                time.sleep(1)
                began = time.monotonic()
                actions.signal(COMMAND_LINE, task, "go")
                took.append(marks.reached(f"{name}-{turn}") - began)
        return took

    def after_a_crash(self, name: str) -> str:
        with self.running(1):
            task = self.start("crashing", name=name)
            marks.until(Intent.objects.filter(task=task, next="person").exists, "the doubt")
            self._until_waiting(task)
        return f"{len(marks.times(name))} effect, and the call is in doubt"

    def add_waiting(self, count: int) -> None:
        """Half wait for a signal and half for a timer. The ledger's code makes them, in bulk."""

        def waiting(number: int) -> FirstDraft:
            draft = FirstDraft(uuid4(), "command", "steps")
            timer = f.Wait(kind="timer", until=draft.at + timedelta(days=30))
            draft.add(f.TaskCreated(version="1"), input=b"{}")
            draft.add(f.TaskClaimed(worker="worker:benchmark.1", epoch=1))
            draft.add(f.TaskSuspended(waits=(timer if number % 2 else f.Wait(kind="signal"),)))
            return draft

        for _ in range(count // 1000):
            verify_ledger.load([waiting(number) for number in range(1000)])
        sealer.seal(COMMAND_LINE.id)
        rollups.rebuild(COMMAND_LINE)
