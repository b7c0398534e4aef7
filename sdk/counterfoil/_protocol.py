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


@dataclass(frozen=True, slots=True)
class SleepCall:
    address: str
    seconds: float


Request = StepCall | ToolCall | SleepCall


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
class Return:
    """Give the agent this value. One that a person typed is plain JSON, yet to get its types."""

    value: bytes
    typed_by_person: bool = False


@dataclass(frozen=True, slots=True)
class Raise:
    """Raise the error with this code in the agent."""

    code: str
    message: str
    type: str = ""


Directive = Run | Return | Raise


class Backend(Protocol):
    """One task's side of the server. Any method raises `Suspended` if the agent must stop."""

    task: str

    def ask(self, request: Request) -> Directive:
        """Say what to do about the call at this address."""

    def report(self, request: StepCall | ToolCall, run: Run, outcome: Outcome) -> Directive:
        """Record what came of a `Run`, and say what to do next."""

    def cannot_read(self, address: str, why: str) -> NoReturn:
        """Block the task, because this code cannot rebuild a recorded value."""
