"""Gives each run of a framework's agent ids and times that are the same on replay.

An id is derived from one recorded seed, the run that asks for it and a count. The time is recorded
when a run first asks for it, and then moves on with each of that run's recorded replies. Both are
recorded as asides, so they move no call's address, and a task that lacks them still replays.
"""

import contextlib
import functools
import hashlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid4

from counterfoil._errors import Suspended
from counterfoil._operations import recorded
from counterfoil._runtime import calls
from counterfoil._runtime.context import Branch, inside, place
from counterfoil._runtime.loop import running

PATCH = "counterfoil.guards"

within: ContextVar[str] = ContextVar("counterfoil_within", default="")
"""The name of the tool call that an agent is running inside, if it is another agent's tool."""

_subject: ContextVar[Callable[[], str]] = ContextVar("counterfoil_subject", default=str)


@dataclass
class Run:
    name: str = ""
    twins: tuple[int, ...] = ()
    """Tells it from earlier runs of the same agent with the same input. Empty for the first."""
    time: datetime | None = None


@dataclass
class _Kept:
    """What one pass through an agent remembers."""

    outside: Run = field(default_factory=Run)
    """Stands for the agent's own code, which may make messages too."""
    counts: dict[str, Iterator[int]] = field(default_factory=lambda: defaultdict(_from_one))
    seed: UUID | None = None
    has_new_reply: bool = False


def _from_one() -> Iterator[int]:
    return itertools.count(1)


_run: ContextVar[Run | None] = ContextVar("counterfoil_run", default=None)


def agent_code() -> Branch | None:
    """The branch, if this is an agent's own code: in a task, and not inside a step or a tool."""
    return where if isinstance(where := place.get(), Branch) else None


def _kept(branch: Branch) -> _Kept:
    kept: _Kept = branch.execution.framework_state.setdefault(_Kept, _Kept())
    return kept


def _current(branch: Branch) -> Run:
    return _run.get() or _kept(branch).outside


def begin(*identity: object) -> Run | None:
    """A run starts. Give its agent's name and its input."""
    if (branch := agent_code()) is None:
        return None
    parent = _current(branch)
    name = _digest(parent.name, within.get(), identity)
    number = next(_kept(branch).counts[name])
    # Coroutines start in the order in which they were made. Threads start in any order.
    is_twin = number > 1 and running() is not None
    return Run(f"{name}.{number}", (*parent.twins, number) if is_twin else parent.twins)


@contextlib.contextmanager
def entered(run: Run | None) -> Iterator[None]:
    token = _run.set(run)
    try:
        yield
    finally:
        _run.reset(token)


def streamed(items: Generator[Any], *identity: object) -> Generator[Any]:
    """A run that is a generator. The code that reads it is not part of the run."""
    run = begin(*identity)
    with contextlib.closing(items):
        while True:
            try:
                with entered(run):
                    item = next(items)
            except StopIteration:
                return
            yield item


async def streamed_async(items: AsyncGenerator[Any], *identity: object) -> AsyncGenerator[Any]:
    run = begin(*identity)
    async with contextlib.aclosing(items):
        while True:
            try:
                with entered(run):
                    item = await anext(items)
            except StopAsyncIteration:
                return
            yield item


def twins(branch: Branch) -> tuple[int, ...]:
    found = _current(branch).twins
    return found if found and _is_patched(branch) else ()


def heard(branch: Branch, time: datetime | None) -> None:
    """A recorded reply has come. Those that Counterfoil 0.1 recorded have no time."""
    if time:
        _kept(branch).has_new_reply = True
        if run := _run.get():
            run.time = time


def catches_strays() -> bool:
    """Whether to take over a call that a framework makes past the guard.

    A task that began under Counterfoil 0.1 may have made such calls unrecorded. To record them on
    its replay would block it, so it goes on as it was until it has a new reply.
    """
    branch = agent_code()
    return branch is not None and (_is_patched(branch) or _kept(branch).has_new_reply)


def _is_patched(branch: Branch) -> bool:
    with inside(_aside(branch, PATCH)):
        return recorded.patched(PATCH)


def _aside(branch: Branch, name: str) -> Branch:
    """A new object each time, so that threads which race to record a value use one address."""
    return Branch(branch.execution, _digest(name), any_thread=True)


def _record(branch: Branch, operation: str, name: str) -> Any:
    """None if the task must stop. Its next call raises again, where a framework can bear it."""
    with contextlib.suppress(Suspended), inside(_aside(branch, name)):
        return calls.operate(operation, {}, side=operation)
    return None


def now() -> datetime:
    if (branch := agent_code()) is None:
        return datetime.now(UTC)
    run = _current(branch)
    run.time = run.time or _record(branch, "now", f"time {run.name}")
    return run.time or datetime.now(UTC)


@contextlib.contextmanager
def ids_for(subject: object) -> Iterator[None]:
    """Count ids apart for this subject, so that work on other threads cannot change them."""
    token = _subject.set(functools.cache(lambda: _digest(subject)))
    try:
        yield
    finally:
        _subject.reset(token)


def new_id(*kind: object, otherwise: Callable[[], UUID] = uuid4) -> UUID:
    if (branch := agent_code()) is None:
        return otherwise()
    kept = _kept(branch)
    kept.seed = kept.seed or _record(branch, "uuid", "seed")
    name = _digest(_current(branch).name, within.get(), _subject.get()(), kind)
    unique = f"{kept.seed} {name} {next(kept.counts[name])}"
    return UUID(bytes=hashlib.sha256(unique.encode()).digest()[:16], version=4)


class UuidModule:
    """Takes the place of `uuid` in one of a framework's modules."""

    def __init__(self, module: Any) -> None:
        self._kind, self._real = module.__name__, module.uuid

    def uuid4(self) -> Any:
        return new_id(self._kind)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _digest(*values: object) -> str:
    try:
        text = json.dumps(values, default=_described, skipkeys=True)
    except (ValueError, RecursionError):  # It contains itself.
        text = ""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _described(value: object) -> object:
    """What stays the same of an object from one pass to the next. Of a message, its content."""
    if hasattr(value, "content"):
        return [value.content, getattr(value, "tool_call_id", None)]
    if isinstance(value, set | frozenset):
        return sorted(map(_digest, value))
    return re.sub(r" at 0x\w+", "", repr(value))
