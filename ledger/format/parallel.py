"""Divides a long verification between this process and a second one, if there is a spare core."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")

MIN_EVENTS = 40_000
"""With fewer events than this, starting another interpreter costs more than it saves."""


def is_worth_it(events: int) -> bool:
    return events >= MIN_EVENTS and (os.cpu_count() or 1) > 1


def map_slices(
    slices: Sequence[S],
    here: Callable[[S], T],
    elsewhere: Callable[[S], T],
    *,
    events: int,
    prepare: Callable[[], object] = dict,
) -> Iterator[T]:
    """Yield the result for each slice. The first slice's comes first, the rest in any order.

    This process calls `here`, always for the first slice. The other calls `prepare`, then
    `elsewhere`.
    """
    if not is_worth_it(events):
        yield from map(here, slices)
        return
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin, (prepare,))
    try:
        waiting, given = list(slices), list[Future[T]]()
        while waiting or given:
            while waiting[1:] and len(given) < 2:
                given.append(pool.submit(elsewhere, waiting.pop()))
            if waiting:
                yield here(waiting.pop(0))
            while given and (given[0].done() or not waiting):
                yield given.pop(0).result()
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(prepare: Callable[[], object]) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    prepare()
