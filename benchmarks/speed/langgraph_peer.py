"""LangGraph's side. It has no queue, so two processes of eight threads are each handed half."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any, TypedDict
from uuid import uuid4

import psutil

from benchmarks.speed import PEERS, database, marks

NAME = "langgraph"
THREADS = 8


class State(TypedDict):
    n: int


def work() -> None:
    sys.path.append(PEERS)
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import END, START, StateGraph
    from psycopg_pool import ConnectionPool

    def graph(node: Any, times: int) -> Any:
        builder = StateGraph(State).add_node("step", node).add_edge(START, "step")
        builder.add_conditional_edges("step", lambda s: "step" if s["n"] < times else END)
        return builder.compile(checkpointer=PostgresSaver(pool))

    def run(compiled: Any, thread: str, input: State | None) -> Any:
        return compiled.invoke(input, {"configurable": {"thread_id": thread}}, durability="sync")

    pool = ConnectionPool(database.url(NAME), min_size=THREADS, kwargs={"autocommit": True})
    PostgresSaver(pool).setup()
    # One for each thread, since a saver has a lock that lets one query through at a time.
    graphs = [graph(lambda state: {"n": state["n"] + 1}, 10) for _ in range(THREADS)]

    def run_steps(left: Iterator[int], steps: Any) -> bool:
        return all(run(steps, uuid4().hex, {"n": 0}) == {"n": 10} for _ in left)

    print("ready", flush=True)
    for order, name in map(str.split, sys.stdin):
        if order == "steps":
            with ThreadPoolExecutor(THREADS) as threads:
                assert all(threads.map(run_steps, repeat(iter(range(int(name)))), graphs))
        else:
            crashing = graph(lambda _: marks.act_and_die_once(name) or {"n": 1}, 1)  # noqa: B023
            run(crashing, name, {"n": 0} if order == "crash" else None)
        print("done", flush=True)
    pool.close()


class LangGraph:
    name, database = "LangGraph", NAME

    @contextlib.contextmanager
    def running(self, processes: int = 2) -> Iterator[list[psutil.Process]]:
        with contextlib.ExitStack() as stack:
            self._workers: list[Any] = []
            for _ in range(processes):
                pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}
                worker: Any = subprocess.Popen([sys.executable, "-m", __name__], text=True, **pipes)
                assert stack.enter_context(worker).stdout.readline() == "ready\n"
                self._workers.append(worker)
            yield [psutil.Process(worker.pid) for worker in self._workers]

    def _tell(self, order: str) -> bool:
        for worker in self._workers:
            worker.stdin.write(f"{order}\n")
        return all([worker.stdout.readline() == "done\n" for worker in self._workers])  # noqa: C419

    def run_many(self, workflow: str, count: int) -> None:
        assert self._tell(f"{workflow} {count // 2}")

    def after_a_crash(self, name: str) -> str:
        for order in ("crash", "resume"):
            with self.running(1):
                assert self._tell(f"{order} {name}") == (order == "resume")
        return f"{len(marks.times(name))} effects, and it completed"


if __name__ == "__main__":
    work()
