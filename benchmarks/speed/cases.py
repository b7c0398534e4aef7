"""The cases of latency, long tasks, many tasks and crashes."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from statistics import median
from typing import Any

import psutil

from benchmarks.speed import marks
from benchmarks.speed.dbos_peer import Dbos
from benchmarks.speed.langgraph_peer import LangGraph
from benchmarks.speed.measuring import ROUNDS, Lines, batch, postgres, spread
from benchmarks.speed.ours import Counterfoil
from benchmarks.speed.running import cpu_seconds, megabytes
from ledger.store.database import query
from workers.watchdog import duties


def latency(ours: Counterfoil) -> Lines:
    took: dict[str, list[float]] = {}
    idle: dict[str, float] = {}
    for round in range(ROUNDS):
        for system, options in ((ours, {}), (Dbos(), {"poll": 0.01})):
            with system.running(2, **options) as processes:
                for number in range(14):
                    time.sleep(random.uniform(0.1, 0.2))
                    seconds = system.first_step(f"{system.name}-{round}-{number}")
                    if number >= 4:  # The first few warm it up.
                        took.setdefault(system.name, []).append(seconds * 1000)
                if round == ROUNDS - 1:
                    idle[system.name] = _idle_share(processes)
    own, theirs = took[ours.name], took[Dbos.name]
    said = f"Start to first step: {spread(own, ' ms', 1)}; DBOS {spread(theirs, ' ms', 1)}"
    yield f"{said}; target no slower", median(own) <= median(theirs)
    said = f"Idle, with PostgreSQL: {idle[ours.name]:.1%} of a core; DBOS {idle[Dbos.name]:.1%}"
    yield f"{said}; target under 3%", idle[ours.name] < 0.03


def _idle_share(processes: list[psutil.Process], seconds: float = 15) -> float:
    time.sleep(3)
    before = cpu_seconds([*processes, postgres()])
    time.sleep(seconds)
    return (cpu_seconds([*processes, postgres()]) - before) / seconds


def resume(ours: Counterfoil) -> Lines:
    own, theirs = ours.resumes("long", 10_000), Dbos().resumes("dbos-long", 10_000)
    ratio = median(theirs) / median(own)
    said = f"{spread(own, ' s', 2)}; DBOS {spread(theirs, ' s', 2)}; {ratio:.1f}x"
    yield f"Resume after 10,000 steps: {said}; target 10x", ratio >= 10


def continuations(ours: Counterfoil) -> Lines:
    few, many = ([s * 1000 for s in ours.resumes(f"n{n}", n, 100)] for n in (100, 100_000))
    said = f"{spread(few, ' ms')} after 100 steps, {spread(many, ' ms')} after 100,000"
    yield f"Resume with a continuation every 100: {said}", median(many) <= 1.2 * median(few)


def _connections() -> int:
    sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    return int(query(sql)[0][0])


def threads(ours: Counterfoil) -> Lines:
    memory = connections = 0.0
    with ours.running(2, threads=100) as [worker, _], ThreadPoolExecutor() as pool:
        work = pool.submit(ours.run_many, "thinker", 200, name="think")
        while not work.done():
            memory, connections = max(memory, megabytes([worker])), max(connections, _connections())
            time.sleep(0.1)
        work.result()
    steps = [(t, d) for e, d in (("began", 1), ("ended", -1)) for t in marks.times(f"think-{e}")]
    at_once = max(accumulate(change for _, change in sorted(steps)))
    said = f"{at_once} at once, {memory:.0f} MB, {connections:.0f} connections in all"
    yield (
        f"200 agents in model calls: {said}",
        at_once == 200 and memory < 1000 and connections < 40,
    )


def scale(ours: Counterfoil) -> Lines:
    def measure(tasks: int, count: int) -> tuple[float, float]:
        with ours.running() as processes:
            ours.run_many("steps", 100)
            began = time.monotonic()
            ours.run_many("steps", tasks, count=count)
            return time.monotonic() - began, megabytes(processes)

    for what, sizes in (("tasks", [(300, 10), (3000, 10)]), ("steps", [(3, 1000), (3, 10_000)])):
        rounds = [[measure(*size) for size in sizes] for _ in range(ROUNDS)]
        ratios = [large[0] / small[0] for small, large in rounds]
        few, many = (median(round[size][1] for round in rounds) for size in (0, 1))
        said = f"{spread(ratios, 'x', 1)} the time, {few:.0f} MB and then {many:.0f} MB"
        yield f"Ten times the {what}: {said}", median(ratios) <= 12 and many <= 1.2 * few


def crash(ours: Counterfoil) -> Lines:
    for system in (ours, Dbos(), LangGraph()):
        yield f"SIGKILL after the effect, {system.name}: {system.after_a_crash(system.name)}", None


def _looks() -> float:
    """The query by which the watchdog finds its work, against one that reads nothing."""

    def time_of(ask: Callable[[], object]) -> float:
        began = time.perf_counter()
        ask()
        return time.perf_counter() - began

    return median(time_of(duties.look) / time_of(lambda: query("SELECT 1")) for _ in range(2000))


def _steps_a_second(system: Any) -> float:
    with system.running() as processes:
        return batch(system, processes, "steps").rate


def waiting(ours: Counterfoil) -> Lines:
    """Before and after cannot take turns, so each is set against work that does not change."""

    def measure() -> tuple[list[float], float, int]:
        query("VACUUM ANALYZE")
        query("CHECKPOINT")
        looks = _looks()
        ratios = [_steps_a_second(ours) / _steps_a_second(Dbos()) for _ in range(ROUNDS)]
        with ours.running():
            ours.run_many("steps", 30)
            return ratios, looks, _connections()

    before = measure()
    ours.add_waiting(100_000)
    after = measure()
    rates = f"{spread(before[0], 'x', 2)} DBOS's steps, then {spread(after[0], 'x', 2)}"
    yield f"With 100,000 waiting tasks: {rates}", median(after[0]) >= 0.8 * median(before[0])
    passes = f"{before[1]:.1f} times an empty query, then {after[1]:.1f}"
    yield f"The watchdog's pass: {passes}", after[1] <= 1.2 * before[1]
    yield f"Connections: {before[2]}, then {after[2]}", after[2] <= before[2] + 2
