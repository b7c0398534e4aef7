"""The statements that a program is made of. `source` writes them, and `meaning` works them out.

A name may contain "{item}", which is the variable of the loop round it.
"""

from dataclasses import dataclass
from typing import Literal

DECISION = "decision"
"""The signal at which a program waits for the operator to cancel it, fork it or let it go on."""
UNDOABLE = ("reserve", "book")


@dataclass(frozen=True)
class Call:
    """A call of the step `check`, or of a tool: `pay` is plain, `reserve` has a compensation,
    `book` has a compensation and a business key, and `send` needs approval."""

    function: str
    name: str
    kept: bool = True
    """Whether its receipt becomes part of the task's result."""


@dataclass(frozen=True)
class Sleep:
    module: Literal["cf", "asyncio"]
    hours: int = 1


@dataclass(frozen=True)
class Signal:
    name: str


@dataclass(frozen=True)
class Export:
    """Three tries at a tool whose result cannot be stored."""

    name: str
    catches: Literal["Exception", "cf.ResultNotStored"]


@dataclass(frozen=True)
class Members:
    """A payment to each member of a set that a step returns."""

    name: str


@dataclass(frozen=True)
class Loop:
    items: str
    body: "Block"
    raises: Literal["first", "group", "cause"] | None = None
    """How the errors that it has collected are raised at its end. With None, it collects none."""


@dataclass(frozen=True)
class Try:
    body: "Block"
    handler: "Block | None"
    reraises: bool = False
    final: "Block" = ()


@dataclass(frozen=True)
class Together:
    """Branches that all succeed. `as_completed` also pays `name` once for each, as it ends."""

    style: Literal["gather", "group", "as_completed", "parallel"]
    name: str
    branches: tuple["Block", ...]


@dataclass(frozen=True)
class Spoiled:
    """Two branches. One does `own` and then `check`, which fails once the other has done `early`.

    In a task group, the other branch then does `late`, unless it has been cancelled.
    """

    style: Literal["gather", "group", "parallel"]
    name: str
    own: "Block"
    check: Call
    early: "Block"
    late: "Block"


@dataclass(frozen=True)
class Timed:
    """A block under a deadline. It times out if, and only if, it has a `stall` after its body."""

    style: Literal["timeout", "wait_for", "wait"]
    name: str
    body: "Block"
    stall: Call | Sleep | Signal | None
    fallback: "Block"


@dataclass(frozen=True)
class Slow:
    """A step that is still running when its deadline comes, and ends just afterwards."""

    name: str
    fallback: "Block"


@dataclass(frozen=True)
class Function:
    name: str
    body: "Block"


@dataclass(frozen=True)
class Children:
    """They are all started, and then joined. Only the first can fail."""

    functions: tuple[Function, ...]
    kept: bool = True


Statement = (
    Call | Sleep | Signal | Export | Members | Loop | Try | Together | Spoiled | Timed | Slow
) | Children
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Program:
    stages: tuple[Function, ...]
    """Each ends with a continuation into the next."""
    is_async: bool
    compensates: bool
    down: frozenset[str]
    """The names whose calls fail, until the operator mends them."""
    rejected: frozenset[str]
    ignored: frozenset[str]
    """The names whose requests for approval nobody decides."""
    early_signals: tuple[str, ...]
    """These are sent as the task starts. Others are sent when it waits for them, except "never"."""
    features: frozenset[str]


@dataclass(frozen=True)
class Act:
    """What the operator does once every task of the program has ended or waits for a decision."""

    verb: Literal["start", "retry", "retry_child", "fork", "cancel", "proceed"]
    tasks: tuple[str, ...]
    """Labels, such as "first". A fork adds its own, and a child's retry the child's function."""
    mends: tuple[str, ...] = ()
    """What is mended just before."""
    point: float = 0
    """How far through its source's events a fork begins, from 0 to 1."""
    may_be_refused: bool = False

    def __str__(self) -> str:
        mends = f"mend {', '.join(self.mends)}; " if self.mends else ""
        if self.verb == "fork":
            return f"{mends}fork {self.tasks[0]} at {self.point:.0%} as {self.tasks[1]}"
        if self.verb == "retry_child":
            return f"{mends}retry {self.tasks[1]} of {self.tasks[0]}"
        return f"{mends}{self.verb} {' and '.join(self.tasks)}"


def members_of(name: str) -> set[str]:
    return {f"{name} {member}" for member in ("ash", "elm", "oak")}
