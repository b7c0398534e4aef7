"""Where the running code is: in an agent, inside one of its calls, or outside any task."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from counterfoil._errors import MisplacedCall
from counterfoil._protocol import Backend


@dataclass(frozen=True)
class Call:
    """The call in progress. `key` is the same on every attempt: give it to the target."""

    kind: Literal["step", "tool", "readback", "hook"]
    name: str
    task: str
    key: str
    attempt: int


@dataclass(frozen=True)
class LastCall:
    """A tool call that has ended. If a person `edited` it, `arguments` are what they made of it."""

    tool: str
    arguments: dict[str, Any]
    edited: bool


@dataclass
class Branch:
    """A line of calls made one after another. It hands out their addresses."""

    backend: Backend
    continuation: int = 0
    name: str = "0"
    note: str | None = None
    """The address of a note that no tool call has taken as its explanation yet."""
    last_call: LastCall | None = None
    _made: int = 0
    _notes: int = 0
    _thread: int = field(default_factory=threading.get_ident)

    def next_address(self) -> str:
        self._check_thread()
        self._made, self._notes = self._made + 1, 0
        return f"{self.continuation}/{self.name}/{self._made}"

    def next_note_address(self) -> str:
        """A note moves no call's address, so a deploy may add or remove one."""
        self._check_thread()
        self._notes += 1
        return f"{self.continuation}/{self.name}/{self._made}+{self._notes}"

    def _check_thread(self) -> None:
        if threading.get_ident() != self._thread:
            raise MisplacedCall(
                "A call was made from another thread than the agent's, where its place in the "
                "history could change on replay. It did not run. Call it from the agent itself."
            )


place: ContextVar[Branch | Call | None] = ContextVar("counterfoil_place", default=None)


@contextmanager
def inside(where: Branch | Call) -> Iterator[None]:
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
            "run. Call it from an agent that was started as a task, in the agent's own thread."
        )
    raise MisplacedCall(
        f"{what} was called inside the {where.kind} {where.name}, which may run more than once, "
        "so it did not run. Call it from the agent itself."
    )


def current_call() -> Call:
    """The step, tool or readback that is running now."""
    where = place.get()
    if not isinstance(where, Call):
        raise MisplacedCall("current_call() works only inside a task's step, tool or readback.")
    return where


def last_call() -> LastCall:
    """The tool call that has just returned to the agent, with the arguments that were sent."""
    last = current_branch("cf.last_call").last_call
    if last is None:
        raise MisplacedCall("last_call() works only after a tool has been called.")
    return last
