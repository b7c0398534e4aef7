"""A context variable whose value can also follow a generator.

A server that streams a response may run each turn of its generator in another thread, and in a new
copy of the request's context, as Starlette does. What the generator set in one turn is then gone in
the next, or is left behind for whatever that thread does next. So a value that is set inside a
generator is *anchored* to its frame, and is found by looking for that frame on the stack.
"""

import contextlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Generic, TypeVar

from counterfoil._source.authorship import callers, is_context_manager

T = TypeVar("T")
R = TypeVar("R")

_UNSET: Any = object()


@dataclass(eq=False)
class _Anchor:
    value: Any
    frame: FrameType | None
    """None once the block has ended."""
    outside: Any
    """What the variable holds for code that is not in the block."""
    resumed: Callable[[], None]
    threads: set[threading.Thread] = field(default_factory=set)
    """The threads that have run the generator."""


class Place(Generic[T]):
    def __init__(self, name: str) -> None:
        self._variable: ContextVar[Any] = ContextVar(name, default=_UNSET)
        self._anchors: dict[FrameType, _Anchor] = {}

    def get(self) -> T | None:
        held = self._variable.get()
        if isinstance(held, _Anchor) or (held is _UNSET and self._anchors):
            held = self._follow(held)
        return None if held is _UNSET else held

    def get_in(self, context: Context) -> T | None:
        held = context.get(self._variable, _UNSET)
        if isinstance(held, _Anchor):
            held = held.value if held.frame else held.outside
        return None if held is _UNSET else held

    def set(self, value: T | None) -> None:
        self._variable.set(value)

    @contextlib.contextmanager
    def setting(self, value: T | None) -> Iterator[None]:
        token = self._variable.set(value)
        try:
            yield
        finally:
            # An abandoned async generator is closed in another context, which never had the value.
            with contextlib.suppress(ValueError):
                self._variable.reset(token)

    def for_block(
        self, value: T, frame: FrameType, resumed: Callable[[], None]
    ) -> contextlib.AbstractContextManager[None]:
        """Set it for the `with` block that is being entered from this frame or one of its callers.

        If the block is in a generator, `resumed` is called in whichever thread is running that.
        """
        block = next((each for each in callers(frame) if not is_context_manager(each)), frame)
        if block.f_code.co_flags & inspect.CO_GENERATOR:
            return self._anchored(value, block, resumed)
        return self.setting(value)

    @contextlib.contextmanager
    def _anchored(self, value: T, frame: FrameType, resumed: Callable[[], None]) -> Iterator[None]:
        before, enclosing = self._variable.get(), self._anchors.get(frame)
        outside = before.outside if isinstance(before, _Anchor) else before
        anchor = _Anchor(value, frame, outside, resumed, {threading.current_thread()})
        self._anchors[frame] = anchor
        self._variable.set(anchor)
        try:
            yield
        finally:
            # Other threads' contexts may still hold the anchor, so it is emptied and not reset.
            anchor.frame = anchor.value = None
            if enclosing:
                self._anchors[frame] = enclosing
            else:
                del self._anchors[frame]

    def _follow(self, held: Any) -> Any:
        thread = threading.current_thread()
        for frame in callers(sys._getframe()):
            if (anchor := self._anchors.get(frame)) and anchor.frame:
                self._variable.set(anchor)  # For the threads and tasks that copy this context.
                if frame is anchor.frame:
                    anchor.threads.add(thread)
                    anchor.resumed()
                return anchor.value
        if not isinstance(held, _Anchor):
            return held
        # A pool's thread that ran a turn of the generator has gone on to other work. In the main
        # thread the value stays, since a test's fixture yields so that the test runs in its block.
        is_left_behind = thread in held.threads and thread is not threading.main_thread()
        return held.outside if is_left_behind or not held.frame else held.value

    def carried(self, job: Callable[[], R]) -> Callable[[], R]:
        """Wrap a job for another thread. Its context may have been copied before `get` set it."""
        if not isinstance(anchor := self._variable.get(), _Anchor):
            return job

        def carry() -> R:
            self._anchors[sys._getframe()] = anchor
            try:
                return job()
            finally:
                del self._anchors[sys._getframe()]

        return carry
