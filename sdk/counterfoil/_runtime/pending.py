"""The scheduler's state for each call, and the priority queue that holds calls and timers."""

import asyncio
import heapq
import itertools
import math
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Generic, TypeVar

from counterfoil._runtime.losses import Effect
from counterfoil.protocol import Answer, Assignment, Report, Request

T = TypeVar("T")
Perform = Callable[[Assignment], Report]
Message = Callable[[], object]
"""Something for the driving thread to run."""


class Withdrawn:
    """Tells a cancelled caller that its call was never sent."""


Reply = Answer | Withdrawn | BaseException


@dataclass(eq=False)
class PendingCall:
    """One call, from when the code makes it until the code has its answer."""

    request: Request
    perform: Perform
    effect: Effect | None = None
    loop: asyncio.AbstractEventLoop | None = None  # The caller awaits on it, or blocks it.
    # For a caller that awaits:
    context: Context | None = None
    waiter: asyncio.Future[None] | None = None
    reply: Reply | None = None
    # For a caller that blocks, which also does the call's work in its own thread:
    mailbox: SimpleQueue[Reply | Assignment] | None = None
    unwatched: bool = False
    """It came from a thread or loop whose other activity the scheduler cannot see."""
    answer: Answer | None = None
    ready_at: float | None = None
    """When its approval, signal or answer came, if the backend has said."""
    done: bool = False

    def came_after(self, deadline: float) -> bool:
        return (self.ready_at or -math.inf) > deadline


class Heap(Generic[T]):
    """A priority queue whose items can be removed or moved cheaply. Ties keep their order."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, T]] = []
        self._entries: dict[T, tuple[float, int, T]] = {}
        self._count = itertools.count()

    def __contains__(self, item: T) -> bool:
        return item in self._entries

    def put(self, item: T, key: float) -> None:
        self._entries[item] = entry = key, next(self._count), item
        heapq.heappush(self._heap, entry)

    def discard(self, item: T) -> None:
        self._entries.pop(item, None)

    def key(self, item: T) -> float:
        return self._entries[item][0]

    def first(self) -> T | None:
        heap = self._heap
        while heap and self._entries.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][2] if heap else None
