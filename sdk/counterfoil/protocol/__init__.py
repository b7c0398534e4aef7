"""How the SDK, which runs user code, talks to the backend, which decides what may run.

This module is the interface inside one process. For each call, the SDK gives the `Backend` a
`Request`, identified by its address: its position in the task, which is the same on every replay.
The backend replies with one of three things:

- An `Answer`: the call has ended. Return this value to the agent, or raise this error.
- `Assignment`: run the function or one of its hooks, send back a `Report`, and ask again.
- `Parked`: the call must wait, for example for an approval.

Values cross as encoded bytes, so a backend needs none of the user's classes.

The remote protocol is the same conversation over HTTP, for a task that runs in the user's own
process. `messages` has its models, `counterfoil._remote` is the client, `workers.remote` is the
server, and docs/protocol.md is the manual.

1. The client makes up a random *holder* id and claims the task with it. Heartbeats renew the lease.
2. It sends each call to `record` (a step or an operation) or to `intent` (a tool). The reply is an
   instruction, such as `return`, `run` or `wait`. A tool's result goes to `outcome`.
3. When all its calls are waiting, it gives up the lease with `wait`, and polls `claim`.
4. It ends the task with `finish`.

A client cannot tell a lost request from a lost reply, so every request is safe to repeat. The
server keeps no session: what it needs to remember goes to the client in a signed *ticket*.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, Protocol

from counterfoil._options import Rate, Retry


@dataclass(frozen=True, slots=True)
class ApprovalGate:
    """The approval that a tool's own definition requires, whatever the policy says."""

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
    from_code: frozenset[str] = frozenset()
    """Words that are written in the agent's code. They matter only once a prompt has changed."""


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
    """The tool's approval, even if its `when` is false here. An edited call needs it."""
    hooks: frozenset[str]
    note: str | None
    """The address of the note that explains this call."""
    cause: str | None
    """The address of the model call or step that led to it."""
    rate: Rate | None
    undoes: str | None
    """The id of the intent that this call compensates."""
    document: Callable[[], dict[str, Any]] = dict
    """Returns the tool's definition, for a server where no worker has published it."""
    site: str | None = None
    """A hash of the lines of the agent's code that made the call."""
    origin: tuple[str, ...] = ()
    """Hashes of the tool's code, which identify the owner of its name."""
    keyed_tools: frozenset[str] | None = None
    """If the tool has a business key, the names of all its process's tools that have one."""
    expires: float | None = None
    """How long a request for approval lasts, if neither the policy nor `gate` says."""
    prepared: "Prepared | None" = None
    """What `Prepare` would give for these arguments, if that is known without running a hook."""
    from_code: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Operation:
    """Something that the backend does itself, such as a sleep or a spawn."""

    address: str
    name: str
    arguments: bytes
    options: bytes
    from_code: frozenset[str] = frozenset()

    @property
    def secret(self) -> frozenset[str]:
        """Input for another agent is secret, since that agent's definition is not known here."""
        return frozenset(["input", "message"] if self.name in ("spawn", "publish") else [])


Request = StepCall | ToolCall | Operation


def has_effect(request: Request) -> bool:
    """Whether the call has a side effect, or starts or wakes a task that may have one."""
    is_operation = isinstance(request, Operation)
    starts_work = is_operation and request.name in ("spawn", "publish", "signal")
    return starts_work or isinstance(request, ToolCall)


MODEL_NAME = r"[A-Za-z0-9_./:@-]{1,200}"
"""A model's name is kept for ever and sent in traces, so free text is never taken for one."""


@dataclass(frozen=True, slots=True)
class TokenUsage:
    input_tokens: int
    output_tokens: int
    cost_nanos: int | None
    model_name: str | None = None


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
    """The tool raised `NotExecuted`, or an error that it declares to be a refusal."""

    error: Raised
    retryable: bool


Outcome = Returned | Described | Raised | NotSent


@dataclass(frozen=True, slots=True)
class ReadbackResult:
    """A readback's answer. `detail` is what it found, or why it could not tell."""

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
    """Run the tool's `verify` hook on this result. It also describes an effect to undo."""

    arguments: bytes
    result: bytes
    typed_by_person: bool
    key: str


@dataclass(frozen=True, slots=True)
class Verified:
    finding: str | None
    """What the hook found wrong, or None if it passed."""


@dataclass(frozen=True, slots=True)
class ReadBack:
    """Ask the target whether this attempt had its effect."""

    arguments: bytes
    key: str
    attempt: int


Assignment = Run | Prepare | Verify | ReadBack
Report = Outcome | Prepared | Verified | ReadbackResult


@dataclass(frozen=True, slots=True)
class Return:
    """Return this value to the agent. If a person typed it, it is JSON that must be validated."""

    value: bytes
    typed_by_person: bool = False
    edited: bytes | None = None
    """The arguments that were sent, if a person changed them."""
    order: int = 0
    """The number of the event that ended the call. Replay delivers answers in this order."""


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
    """The agent's input, or the state that its last `Continue` saved."""

    state: bytes
    version: int
    continuation: int


@dataclass(frozen=True, slots=True)
class Continued:
    saved: SavedState


@dataclass(frozen=True, slots=True)
class IncompatibleState:
    """The agent's current code cannot load the saved state."""

    error: Raised


Ending = Returned | Raised | Continued | IncompatibleState


class Backend(Protocol):
    """One task's side of the server, for one thread at a time.

    Any method raises `Suspended` once the agent must stop. `report` still records even then.
    """

    task: str

    def recall(self, request: Request) -> Answer | None:
        """Check the call against the history, and return any recorded answer. Start nothing."""

    def ask(self, request: Request) -> Answer | Assignment | Parked:
        """Advance the call as far as possible. `Assignment` must be done at once, and reported."""

    def report(self, request: Request, work: Assignment, outcome: Report) -> None: ...

    def wait(self, addresses: Collection[str]) -> float:
        """The agent can only wait for these calls. Suspend it, or return seconds to sleep."""

    def refresh(self) -> None:
        """Read the events that others have added, such as a vote."""

    def is_behind(self) -> bool:
        """Whether the history has a call that the code has not yet made again."""

    def newly_answered(self) -> Collection[str]:
        """The addresses that may have been answered since this was last called."""

    def ready_times(self, requests: Collection[Request]) -> dict[str, float]:
        """Return when each call's wait ended or its timer is due, in seconds from now.

        Calls that never waited, or that still wait for something other than time, are left out.
        """

    def abandon(self, request: Request) -> bool:
        """Start nothing more for a cancelled call. Return True if it was already sent."""

    def fail(self, error: Raised) -> NoReturn:
        """Fail the task, whatever the agent does next."""

    def cannot_read(self, address: str, why: str) -> NoReturn:
        """Block the task, because this code cannot rebuild a recorded value."""
