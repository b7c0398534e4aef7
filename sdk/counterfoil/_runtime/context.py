"""Where the running code is: in an agent, inside one of its calls, or outside any task."""

import hashlib
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from counterfoil._errors import MisplacedCall
from counterfoil._options import Retry

if TYPE_CHECKING:
    from counterfoil._runtime.scheduler import Scheduler

_LONGEST_NAME = 80
FROM_A_THREAD = (
    "was made from a thread of the agent's own making, where its place in the history could "
    "change on replay. It did not run. Use cf.parallel instead."
)


@dataclass(frozen=True)
class Call:
    """The call in progress. `key` is the same on every attempt: give it to the target."""

    kind: Literal["step", "tool", "readback", "hook"]
    name: str
    task: str
    key: str
    attempt: int
    deadline: float = field(default=math.inf, repr=False)
    """When a step's or a tool's timeout ends this attempt, by `time.monotonic()`."""
    retry: Retry = field(default=Retry(1), repr=False)
    idempotent: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class LastCall:
    """A tool call that has ended. If a person `edited` it, `arguments` are what they made of it."""

    tool: str
    arguments: dict[str, Any]
    edited: bool


@dataclass
class Execution:
    """One pass through an agent's function, which all of its branches share."""

    scheduler: "Scheduler"
    continuation: int
    after_reply: Callable[[str, object], None] = lambda address, reply: None
    patches: dict[str, bool] = field(default_factory=dict)
    named: dict[str, "Branch"] = field(default_factory=dict)
    framework_state: dict[type, Any] = field(default_factory=dict)
    """What a framework's guard remembers for as long as the pass lasts."""
    forgotten: str | None = None
    """A call that was dropped without being awaited."""
    misplaced: str | None = None
    """Why a call was refused. The task fails with this, even if nobody reads the refusal."""
    threads: list[Any] = field(default_factory=list)
    """The threads, and the futures of pools, that the agent's own code has started."""

    def __post_init__(self) -> None:
        self.scheduler.execution = self

    def refuse(self, why: str) -> MisplacedCall:
        self.misplaced = self.misplaced or why
        return MisplacedCall(why)

    def check_awaited(self) -> None:
        if self.misplaced:
            raise MisplacedCall(self.misplaced)
        if what := self.forgotten:
            self.forgotten = None
            raise MisplacedCall(
                f"{what} was never awaited, so it did not run. Put await before it."
            )


@dataclass
class Branch:
    """A line of calls made one after another. It hands out their addresses."""

    execution: Execution
    name: str = "0"
    note: str | None = None
    """The address of a note that no tool call has taken as its explanation yet."""
    reply: str | None = None
    step: str | None = None
    """The addresses of the latest model call and step, one of which led to the next tool call."""
    undoes: str | None = None
    last_call: LastCall | None = None
    free: bool = False
    """Nothing else shares it at the same time, so it may be used from any thread or loop."""
    stray: bool = False
    """It stands for a thread that the agent started by itself, whose calls are refused."""
    handling: BaseException | None = None
    """The error that its parent was handling when it was forked."""
    _made: int = 0
    _forks: int = 0
    _side_counts: Counter[str] = field(default_factory=Counter)

    def next_address(self) -> str:
        self._check()
        self._made += 1
        self._side_counts.clear()
        return f"{self.execution.continuation}/{self.name}/{self._made}"

    def side_address(self, kind: str, *, check: bool = True) -> str:
        """An aside moves no other address, so a deploy may add or remove one."""
        if check:
            self._check()
        self._side_counts[kind] += 1
        last_call = f"{self.execution.continuation}/{self.name}/{self._made}"
        return f"{last_call}+{kind}.{self._side_counts[kind]}"

    def fork(self) -> "Branch":
        """A branch is named by where it was started, never by when it ran."""
        self._forks += 1
        name = f"{self.name}.{self._forks}"
        if len(name) > _LONGEST_NAME:
            name = hashlib.sha256(name.encode()).hexdigest()[:24]
        child = Branch(self.execution, name, self.note, self.reply, self.step, free=self.free)
        child.handling = sys.exception() or self.handling
        return child

    def named(self, name: str) -> "Branch":
        """The branch of that name in this pass, for a framework that starts calls in any order.

        The name may come from a model, and addresses are permanent, so only its hash is kept.
        """
        hashed = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]
        new = Branch(self.execution, hashed, self.note, self.reply, self.step, free=True)
        return self.execution.named.setdefault(hashed, new)

    def _check(self) -> None:
        self.execution.check_awaited()
        if not (self.free or self.stray or self.execution.scheduler.knows_this_thread()):
            raise self.execution.refuse(f"A call {FROM_A_THREAD}")


place: ContextVar[Branch | Call | None] = ContextVar("counterfoil_place", default=None)


@contextmanager
def inside(where: Branch | Call | None) -> Iterator[None]:
    token = place.set(where)
    try:
        yield
    finally:
        place.reset(token)


def current_branch(what: str) -> Branch:
    where = place.get()
    if isinstance(where, Branch):
        return where
    if where is None:
        raise MisplacedCall(
            f"{what} was called outside a task, where nothing could be recorded, so it did not "
            "run. Call it from an agent that was started as a task, or through cf.parallel."
        )
    raise MisplacedCall(
        f"{what} was called inside the {where.kind} {where.name}, which may run more than once, "
        "so it did not run. Call it from the agent itself."
    )


def current_call() -> Call:
    """The step, tool, readback or hook that is running now."""
    where = place.get()
    if not isinstance(where, Call):
        raise MisplacedCall("current_call() works only inside a task's step, tool or hook.")
    return where


def last_call() -> LastCall:
    """The tool call that has just returned to the agent, with the arguments that were sent."""
    last = current_branch("cf.last_call").last_call
    if last is None:
        raise MisplacedCall("last_call() works only after a tool has been called.")
    return last
