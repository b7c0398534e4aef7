"""What the SDK says to a backend, and what it hears back.

The SDK runs user code and nothing else. Whether a call may run, run again or must wait is the
backend's decision. Values cross as encoded bytes, so a backend needs none of the user's classes.
"""

from dataclasses import dataclass
from typing import Literal, NoReturn, Protocol

from counterfoil._options import Retry


@dataclass(frozen=True, slots=True)
class Gate:
    """The approval that a tool's own code demands for one call."""

    quorum: int
    expires: float | None


@dataclass(frozen=True, slots=True)
class StepCall:
    address: str
    name: str
    arguments: bytes
    timeout: float
    retry: Retry


@dataclass(frozen=True, slots=True)
class ToolCall:
    address: str
    name: str
    arguments: bytes
    timeout: float
    retry: Retry
    version: str
    settle: float
    idempotent_for: float | None
    has_readback: bool
    key: str | None
    key_lifetime: float | None
    gate: Gate | None
    declared: Gate | None
    """What `gate` would be if the tool's test of its arguments held."""
    hooks: frozenset[str]
    note: str | None
    """The address of the note that explains this call."""


@dataclass(frozen=True, slots=True)
class SleepCall:
    address: str
    seconds: float


@dataclass(frozen=True, slots=True)
class NoteCall:
    address: str
    text: bytes


Request = StepCall | ToolCall | SleepCall | NoteCall


@dataclass(frozen=True, slots=True)
class Returned:
    value: bytes


@dataclass(frozen=True, slots=True)
class Described:
    """The function returned something that cannot be stored."""

    description: str


@dataclass(frozen=True, slots=True)
class Raised:
    type: str
    message: str
    traceback: str = ""


@dataclass(frozen=True, slots=True)
class NotSent:
    """The tool raised `NotExecuted`."""

    error: Raised
    retryable: bool
    retry_after: float | None = None


Outcome = Returned | Described | Raised | NotSent


@dataclass(frozen=True, slots=True)
class Reading:
    """A readback's answer, with what it found or why it could not tell."""

    answer: Literal["found", "absent", "inconclusive"]
    detail: Returned | Described | Raised | None = None


@dataclass(frozen=True, slots=True)
class Run:
    """Run the function once, with exactly these arguments, and report the outcome."""

    arguments: bytes
    key: str
    attempt: int


@dataclass(frozen=True, slots=True)
class Prepare:
    """Apply a person's changes, if any, to these arguments, and run `before` and `describe`."""

    arguments: bytes
    changes: bytes | None
    key: str


@dataclass(frozen=True, slots=True)
class Prepared:
    arguments: bytes
    key: str | None
    before: bytes | None = None
    summary: str | None = None


@dataclass(frozen=True, slots=True)
class Verify:
    arguments: bytes
    result: bytes
    typed_by_person: bool
    key: str


@dataclass(frozen=True, slots=True)
class Verified:
    finding: str | None
    """What is wrong, if anything is."""


Work = Run | Prepare | Verify
Report = Outcome | Prepared | Verified


@dataclass(frozen=True, slots=True)
class Return:
    """Give the agent this value. One that a person typed is plain JSON, yet to get its types."""

    value: bytes
    typed_by_person: bool = False
    edited: bytes | None = None
    """The arguments that were sent, if a person changed them."""


@dataclass(frozen=True, slots=True)
class Raise:
    """Raise the error with this code in the agent."""

    code: str
    message: str
    type: str = ""
    edited: bytes | None = None


Directive = Work | Return | Raise


class Backend(Protocol):
    """One task's side of the server. Any method raises `Suspended` if the agent must stop."""

    task: str

    def ask(self, request: Request) -> Directive:
        """Say what to do about the call at this address."""

    def report(self, request: StepCall | ToolCall, work: Work, outcome: Report) -> Directive:
        """Record what came of the work, and say what to do next."""

    def cannot_read(self, address: str, why: str) -> NoReturn:
        """Block the task, because this code cannot rebuild a recorded value."""
