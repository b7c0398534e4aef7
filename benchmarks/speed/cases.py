"""The measurements. Each yields lines of the report, with whether each met its target."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from statistics import mean, median
from typing import Any

import psutil

from benchmarks.speed import database, marks
from benchmarks.speed.dbos_peer import Dbos
from benchmarks.speed.langgraph_peer import LangGraph
from benchmarks.speed.ours import Counterfoil
from benchmarks.speed.running import cpu_seconds, megabytes
from ledger.store.database import query
from workers.watchdog import duties

Lines = Iterator[tuple[str, bool | None]]
TASKS, ROUNDS = 300, 3


def _rate(system: Any, work: str, tasks: int = TASKS) -> float:
    """Calls a second, from the first submission until the last task has ended."""
    began = time.monotonic()
    system.run_many(work, tasks)
    return tasks * 10 / (time.monotonic() - began)


def _spread(values: Sequence[float], unit: str = "", digits: int = 0) -> str:
    low, middle, high = (f"{f(values):,.{digits}f}" for f in (min, median, max))
    return f"{middle}{unit} ({low} to {high})"


def _postgres() -> psutil.Process:
    return psutil.Process(query("SELECT pg_backend_pid()")[0][0]).parent()


def _round(system: Any, work: str) -> tuple[float, float, float, float]:
    """Calls a second. Then, for each call: bytes, and processor µs in it and in PostgreSQL."""
    with system.running() as processes:

        def used() -> tuple[float, float]:
            return cpu_seconds(processes) + time.process_time(), cpu_seconds([_postgres()])

        system.run_many(work, 30)
        stored, before = database.stored_bytes(system.database), used()
        rate, calls = _rate(system, work), TASKS * 10
        own, postgres = ((now - was) * 1e6 / calls for now, was in zip(used(), before, strict=True))
        time.sleep(1)
        return rate, (database.stored_bytes(system.database) - stored) / calls, own, postgres


def throughput(ours: Counterfoil) -> Lines:
    runs = [(ours, "steps"), (Dbos(), "steps"), (ours, "tools"), (LangGraph(), "steps")]
    rounds = [[_round(*run) for run in runs] for _ in range(ROUNDS)]
    rates = []
    for number, (system, work) in enumerate(runs):
        rate, size, own, postgres = zip(*(round[number] for round in rounds), strict=True)
        rates.append(rate)
        cost = f"{median(own):,.0f} µs in Python and {median(postgres):,.0f} in PostgreSQL"
        each = f"each {mean(size):,.0f} bytes, {cost}"
        yield f"{system.name}, {work}: {_spread(rate, '/s')}, {each}", None
    for number, work, target in ((0, "Steps", 2), (2, "Tool calls", 1)):
        ratios = [own / theirs for own, theirs in zip(rates[number], rates[1], strict=True)]
        yield f"{work} against DBOS's steps: {_spread(ratios, 'x', 2)}", median(ratios) >= target


def latency(ours: Counterfoil) -> Lines:
    took: dict[tuple[str, str], list[float]] = {}
    idle: dict[str, list[float]] = {}
    for round in range(ROUNDS):
        for system, options in ((ours, {}), (Dbos(), {"poll": 0.01})):
            with system.running(2, **options) as processes:
                for what in ("first_step", "dispatch"):
                    for number in range(14):
                        time.sleep(random.uniform(0.1, 0.2))
                        seconds = getattr(system, what)(f"{system.name}-{what}-{round}-{number}")
                        if number >= 4:  # The first few warm it up.
                            took.setdefault((system.name, what), []).append(seconds * 1000)
                time.sleep(3)
                before = cpu_seconds([*processes, _postgres()])
                time.sleep(10)
                used = cpu_seconds([*processes, _postgres()]) - before
                idle.setdefault(system.name, []).append(used * 10)
    for what, words in (
        ("first_step", "Start to first step"),
        ("dispatch", "Approval to dispatch"),
    ):
        own, theirs = took[ours.name, what], took["DBOS", what]
        said = f"{words}: {_spread(own, ' ms', 1)}; DBOS {_spread(theirs, ' ms', 1)}"
        yield said, median(own) <= median(theirs)
    own, theirs = idle[ours.name], idle["DBOS"]
    said = f"Idle, with PostgreSQL: {_spread(own, '%', 1)}; DBOS {_spread(theirs, '%', 1)}"
    yield said, median(own) < 3


def gateway(ours: Counterfoil) -> Lines:
    from benchmarks.speed.gateway import clients  # The MCP library would slow the other cases.

    with ours.running(2), clients() as (direct, through):
        took: list[list[float]] = [[], [], []]
        for number in range(45):
            for samples, measure in zip(took, (ours.first_step, direct, through), strict=True):
                time.sleep(random.uniform(0.1, 0.2))
                samples.append(measure(f"gateway-{number}") * 1000)
    first_step, alone, guarded = (samples[5:] for samples in took)  # The first few warm it up.
    yield (
        f"An MCP call: {_spread(alone, ' ms', 1)}; by the gateway {_spread(guarded, ' ms', 1)}",
        None,
    )
    added = median(guarded) - median(alone)
    ratio = added / median(first_step)
    said = f"{added:.1f} ms, {ratio:.2f}x start to first step, {_spread(first_step, ' ms', 1)}"
    yield f"The gateway adds {said}", ratio <= 2


def resume(ours: Counterfoil) -> Lines:
    own, theirs = ours.resumes("long", 10_000), Dbos().resumes("dbos-long", 10_000)
    ratio = median(theirs) / median(own)
    said = f"{_spread(own, ' s', 2)}; DBOS {_spread(theirs, ' s', 2)}; {ratio:.1f}x"
    yield f"Resume after 10,000 steps: {said}", ratio >= 10
    few, many = ([s * 1000 for s in ours.resumes(f"n{n}", n, 100)] for n in (100, 100_000))
    said = f"{_spread(few, ' ms')} after 100 steps, {_spread(many, ' ms')} after 100,000"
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
        said = f"{_spread(ratios, 'x', 1)} the time, {few:.0f} MB and then {many:.0f} MB"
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


def waiting(ours: Counterfoil) -> Lines:
    """Before and after cannot take turns, so each is set against work that does not change."""

    def measure() -> tuple[list[float], float, int]:
        query("VACUUM ANALYZE")
        query("CHECKPOINT")
        looks = _looks()
        ratios = [_round(ours, "steps")[0] / _round(Dbos(), "steps")[0] for _ in range(ROUNDS)]
        with ours.running():
            ours.run_many("steps", 30)
            return ratios, looks, _connections()

    before = measure()
    ours.add_waiting(100_000)
    after = measure()
    rates = f"{_spread(before[0], 'x', 2)} DBOS's steps, then {_spread(after[0], 'x', 2)}"
    yield f"With 100,000 waiting tasks: {rates}", median(after[0]) >= 0.8 * median(before[0])
    passes = f"{before[1]:.1f} times an empty query, then {after[1]:.1f}"
    yield f"The watchdog's pass: {passes}", after[1] <= 1.2 * before[1]
    yield f"Connections: {before[2]}, then {after[2]}", after[2] <= before[2] + 2
