"""What the cases share: timing a batch of tasks, reading its cost, and wording the result."""

import time
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

import psutil

from benchmarks.speed import database
from benchmarks.speed.running import cpu_seconds
from ledger.store.database import query

Lines = Iterator[tuple[str, bool | None]]
"""A case yields the lines of its report, each with whether it met its target, if it has one."""

TASKS, CALLS_IN_A_TASK, ROUNDS = 300, 10, 3


class Batch(NamedTuple):
    """What a batch of tasks cost. All but the rate are for one call."""

    rate: float
    """Calls a second, from the first submission until the last task has ended."""
    bytes: float
    python: float
    """Processor time in µs, in the system's own processes and in the one that submits."""
    postgres: float

    @property
    def processor(self) -> float:
        return self.python + self.postgres


def batch(system: Any, processes: list[psutil.Process], work: str, tasks: int = TASKS) -> Batch:
    """Run the tasks on a system that is running in these processes, after a few to warm it."""

    def used() -> tuple[float, float]:
        return cpu_seconds(processes) + time.process_time(), cpu_seconds([postgres()])

    system.run_many(work, 30)
    stored, calls = database.stored_bytes(system.database), tasks * CALLS_IN_A_TASK
    before, began = used(), time.monotonic()
    system.run_many(work, tasks)
    rate = calls / (time.monotonic() - began)
    own, theirs = ((now - was) * 1e6 / calls for now, was in zip(used(), before, strict=True))
    time.sleep(1)  # For the last events to be sealed and indexed.
    return Batch(rate, (database.stored_bytes(system.database) - stored) / calls, own, theirs)


def postgres() -> psutil.Process:
    return psutil.Process(query("SELECT pg_backend_pid()")[0][0]).parent()


def spread(values: Sequence[float], unit: str = "", digits: int = 0) -> str:
    """The median, with the range in brackets."""
    low, middle, high = (f"{f(values):,.{digits}f}" for f in (min, median, max))
    return f"{middle}{unit} ({low} to {high})"
