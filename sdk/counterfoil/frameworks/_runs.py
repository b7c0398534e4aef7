"""Gives each run of a framework's agent ids and times that are the same on replay.

An id is derived from one recorded seed, the run that asks for it and a count. The time is recorded
when a run first asks for it, and then advances with each of that run's recorded replies. Both are
recorded at side addresses, so they renumber no call, and a task that lacks them still replays.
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
from counterfoil._variables import setting
from counterfoil.protocol import Operation

PATCH = "counterfoil.guards"

parent_call: ContextVar[str] = ContextVar("counterfoil_within", default="")
"""The name of the tool call that an agent is running inside, if it is another agent's tool."""

_subject: ContextVar[Callable[[], str]] = ContextVar("counterfoil_subject", default=str)


@dataclass
class FrameworkRun:
    name: str = ""
    ordinals: tuple[int, ...] = ()
    """Distinguishes runs of the same agent with the same input. It is empty for the first."""
    time: datetime | None = None


@dataclass
class _RunState:
    """What is remembered for one execution of the task's code."""

    outside: FrameworkRun = field(default_factory=FrameworkRun)
    """Stands for the code outside any run, which may make messages too."""
    counts: dict[str, Iterator[int]] = field(default_factory=lambda: defaultdict(itertools.count))
    seed: UUID | None = None
    has_new_reply: bool = False


_run: ContextVar[FrameworkRun | None] = ContextVar("counterfoil_run", default=None)


def agent_code() -> Branch | None:
    """Return the current branch if this code is in a task, and not inside a step or a tool."""
    return where if isinstance(where := place.get(), Branch) else None


def _state(branch: Branch) -> _RunState:
    state: _RunState = branch.execution.framework_state.setdefault(_RunState, _RunState())
    return state


def _current(branch: Branch) -> FrameworkRun:
    return _run.get() or _state(branch).outside


def _begin(*identity: object) -> FrameworkRun | None:
    if (branch := agent_code()) is None:
        return None
    parent = _current(branch)
    name = _digest(parent.name, parent_call.get(), identity)
    number = next(_state(branch).counts[name]) + 1
    # Coroutines start in the order in which they were made, so that order can identify them.
    # Threads start in any order.
    is_repeat = number > 1 and running() is not None
    numbers = (*parent.ordinals, number) if is_repeat else parent.ordinals
    return FrameworkRun(f"{name}.{number}", numbers)


def new_run(*identity: object) -> contextlib.AbstractContextManager[None]:
    """Treat a `with` block as one run, which its agent's name and its input identify."""
    return setting(_run, _begin(*identity))


def streamed(items: Generator[Any], *identity: object) -> Generator[Any]:
    """Treat a generator as one run. The code that consumes it is not part of the run."""
    run = _begin(*identity)
    with contextlib.closing(items):
        while True:
            try:
                with setting(_run, run):
                    item = next(items)
            except StopIteration:
                return
            yield item


async def streamed_async(items: AsyncGenerator[Any], *identity: object) -> AsyncGenerator[Any]:
    run = _begin(*identity)
    async with contextlib.aclosing(items):
        while True:
            try:
                with setting(_run, run):
                    item = await anext(items)
            except StopAsyncIteration:
                return
            yield item


def run_name(branch: Branch) -> str:
    return _current(branch).name


def ordinals(branch: Branch) -> tuple[int, ...]:
    found = _current(branch).ordinals
    return found if found and is_patched(branch) else ()


def note_reply(branch: Branch, time: datetime | None) -> None:
    """Advance the run's clock to a recorded reply. One that Counterfoil 0.1 recorded has none."""
    if time:
        _state(branch).has_new_reply = True
        if run := _run.get():
            run.time = time


def records_unguarded() -> bool:
    """Whether to record a call that a framework makes without going through a guard.

    A task that began under Counterfoil 0.1 may have made such calls unrecorded. Recording them on
    replay would block it, so they stay unrecorded until it has a reply from a later release.
    """
    branch = agent_code()
    return branch is not None and (is_patched(branch) or _state(branch).has_new_reply)


def is_patched(branch: Branch, marker: str = PATCH) -> bool:
    with inside(side_branch(branch, marker)):
        return recorded.patched(marker)


def side_branch(branch: Branch, name: str) -> Branch:
    """Make a fresh branch each time, so that threads racing to record a value use one address."""
    return Branch(branch.execution, _digest(name), any_thread=True)


def operate(
    branch: Branch,
    name: str,
    arguments: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
    *,
    later: bool = False,
) -> Any:
    """Make an operation on a side branch. Unless `later`, it blocks, even in async code."""
    address = branch.side_address(name.partition(".")[0])
    stored = calls.encode(name, arguments or {}), calls.encode(name, options or {})
    request = Operation(address, name, *stored)
    then = functools.partial(calls.value_of, branch, address)
    return calls.make(branch, name, request, calls.no_work, then, later=later)


def _record(branch: Branch, operation: str, name: str) -> Any:
    """Get a recorded time or id, or None if the task must stop. Its next call then raises."""
    with contextlib.suppress(Suspended), inside(side_branch(branch, name)):
        return calls.operate(operation, {}, side=operation)
    return None


def now() -> datetime:
    if (branch := agent_code()) is None:
        return datetime.now(UTC)
    run = _current(branch)
    run.time = run.time or _record(branch, "now", f"time {run.name}")
    return run.time or datetime.now(UTC)


def ids_for(subject: object) -> contextlib.AbstractContextManager[None]:
    """Count this subject's ids separately, so that work on other threads cannot change them."""
    digest: Callable[[], str] = functools.cache(lambda: _digest(subject))
    return setting(_subject, digest)


def new_id(*kind: object, otherwise: Callable[[], UUID] = uuid4) -> UUID:
    if (branch := agent_code()) is None:
        return otherwise()
    state = _state(branch)
    state.seed = state.seed or _record(branch, "uuid", "seed")
    name = _digest(_current(branch).name, parent_call.get(), _subject.get()(), kind)
    unique = f"{state.seed} {name} {next(state.counts[name]) + 1}"
    return UUID(bytes=hashlib.sha256(unique.encode()).digest()[:16], version=4)


class UuidModule:
    """Replaces `uuid` in one of a framework's modules."""

    def __init__(self, module: Any) -> None:
        self._kind, self._real = module.__name__, module.uuid

    def uuid4(self) -> Any:
        return new_id(self._kind)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _digest(*values: object) -> str:
    try:
        text = json.dumps(values, default=_stable_form, skipkeys=True)
    except (ValueError, RecursionError):  # It contains itself.
        text = ""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _stable_form(value: object) -> object:
    """Return the part of an object that is the same on replay. For a message, its content."""
    if hasattr(value, "content"):
        return [value.content, getattr(value, "tool_call_id", None)]
    if isinstance(value, set | frozenset):
        return sorted(map(_digest, value))
    return re.sub(r" at 0x\w+", "", repr(value))
