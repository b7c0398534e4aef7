"""What a client sends. The server checks these strictly, and refuses an unknown field."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from counterfoil.codec import MAX_BYTES
from counterfoil.protocol import MODEL_NAME
from counterfoil.protocol.messages.fields import (
    Address,
    Amount,
    CallAddress,
    Count,
    Encoding,
    Id,
    Money,
    Name,
    PositiveSeconds,
    Seconds,
    Text,
    Ticket,
    Tokens,
    WireMessage,
    published_as,
)

MAX_REQUEST_BYTES = 4 * MAX_BYTES + 2**20  # Two values, each of which quoting may double.
IGNORABLE_HEADER = "Counterfoil-Ignorable-Fields"
IGNORABLE_FIELDS = (
    "code",
    "model",
    "traceparent",
)
"""What the SDK puts in that header. Add only a field whose loss cannot change what runs."""


class RequestMessage(WireMessage):
    """A request, or an object inside one. Its validation context is the ignorable fields."""

    model_config = ConfigDict(strict=True, extra="forbid")

    @classmethod
    def build(cls, **fields: Any) -> Self:
        """Make a request to send. Only the server checks values, since its limits may differ."""
        assert fields.keys() <= cls.model_fields.keys()
        return cls.model_construct(**fields)

    @model_validator(mode="before")
    @classmethod
    def _drop_ignorable_fields(cls, data: Any, info: Any) -> Any:
        if not (info.context and isinstance(data, dict)):
            return data
        return {k: v for k, v in data.items() if k in cls.model_fields or k not in info.context}


class RunnerState(RequestMessage):
    """What a runner's child says of itself in each request about a task."""

    id: Id
    """A random UUID, made up anew each time that the runner starts, and kept secret."""
    continuation: int = Field(default=0, ge=0, lt=2**31)
    """The continuation that the code is running. A late request from an earlier one is stopped."""
    stopping: bool = False
    """Start nothing more, and hand the task back."""
    busy: bool = False
    """Other calls are running. If the task must stop, the lease is kept until they have reported,
    and this request must then be sent again."""


@published_as("FromHolder")
class HolderRequest(RequestMessage):
    holder: Id
    """A random UUID, made up anew for each claim and kept secret."""
    encoding: Encoding = "json"
    """How values are written, here and in the reply."""
    unvisited: CallAddress | None = None
    """One of the claim's `recorded` calls that the code has yet to make again, if any is left."""
    runner: RunnerState | None = None
    """Only for a task that was taken through `/remote/runner/take`."""


class CallBudget(RequestMessage):
    """A limit that is left out takes its default."""

    calls: Amount | None = None
    tokens: Amount | None = None
    cost: Money | None = None
    running: PositiveSeconds | None = None
    """Seconds in a process."""
    repeats: Amount | None = None


class RemoteClaim(HolderRequest):
    """Name the task by `agent` and `key`, which starts it if need be, or else by `task`."""

    agent: Name | None = None
    key: str | None = Field(None, max_length=1000)
    task: Id | None = None
    when_ready: bool = False
    """Leave a waiting task alone until it has something to do. Use it to poll."""
    input: Any = None
    on_behalf_of: str | None = None
    """The account of whoever asked for the work. They cannot approve its calls."""
    budget: CallBudget | None = None
    code: str | None = Field(None, pattern=r"^[0-9a-f]{7,64}$")
    """A hash of your code, such as its commit. A divergence then says whether the code changed."""
    traceparent: str | None = None
    """The W3C trace context that a new task continues. One that is not valid is ignored."""


class LeaseRelease(HolderRequest):
    overdue: bool = False
    """The process's code has passed a deadline, and is still running."""
    step: CallAddress | None = None
    """The step or hook that is overdue."""


class CallError(RequestMessage):
    type: str = Field("Error", max_length=1000)
    message: Text
    traceback: Text = ""
    addresses: list[Address] = Field([], max_length=1000)
    """The calls whose errors led to this one."""
    retry_after: Seconds | None = None
    """The least wait before the next try."""
    permanent: bool = False
    """The request itself was refused, so a step is not tried again."""


class CallUsage(RequestMessage):
    input_tokens: Tokens
    output_tokens: Tokens
    cost: Money | None = None
    model: str | None = Field(default=None, pattern=f"^{MODEL_NAME}$")
    """The name that the provider gave for the model that replied."""


class OutcomeFields(RequestMessage):
    """Give one of `result`, `described` and `error`."""

    result: Any = None
    described: Text | None = None
    """A description of a result that cannot be stored."""
    error: CallError | None = None


class Retries(RequestMessage):
    attempts: Count = 5
    delay: Seconds = 0.5
    max_delay: Seconds = 300


class StepOutcome(OutcomeFields):
    attempt: Count = 1
    seconds: Seconds = 0
    """How long it ran."""
    usage: CallUsage | None = None


class CallRequest(HolderRequest):
    name: Name
    arguments: Any = None
    """An object, with each argument by name."""
    secret: list[str] = Field([], max_length=100)
    """The names of the arguments that nobody may read."""
    timeout: PositiveSeconds = 60
    retry: Retries = Retries()
    from_code: list[str] = []
    """Words of the call that are written in your code, in lower case. After a changed prompt, an
    effect may have these, and words that the task has recorded."""


@published_as("Record")
class RecordRequest(CallRequest):
    address: Address
    kind: Literal["step", "model", "operation"] = "step"
    options: Any = None
    """For an operation."""
    outcome: StepOutcome | None = None
    """For a step or a model call, once it has run."""
    tool_secrets: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(
        [], max_length=1000
    )
    """Each [tool, argument] that is secret, to be withheld where a prompt or a reply gives it."""


class OwnApproval(RequestMessage):
    quorum: Count = 1
    expires: PositiveSeconds | None = None
    needed: bool = True
    """False if these arguments do not need approval. An edit of them still would."""
    always: bool = True
    """Whether every call of the tool needs approval. This is only displayed."""


class CallRate(RequestMessage):
    calls: Count
    per: PositiveSeconds


class Signature(RequestMessage):
    """JSON Schemas, which people's edits and typed results are checked against."""

    arguments: dict[str, Any] = {"type": "object"}
    result: dict[str, Any] = {}


class HookOutcome(RequestMessage):
    ticket: Ticket
    error: CallError | None = None
    unfit: bool = False
    """The error is that a person's changes do not fit the tool."""
    arguments: Any = None
    """The arguments with the changes applied. If it is left out, the server applies them."""
    key: Text | None = None
    """The business key of those arguments."""
    before: Any = None
    """What the `before` hook read."""
    summary: str | None = Field(None, max_length=400)
    """What the `describe` hook returned."""
    finding: Text | None = None
    """What a verification found wrong. Leave it out if it passed."""


class IntentProposal(CallRequest):
    address: CallAddress
    key: Text | None = None
    """The business key."""
    key_lifetime: PositiveSeconds | None = None
    approval: OwnApproval | None = None
    idempotent_for: PositiveSeconds | None = None
    """For how many seconds the target remembers an idempotency key."""
    settle: Seconds = 60
    hooks: list[Literal["readback", "before", "describe", "verify", "check_edit"]] = []
    compensation: Name | None = None
    """The tool that undoes this one."""
    rate: CallRate | None = None
    note: Address | None = None
    """The note that explains this call to approvers."""
    cause: Address | None = None
    """The model call or step that led to this call."""
    undoes: Id | None = None
    """For a compensation, the `key` of the `undo` instruction."""
    site: str | None = Field(None, pattern=r"^[0-9a-f]{1,16}$")
    """A hash of the lines of code that made the call. It helps a retry to spot a changed repeat."""
    origin: list[Annotated[str, Field(pattern=r"^(code|source|place):[0-9a-f]{16}$")]] = Field(
        [], max_length=3
    )
    """Hashes of the tool's code, by which its owner is known. Without them, the account is used."""
    keyed_tools: list[Name] | None = Field(None, max_length=10_000)
    """All of the process's tools that have keys, so that a renamed one is noticed."""
    signature: Signature = Signature()
    hook: HookOutcome | None = None


@published_as("Refused")
class NotExecutedDetail(RequestMessage):
    retryable: bool = False


class AttemptOutcome(OutcomeFields, HolderRequest):
    intent: Id
    attempt: Count
    not_executed: NotExecutedDetail | None = None
    """With an `error`: it is certain that nothing happened. Any other error leaves doubt."""
    stopped: bool = True
    """With an `error`: false if work that the tool started may still be running, and could send."""


@published_as("Waiting")
class WaitRequest(HolderRequest):
    tickets: list[Ticket | None] = Field(min_length=1, max_length=10_000)


@published_as("Abandon")
class AbandonRequest(HolderRequest):
    address: CallAddress


class ReadbackAnswer(OutcomeFields):
    ticket: Ticket
    answer: Literal["found", "absent", "inconclusive"]


@published_as("Readback")
class ReadbackRequest(HolderRequest):
    """Give an `answer`, or else name the `tools` whose due readbacks this process can run."""

    answer: ReadbackAnswer | None = None
    tools: list[str] = Field([], max_length=10_000)


@published_as("Undoing")
class UndoRequest(HolderRequest):
    undone: Id | None = None
    """The intent whose compensation has just ended."""
    failure: Text | None = None
    """Why it could not be undone."""


@published_as("Finish")
class FinishRequest(HolderRequest):
    result: Any = None
    not_done: list[Text] = Field([], max_length=1000)
    error: CallError | None = None
    compensate: bool = False
    """With an `error`: undo the task's effects before it fails."""
    incompatible: bool = False
    """The `error` is that the code cannot load the task's input or its saved state."""
