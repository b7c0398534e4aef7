"""Counterfoil's side of each workload."""

import time

import counterfoil as cf
from benchmarks.speed import marks


@cf.step
def step(n: int) -> int:
    return n + 1


@cf.tool
def tool(n: int) -> int:
    return n + 1


@cf.step
def mark(name: str) -> None:
    marks.mark(name)


@cf.tool
def act(name: str) -> None:
    marks.act_and_die_once(name)


@cf.model
def think(name: str) -> str:
    marks.mark(f"{name}-began")
    time.sleep(1)
    marks.mark(f"{name}-ended")
    return "Done."


@cf.agent
def steps(count: int = 10) -> int:
    return sum(step(n) for n in range(count))


@cf.agent
def tools() -> int:
    return sum(tool(n) for n in range(10))


@cf.agent
def quick(name: str) -> None:
    mark(name)


@cf.agent
def crashing(name: str) -> None:
    act(name)


@cf.agent
def thinker(name: str) -> None:
    for _ in range(3):
        think(name)


@cf.agent
def long(name: str, left: int, every: int) -> cf.Continue | None:
    """Makes `left` steps, with a continuation after `every`, and then waits to be resumed."""
    for n in range(min(left, every)):
        step(n)
    if left > every:
        return cf.Continue(name=name, left=left - every, every=every)
    for turn in range(3):
        cf.wait_for_signal("go")
        mark(f"{name}-{turn}")
    return None
