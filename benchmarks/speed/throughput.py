"""Calls a second, and the bytes and the processor time of each, beside the peers'."""

from statistics import mean, median

from benchmarks.speed.dbos_peer import Dbos
from benchmarks.speed.langgraph_peer import LangGraph
from benchmarks.speed.measuring import ROUNDS, Batch, Lines, batch, spread
from benchmarks.speed.ours import Counterfoil
from benchmarks.speed.web import Remote, ThroughTheApi, web_server

WORK = {"steps": "steps", "tools": "tool calls"}
MOST_BYTES = {"steps": 1400, "tools": 3500}
TIMES_DBOS = {
    (Counterfoil.name, "steps"): 1.5,
    (Counterfoil.name, "tools"): 1,
    (ThroughTheApi.name, "steps"): 1,
    (ThroughTheApi.name, "tools"): 0.7,
}
TIMES_HOSTED = 3


def throughput(ours: Counterfoil) -> Lines:
    """In each round the systems take turns, and a ratio is taken within a round."""
    batches: dict[tuple[str, str], list[Batch]] = {}

    def measure(system, processes, *works: str) -> None:
        for work in works:
            batches.setdefault((system.name, work), []).append(batch(system, processes, work))

    with web_server() as (url, web):
        through_api = ThroughTheApi(url)
        for _ in range(ROUNDS):
            with ours.running() as processes:
                measure(ours, processes, *WORK)
                measure(through_api, processes + web, *WORK)
            for peer in (Dbos(), LangGraph()):
                with peer.running() as processes:
                    measure(peer, processes, "steps")

    for (name, work), rounds in batches.items():
        yield f"{name}, {WORK[work]}: {_describe(rounds)}", None
    for work, most in MOST_BYTES.items():
        size = mean(each.bytes for each in batches[ours.name, work])
        yield f"Bytes for one of the {WORK[work]}: {size:,.0f}; target {most:,}", size <= most
    for (name, work), least in TIMES_DBOS.items():
        pairs = zip(batches[name, work], batches[Dbos.name, "steps"], strict=True)
        ratios = [own.rate / theirs.rate for own, theirs in pairs]
        said = f"{spread(ratios, 'x', 2)}; target {least}x"
        yield f"{name}, {WORK[work]} against DBOS's steps: {said}", median(ratios) >= least


def remote(ours: Counterfoil) -> Lines:
    """Both kinds of call are charged with all the processes of the installation."""
    with ours.running() as processes, web_server() as (url, web):
        systems = ours, Remote(url)
        rounds = [
            [batch(system, processes + web, "tools", tasks=100) for system in systems]
            for _ in range(ROUNDS)
        ]
    for system, own in zip(systems, zip(*rounds, strict=True), strict=True):
        yield f"{system.name}, tool calls: {_describe(own)}", None
    ratios = [far.processor / hosted.processor for hosted, far in rounds]
    said = f"{spread(ratios, 'x', 2)}; target {TIMES_HOSTED}x"
    met = median(ratios) <= TIMES_HOSTED
    yield f"A remote tool call's processor time, against a hosted one's: {said}", met


def _describe(rounds: list[Batch]) -> str:
    rate, size, python, postgres = zip(*rounds, strict=True)
    cost = f"{median(python):,.0f} µs in Python and {median(postgres):,.0f} in PostgreSQL"
    return f"{spread(rate, '/s')}, each {mean(size):,.0f} bytes, {cost}"
