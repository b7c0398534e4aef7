"""What the SDK says to a backend, and what it hears back.

The SDK runs user code and nothing else. Whether a call may run, run again or must wait is the
backend's decision. Values cross as encoded bytes, so a backend needs none of the user's classes.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, Protocol

from counterfoil._options import Rate, Retry


@dataclass(frozen=True, slots=True)
class ApprovalGate:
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
    model: bool
    secret: frozenset[str]
    tool_secrets: frozenset[tuple[str, str]] = frozenset()
    """Each (tool, argument) that is secret, to be withheld where a prompt or a reply gives it."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    address: str
    name: str
    arguments: bytes
    timeout: float
    retry: Retry
    secret: frozenset[str]
    version: str
    settle: float
    idempotent_for: float | None
    key: str | None
    key_lifetime: float | None
    gate: ApprovalGate | None
    declared: ApprovalGate | None
    """What `gate` would be if the tool's test of its arguments held."""
    hooks: frozenset[str]
    note: str | None
    """The address of the note that explains this call."""
    cause: str | None
    """The address of the model call or step that led to it."""
    rate: Rate | None
    undoes: str | None
    """The intent that it compensates."""
    document: Callable[[], dict[str, Any]] = dict
    """The tool's definition, for a server that no worker has told of it."""
    site: str | None = None
    """A hash of the lines of the agent's code that made the call."""
    origin: tuple[str, ...] = ()
    """The marks by which the owner of the tool's name is known."""
    keyed_tools: frozenset[str] | None = None
    """For a tool with a key, all such tools that its process has, if that is known."""


@dataclass(frozen=True, slots=True)
class Operation:
    """Something that the backend does itself, such as a sleep or a spawn."""

    address: str
    name: str
    arguments: bytes
    options: bytes

    @property
    def secret(self) -> frozenset[str]:
        """What it carries to another agent, whose own declaration is not known here."""
        return frozenset(["input", "message"] if self.name in ("spawn", "publish") else [])


Request = StepCall | ToolCall | Operation


def has_effect(request: Request) -> bool:
    """Whether it has an effect, or sets another task going that may."""
    is_operation = isinstance(request, Operation)
    starts_work = is_operation and request.name in ("spawn", "publish", "signal")
    return starts_work or isinstance(request, ToolCall)


@dataclass(frozen=True, slots=True)
class TokenUsage:
    input_tokens: int
    output_tokens: int
    cost_nanos: int | None


@dataclass(frozen=True, slots=True)
class Returned:
    value: bytes
    spent: TokenUsage | None = None
    not_done: bytes | None = None


@dataclass(frozen=True, slots=True)
class Described:
    """The function returned something that cannot be stored."""

    description: str
    spent: TokenUsage | None = None


@dataclass(frozen=True, slots=True)
class Raised:
    type: str
    message: str
    traceback: str = ""
    addresses: tuple[str, ...] = ()
    """The calls whose errors led to this one."""
    retry_after: float | None = None
    """How long the target asked to be left alone."""
    interrupt: BaseException | None = field(default=None, compare=False)
    """The error itself, if it asks the process to exit."""
    stopped: bool = True
    """False if a tool may have left a thread or a process running, which could still send."""
    permanent: bool = False
    """The request itself was refused, as with a 400, so a step is not tried again."""


@dataclass(frozen=True, slots=True)
class NotSent:
    """The tool raised `NotExecuted`."""

    error: Raised
    retryable: bool


Outcome = Returned | Described | Raised | NotSent


@dataclass(frozen=True, slots=True)
class ReadbackResult:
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


@dataclass(frozen=True, slots=True)
class ReadBack:
    """Ask the target whether this attempt had its effect."""

    arguments: bytes
    key: str
    attempt: int


Work = Run | Prepare | Verify | ReadBack
Report = Outcome | Prepared | Verified | ReadbackResult


@dataclass(frozen=True, slots=True)
class Return:
    """Give the agent this value. One that a person typed is plain JSON, yet to get its types."""

    value: bytes
    typed_by_person: bool = False
    edited: bytes | None = None
    """The arguments that were sent, if a person changed them."""
    order: int = 0
    """Where in the ledger the call came to this."""


@dataclass(frozen=True, slots=True)
class Raise:
    """Raise the error with this code in the agent."""

    code: str
    message: str
    type: str = ""
    edited: bytes | None = None
    order: int = 0


Answer = Return | Raise


@dataclass(frozen=True, slots=True)
class Parked:
    """The call must wait for something."""

    on_replay: bool = False
    """It waits only for other branches to reach the calls that they once made."""


@dataclass(frozen=True, slots=True)
class SavedState:
    """The input that a pass through the agent starts from."""

    state: bytes
    version: int
    continuation: int


@dataclass(frozen=True, slots=True)
class Continued:
    saved: SavedState


@dataclass(frozen=True, slots=True)
class IncompatibleState:
    """This code cannot take the saved state."""

    error: Raised


Ending = Returned | Raised | Continued | IncompatibleState


class Backend(Protocol):
    """One task's side of the server, for one thread at a time.

    Any method raises `Suspended` once the agent must stop. `report` still records even then.
    """

    task: str

    def recall(self, request: Request) -> Answer | None:
        """Check the call against the history, and give its answer if it has one. Starts nothing."""

    def ask(self, request: Request) -> Answer | Work | Parked:
        """Move the call on as far as it can go. `Work` must be done at once, and reported."""

    def report(self, request: Request, work: Work, outcome: Report) -> None: ...

    def wait(self, addresses: Collection[str]) -> float:
        """Nothing can go on without one of these. Says in how many seconds to ask again."""

    def refresh(self) -> None:
        """Catch up with what others have written, such as a vote."""

    def is_behind(self) -> bool:
        """Whether the code has yet to reach some call that it once made."""

    def newly_answered(self) -> Collection[str]:
        """The addresses that may have been answered since this was last called."""

    def ready_times(self, requests: Collection[Request]) -> dict[str, float]:
        """When each call got what it waits for, or each timer is due, in seconds from now.

        Those that still wait for someone, or never did, are left out.
        """

    def abandon(self, request: Request) -> bool:
        """The caller was cancelled, so start nothing more for this call. True if it was sent."""

    def fail(self, error: Raised) -> NoReturn:
        """Fail the task, whatever the agent does next."""

    def cannot_read(self, address: str, why: str) -> NoReturn:
        """Block the task, because this code cannot rebuild a recorded value."""
