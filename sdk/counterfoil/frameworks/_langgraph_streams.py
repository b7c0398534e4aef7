"""Closes a graph's stream in time to save its turn, if the code stops reading it.

Python closes a dropped async generator at some later moment, and a kept generator perhaps never.
By then the task or the checkpointer's connection may have ended. So a stream starts to close as
soon as it is dropped, and whatever depends on its turn waits for that. One that is kept is closed
at the end of the checkpointer's `from_conn_string` block, or else at the end of the agent.
"""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessageChunk
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from counterfoil._errors import MisplacedCall
from counterfoil._runtime.context import Branch, inside
from counterfoil._runtime.loop import running
from counterfoil._variables import setting
from counterfoil.frameworks import _runs, _tokens
from counterfoil.frameworks._patches import for_subclasses, wraps_method

_CLOSED = (
    "This graph's stream was closed when its task or its checkpointer's block ended, so it cannot "
    "go on. Read it inside that block. To stream a response, put the block inside the generator."
)


@dataclass(eq=False)
class _Source:
    """A stream that has begun. It outlives its `_Stream`, so that Python does not close it."""

    items: AsyncGenerator[Any]
    branch: Branch
    context: Context = field(default_factory=copy_context)
    loop: asyncio.AbstractEventLoop | None = field(default_factory=running)
    is_let_go: bool = False
    """Whether its reader has closed or dropped it, as opposed to being cancelled while reading."""
    closing: asyncio.Task[None] | None = None

    def close_soon(self) -> None:
        if self.closing or self.items.ag_running:  # type: ignore[attr-defined]
            return

        def start() -> None:
            with inside(_runs.side_branch(self.branch, "close stream")):  # It must move no task.
                self.closing = asyncio.create_task(self._close())
            self.closing.add_done_callback(lambda _: _sources(self.branch).pop(self, None))

        self.is_let_go = True
        self.context.copy().run(start)

    async def _close(self) -> None:
        _reading.set((self,))
        await self.items.aclose()


_reading: ContextVar[tuple[_Source, ...]] = ContextVar("counterfoil_reading", default=())
"""The streams whose next item this code is making."""


class _Sources(dict[_Source, None]):
    """The streams of one execution that have begun and not ended."""

    async def close_all(self) -> None:
        for source in list(self):
            if source.loop is running():
                source.close_soon()
        await self.wait()

    async def wait(self) -> None:
        """Closing one stream may drop another, which it was reading."""
        while tasks := [
            s.closing
            for s in list(self)
            if s.closing and s.loop is running() and s not in _reading.get()
        ]:
            await asyncio.wait(tasks)


def _sources(branch: Branch) -> _Sources:
    execution, fresh = branch.execution, _Sources()
    sources: _Sources = execution.framework_state.setdefault(_Sources, fresh)
    if sources is fresh:
        execution.scheduler.activity.finishers.append(sources.close_all)
    return sources


class _Stream(AsyncGenerator[Any]):
    """What the agent's code reads. Unlike a generator, it is told at once when it is dropped."""

    def __init__(self, items: AsyncGenerator[Any], branch: Branch) -> None:
        self._source = _Source(items, branch)

    async def asend(self, value: None) -> Any:
        if self._source.closing:
            raise MisplacedCall(_CLOSED)
        return await self._resume(self._source.items.asend(value))

    async def athrow(self, *error: Any) -> Any:
        return await self._resume(self._source.items.athrow(*error))

    async def aclose(self) -> None:
        self._source.is_let_go = True
        await self._resume(self._source.items.aclose())
        _sources(self._source.branch).pop(self._source, None)

    async def _resume(self, step: Any) -> Any:
        source, sources = self._source, _sources(self._source.branch)
        sources[source], source.loop = None, running()
        try:
            with setting(_reading, (*_reading.get(), source)):
                return await step
        except BaseException:
            sources.pop(source, None)
            raise

    def __del__(self) -> None:
        source = self._source
        if source not in _sources(source.branch):
            return
        if source.branch.execution.scheduler.stopped:  # Nothing is saved, so Python may close it.
            del _sources(source.branch)[source]
        elif source.loop is running():
            source.close_soon()


class _SyncStream(Generator[Any]):
    """Python closes this one as soon as it is dropped, so only a kept one needs our help."""

    def __init__(self, items: Generator[Any], branch: Branch) -> None:
        self._items, self._is_cut_off = items, False
        _kept(branch)[self] = branch

    def send(self, value: None) -> Any:
        if self._is_cut_off:
            raise MisplacedCall(_CLOSED)
        return self._items.send(value)

    def throw(self, *error: Any) -> Any:
        return self._items.throw(*error)

    def cut_off(self) -> None:
        state = inspect.getgeneratorstate(self._items)
        if state in (inspect.GEN_CREATED, inspect.GEN_SUSPENDED):
            self._is_cut_off = True
            self._items.close()


class _Kept(WeakKeyDictionary[_SyncStream, Branch]):
    """The sync streams that one execution still refers to."""

    def cut_off_all(self) -> None:
        for stream in list(self):
            stream.cut_off()


def _kept(branch: Branch) -> _Kept:
    kept: _Kept = branch.execution.framework_state.setdefault(_Kept, fresh := _Kept())
    if kept is fresh:
        branch.execution.at_end.callback(kept.cut_off_all)
    return kept


def is_let_go() -> bool:
    """Whether this run is ending because its reader has left. `astream_events` then cancels it."""
    return any(source.is_let_go for source in _reading.get())


async def wait_for_dropped() -> None:
    """Let the streams that the code has dropped save their turns."""
    if branch := _runs.agent_code():
        await _sources(branch).wait()


async def _ending_before_an_interrupt(items: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
    """Code often keeps a stream that it has stopped reading at an interrupt, and resumes the graph.

    So let the run end, and its turn be saved, before the interrupt is passed on.
    """
    async with contextlib.aclosing(items):
        async for item in items:
            data = item[-1] if isinstance(item, tuple) and item else item
            data = data.get("data", data) if isinstance(data, dict) else data
            is_last = isinstance(data, dict) and "__interrupt__" in data
            for each in [item, *[later async for later in items]] if is_last else [item]:
                yield each


@contextlib.asynccontextmanager
async def _closing_streams_first(opening: Any, branch: Branch) -> AsyncIterator[Any]:
    async with opening as saver:
        sources = _sources(branch)
        earlier = set(sources)
        try:
            yield saver
        finally:
            if not branch.execution.scheduler.stopped:
                for source in list(sources):
                    if source not in earlier and source.branch is branch:
                        source.close_soon()
                await sources.wait()


@contextlib.contextmanager
def _closing_sync_streams_first(opening: Any, branch: Branch) -> Iterator[Any]:
    with opening as saver:
        earlier = set(kept := _kept(branch))
        try:
            yield saver
        finally:
            for stream, reader in list(kept.items()):
                if stream not in earlier and reader is branch:
                    stream.cut_off()


def _wrap_opening(kind: Any) -> None:
    if not isinstance(opener := vars(kind).get("from_conn_string"), classmethod):
        return

    def from_conn_string(*args: Any, **options: Any) -> Any:
        opening, branch = opener.__func__(*args, **options), _runs.agent_code()
        if branch and isinstance(opening, contextlib.AbstractAsyncContextManager):
            return _closing_streams_first(opening, branch)
        if branch and inspect.isgenerator(getattr(opening, "gen", None)):
            return _closing_sync_streams_first(opening, branch)
        return opening

    kind.from_conn_string = classmethod(functools.wraps(opener.__func__)(from_conn_string))


def _has_a_token(item: object) -> bool:
    """Each mode and version of a stream wraps its chunks in other tuples and dicts."""
    if isinstance(item, dict):
        return any(_has_a_token(item.get(name)) for name in ("data", "chunk"))
    if isinstance(item, tuple):
        return any(map(_has_a_token, item))
    return isinstance(item, BaseMessageChunk)


def install() -> None:
    @wraps_method(Pregel, "stream")
    def stream(stream: Any, *args: Any, **options: Any) -> Any:
        items, branch = stream(*args, **options), _runs.agent_code()
        return _tokens.watched(_SyncStream(items, branch), _has_a_token) if branch else items

    @wraps_method(Pregel, "astream")
    def astream(stream: Any, *args: Any, **options: Any) -> Any:
        items, branch = stream(*args, **options), _runs.agent_code()
        if branch is None:
            return items
        return _tokens.watched(_Stream(_ending_before_an_interrupt(items), branch), _has_a_token)

    @wraps_method(Pregel, "astream_events")
    def astream_events(stream: Any, *args: Any, **options: Any) -> Any:
        items, branch = stream(*args, **options), _runs.agent_code()
        if not (branch and isinstance(items, AsyncGenerator)):
            return items
        return _tokens.watched(_Stream(items, branch), _has_a_token)

    for_subclasses(BaseCheckpointSaver, _wrap_opening)
