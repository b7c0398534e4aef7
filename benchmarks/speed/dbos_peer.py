"""DBOS's side of each workload: its worker when run, and its driver when imported."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import psutil

from benchmarks.speed import PEERS, database, marks
from benchmarks.speed.running import running

sys.path.append(PEERS)

NAME = "dbos"


def work(executor: str, poll: str) -> None:
    from dbos import DBOS

    settings = {"executor_id": executor, "application_version": "1", "log_level": "ERROR"}
    DBOS(config={"name": "bench", "system_database_url": database.url(NAME), **settings})

    @DBOS.step()
    def step(n: int) -> int:
        return n + 1

    mark = DBOS.step()(marks.mark)

    @DBOS.workflow(name="steps")
    def steps() -> int:
        return sum(step(n) for n in range(10))

    @DBOS.workflow(name="quick")
    def quick(name: str) -> None:
        mark(name)

    @DBOS.workflow(name="crashing")
    def crashing(name: str) -> None:
        act(name)

    act = DBOS.step()(marks.act_and_die_once)

    @DBOS.workflow(name="long")
    def long(name: str, count: int) -> None:
        marks.mark(f"{name}-entered")
        for n in range(count):
            step(n)
        marks.mark(f"{name}-passed")
        DBOS.recv(timeout_seconds=3600)

    DBOS.launch()
    DBOS.register_queue(
        "bench",
        worker_concurrency=16,
        polling_interval_sec=float(poll),
        on_conflict="always_update",
    )
    print("It is running.", flush=True)
    threading.Event().wait()


class Dbos:
    name, database = "DBOS", NAME

    @contextlib.contextmanager
    def running(self, processes: int = 2, poll: float = 0.05) -> Iterator[list[psutil.Popen]]:
        from dbos import DBOSClient

        commands = [(__name__, f"worker{n}", str(poll)) for n in range(processes)]
        # The first makes the schema, and sets the queue's polling for the others.
        with running(*commands[:1]) as first, running(*commands[1:]) as others:
            self._client = DBOSClient(system_database_url=database.url(NAME))
            try:
                yield first + others
            finally:
                self._client.destroy()

    def start(self, workflow: str, *arguments: Any) -> str:
        options = {"workflow_name": workflow, "queue_name": "bench", "app_version": "1"}
        return str(self._client.enqueue(options, *arguments).workflow_id)

    def run_many(self, workflow: str, count: int) -> None:
        left = "SELECT FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING') LIMIT 1"
        with database.connect(NAME) as connection:
            ids = [self.start(workflow) for _ in range(count)]
            marks.until(lambda: connection.execute(left).fetchone() is None, "DBOS")
            done = """SELECT FROM dbos.workflow_status
                       WHERE status = 'SUCCESS' AND workflow_uuid = ANY(%s)"""
            assert connection.execute(done, [ids]).rowcount == count

    def first_step(self, name: str) -> float:
        began = time.monotonic()
        self.start("quick", name)
        return marks.reached(name) - began

    def resumes(self, name: str, count: int) -> list[float]:
        """Only the replay is timed, and not the start of the process that recovers it."""
        for life in range(1, 5):
            with self.running(1):
                if life == 1:
                    id = self.start("long", name, count)
                marks.until(lambda: len(marks.times(f"{name}-passed")) == life, "DBOS")  # noqa: B023
                if life == 4:
                    self._client.send(id, "done")
                    self._client.retrieve_workflow(id).get_result()
        pairs = zip(marks.times(f"{name}-entered"), marks.times(f"{name}-passed"), strict=True)
        return [passed - entered for entered, passed in pairs][1:]

    def after_a_crash(self, name: str) -> str:
        with self.running(1) as [worker]:
            id = self.start("crashing", name)
            marks.until(lambda: worker.poll() is not None, "the crash")
        with self.running(1):
            self._client.retrieve_workflow(id).get_result()
        return f"{len(marks.times(name))} effects, and it completed"


if __name__ == "__main__":
    work(*sys.argv[1:])
