"""Where the running code is: in an agent, inside one of its calls, or outside any task."""

import hashlib
import math
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, Literal

from counterfoil._errors import MisplacedCall
from counterfoil._options import Retry
from counterfoil._runtime import loop as loops
from counterfoil._runtime.activity import Activity
from counterfoil._runtime.place import Place
from counterfoil._runtime.provenance import Provenance
from counterfoil._runtime.scheduler import Scheduler
from counterfoil.protocol import Backend, Request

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


class Execution:
    """One run of an agent's function from the top, which all of its branches share."""

    def __init__(self, backend: Backend, continuation: int, module: str) -> None:
        self.scheduler = Scheduler(backend, Activity(self._is_agent_code), _start_outside_task)
        self.continuation = continuation
        self.provenance = Provenance(self.scheduler, module)
        self.after_reply: Callable[[str, object], None] = lambda address, reply: None
        self.before_call: list[Callable[[Request], None]] = []
        self.patches: dict[str, bool] = {}
        self.named: dict[str, Branch] = {}
        self.framework_state: dict[type, Any] = {}  # What frameworks' guards remember.
        self.at_end = ExitStack()  # What guards must close once the agent's code has ended.
        self.not_done: list[str] = []  # What agents that were called as functions left undone.
        self.threads: list[Any] = []  # The threads and pools' futures that the agent started.
        self.forgotten: str | None = None  # A call that was dropped without being awaited.
        self.misplaced: str | None = None
        """Why a call was refused. The task fails with this, even if nobody reads the refusal."""

    def _is_agent_code(self, context: Context) -> bool:
        where = place.get_in(context)
        return isinstance(where, Branch) and where.execution is self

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
    """Calls that are made one after another, such as those of one asyncio task.

    A call's address is `continuation/branch/number`. It depends only on the call's position in its
    branch, so a replay finds it again however the branches interleave.
    """

    execution: Execution
    name: str = "0"
    note: str | None = None
    """The address of a note that no tool call has taken as its explanation yet."""
    reply: str | None = None
    step: str | None = None
    """The addresses of the latest model call and step, one of which led to the next tool call."""
    undoes: str | None = None
    last_call: LastCall | None = None
    any_thread: bool = False
    """It is never used concurrently, so it may be used from any thread or loop."""
    unmanaged: bool = False
    """It belongs to a thread that the agent started by itself, whose calls are refused."""
    is_asked_for: bool = False
    """Its one call is a tool call that a recorded reply asked a guard to make."""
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
        """An address such as `0/0/3+note.1`. It moves no other, so a deploy may add or drop it."""
        if check:
            self._check()
        self._side_counts[kind] += 1
        last_call = f"{self.execution.continuation}/{self.name}/{self._made}"
        return f"{last_call}+{kind}.{self._side_counts[kind]}"

    def fork(self) -> "Branch":
        """Start a branch. Its name says where it was started, and never when it ran."""
        self._forks += 1
        name = f"{self.name}.{self._forks}"
        if len(name) > _LONGEST_NAME:
            name = hashlib.sha256(name.encode()).hexdigest()[:24]
        child = Branch(
            self.execution, name, self.note, self.reply, self.step, any_thread=self.any_thread
        )
        child.handling = sys.exception() or self.handling
        return child

    def named(self, name: str) -> "Branch":
        """The branch of that name in this execution, for a framework's calls in any order."""
        hashed = hashed_name(name)
        new = Branch(self.execution, hashed, self.note, self.reply, self.step, any_thread=True)
        return self.execution.named.setdefault(hashed, new)

    def _check(self) -> None:
        self.execution.check_awaited()
        if not (self.any_thread or self.unmanaged or self.execution.scheduler.knows_this_thread()):
            raise self.execution.refuse(f"A call {FROM_A_THREAD}")


def hashed_name(name: str) -> str:
    """A branch's name may come from a model, and addresses are permanent, so keep only a hash."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]


place: Place[Branch | Call] = Place("counterfoil_place")


def inside(where: Branch | Call | None) -> AbstractContextManager[None]:
    return place.setting(where)


def _start_outside_task(function: Callable[[], None]) -> None:
    with inside(None):
        loops.start_thread(function)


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
