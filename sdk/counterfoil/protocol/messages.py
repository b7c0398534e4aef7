"""The requests and replies of the remote protocol. The SDK and the server both use these models.

A client and a server may be of different releases, so these rules hold for every change:

- A field that is added has a default, so a side that lacks it is still understood. The SDK sends
  only the fields that it has set, so it should set a new one only when it is used.
- A client ignores a field of a reply that it does not know. It stops at an unknown `do`.
- A server ignores an unknown field of a request only if the client names it in `IGNORABLE_HEADER`.
  It refuses any other. If it ignored a misspelt `approval` or `key`, a tool would run without its
  approval, or run twice.

A field of type `Any` holds a value of the user's, written as the request's `encoding` says.
Docstrings of models and fields are published in the OpenAPI document. This module imports pydantic,
which is slow, so `import counterfoil` must not import it.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, TypeVar
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, RootModel, model_validator

from counterfoil._options import MAX_SECONDS, NAME_PATTERN
from counterfoil.codec import MAX_BYTES
from counterfoil.protocol import MODEL_NAME

M = TypeVar("M", bound=type[BaseModel])

MAX_REQUEST_BYTES = 4 * MAX_BYTES + 2**20  # Two values, each of which quoting may double.
IGNORABLE_HEADER = "Counterfoil-Ignorable-Fields"
IGNORABLE_FIELDS = (
    "code",
    "model",
    "traceparent",
)
"""What the SDK puts in that header. Add only a field whose loss cannot change what runs."""


def _check_name(name: str) -> str:
    if not NAME_PATTERN.fullmatch(name):
        raise ValueError("use up to 100 letters, digits, dots, dashes or underscores")
    return name


def _published_as(name: str) -> Callable[[M], M]:
    """Give a model the name that it has in the OpenAPI document, where names never change."""

    def rename(model: M) -> M:
        model.__name__ = model.__qualname__ = name
        return model

    return rename


def _open_enum(values: str) -> Any:
    """List the values in the schema, but accept others, which a later server may send."""
    return Field(json_schema_extra={"enum": [*values.split()]})


_ADDRESS = r"^(0|[1-9][0-9]{0,9})/[A-Za-z0-9.-]{1,100}/(0|[1-9][0-9]{0,9})"
_STATUSES = "queued running waiting paused blocked completed failed cancelled killed"
_WAITS = "reconciliation approval question stop key signal children turn conversation timer"
Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_check_name)]
Id = Annotated[UUID, Field(strict=False)]
CallAddress = Annotated[str, Field(pattern=rf"{_ADDRESS}$")]
Address = Annotated[str, Field(pattern=rf"{_ADDRESS}(\+[\w.-]{{1,120}})?$")]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS, strict=False)]
PositiveSeconds = Annotated[float, Field(gt=0, le=MAX_SECONDS, strict=False)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Amount = Annotated[int, Field(ge=1, le=10**15)]
Money = Annotated[Decimal, Field(ge=0, le=10**9, strict=False)]
Tokens = Annotated[int, Field(ge=0, le=10**12)]
Text = Annotated[str, Field(max_length=40_000)]
Ticket = Annotated[str, Field(max_length=2000)]
Encoding = Literal["json", "stored"]


class WireMessage(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


# Requests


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


@_published_as("FromHolder")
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


@_published_as("Record")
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


@_published_as("Refused")
class NotExecutedDetail(RequestMessage):
    retryable: bool = False


class AttemptOutcome(OutcomeFields, HolderRequest):
    intent: Id
    attempt: Count
    not_executed: NotExecutedDetail | None = None
    """With an `error`: it is certain that nothing happened. Any other error leaves doubt."""
    stopped: bool = True
    """With an `error`: false if work that the tool started may still be running, and could send."""


@_published_as("Waiting")
class WaitRequest(HolderRequest):
    tickets: list[Ticket | None] = Field(min_length=1, max_length=10_000)


@_published_as("Abandon")
class AbandonRequest(HolderRequest):
    address: CallAddress


class ReadbackAnswer(OutcomeFields):
    ticket: Ticket
    answer: Literal["found", "absent", "inconclusive"]


@_published_as("Readback")
class ReadbackRequest(HolderRequest):
    """Give an `answer`, or else name the `tools` whose due readbacks this process can run."""

    answer: ReadbackAnswer | None = None
    tools: list[str] = Field([], max_length=10_000)


@_published_as("Undoing")
class UndoRequest(HolderRequest):
    undone: Id | None = None
    """The intent whose compensation has just ended."""
    failure: Text | None = None
    """Why it could not be undone."""


@_published_as("Finish")
class FinishRequest(HolderRequest):
    result: Any = None
    not_done: list[Text] = Field([], max_length=1000)
    error: CallError | None = None
    compensate: bool = False
    """With an `error`: undo the task's effects before it fails."""
    incompatible: bool = False
    """The `error` is that the code cannot load the task's input or its saved state."""


# Replies


@_published_as("Standing")
class RemoteStatus(WireMessage):
    task: UUID
    status: Annotated[str, _open_enum(_STATUSES)]
    waiting_for: Annotated[str, _open_enum(_WAITS)] | None
    held: bool
    """Whether this holder has the lease."""
    epoch: int
    """It rises with each claim, by whichever process."""
    unwinding: bool
    """The task's effects are being undone. Run no more of its code, and go to `undo`."""
    readback_due: bool
    detail: str | None
    retry_after: float
    """Seconds to wait before claiming again."""


class Claimed(RemoteStatus):
    lease_seconds: float
    heartbeat_seconds: float
    recorded: list[str] | None
    """The addresses of the calls already made. Null unless the code may now run from the top."""
    key: str | None
    input: Any
    traceparent: str | None = None
    """The task's own span, if the server sends traces."""


class DoReturn(WireMessage):
    do: Literal["return"] = "return"
    value: Any
    typed_by_person: bool
    edited: Any
    """The arguments that were sent, if a person changed them."""
    order: int
    """The number of the event that ended the call. Replay parallel calls in this order."""


class DoRaise(WireMessage):
    do: Literal["raise"] = "raise"
    code: str
    """Such as `rejected`, `changes_requested`, `not_executed`, `key_conflict` or `step_failed`."""
    message: str
    type: str
    edited: Any
    order: int


class DoRun(WireMessage):
    """Run it once, with these arguments. `key` is for the target, and is a tool call's intent."""

    do: Literal["run"] = "run"
    arguments: Any
    key: UUID
    attempt: int
    within: float
    """If this many seconds have passed since the request was sent, do not start."""


class DoPrepare(WireMessage):
    do: Literal["prepare"] = "prepare"
    ticket: str
    arguments: Any
    changes: Any
    key: UUID


class DoVerify(WireMessage):
    do: Literal["verify", "undo"]
    ticket: str | None
    tool: str
    arguments: Any
    result: Any
    typed_by_person: bool
    key: UUID


class DoReadBack(WireMessage):
    do: Literal["readback"] = "readback"
    ticket: str
    tool: str
    arguments: Any
    key: UUID
    attempt: int


class DoWait(WireMessage):
    do: Literal["wait"] = "wait"
    ticket: str | None
    """Null if the call waits only for the code to reach the calls that are already recorded."""
    sent: bool
    """An attempt has been made, so the code must not give up on the call and make another."""


class DoAsk(WireMessage):
    do: Literal["ask"] = "ask"
    after: float


class DoStop(WireMessage):
    do: Literal["stop"] = "stop"
    standing: RemoteStatus
    intent: UUID | None
    attempt: int | None
    """An attempt that was granted to this holder, and that still has no outcome."""


Instruction = (
    DoReturn | DoRaise | DoRun | DoPrepare | DoVerify | DoReadBack | DoWait | DoAsk | DoStop
)


@_published_as("Move")
class InstructionReply(RootModel[Annotated[Instruction, Field(discriminator="do")]]):
    """What the client must do next. `do` says which kind of instruction it is."""

    model_config = ConfigDict(defer_build=True)
