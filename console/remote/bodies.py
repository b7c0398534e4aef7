"""What remote processes send, and what each body means to the engine."""

import json
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal
from uuid import UUID

from pydantic import AfterValidator, Field

import counterfoil as cf
from console.http.api.inputs import Body
from console.remote.values import Encoding, Values
from counterfoil import protocol as p
from counterfoil.codec import MAX_BYTES
from counterfoil.hosting import MAX_SECONDS, NAME_PATTERN, budget_limits, to_nanos
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format import packing
from workers.remote import calls, definitions
from workers.remote.holding import Caller

LARGEST_DEFINITION = 256 * 1024


def _is_name(name: str) -> str:
    if not NAME_PATTERN.fullmatch(name):
        raise ValueError("use up to 100 letters, digits, dots, dashes or underscores")
    return name


_ADDRESS = r"^0/[A-Za-z0-9.-]{1,100}/(0|[1-9][0-9]{0,9})"
Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_is_name)]
Id = Annotated[UUID, Field(strict=False)]
CallAddress = Annotated[str, Field(pattern=rf"{_ADDRESS}$")]
Address = Annotated[str, Field(pattern=rf"{_ADDRESS}(\+[\w.-]{{1,120}})?$")]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS, strict=False)]
Span = Annotated[float, Field(gt=0, le=MAX_SECONDS, strict=False)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Amount = Annotated[int, Field(ge=1, le=10**15)]
Money = Annotated[Decimal, Field(ge=0, le=10**9, strict=False)]
Tokens = Annotated[int, Field(ge=0, le=10**12)]
Text = Annotated[str, Field(max_length=40_000)]
Ticket = Annotated[str, Field(max_length=2000)]


class FromHolder(Body):
    LIMIT: ClassVar[int] = 4 * MAX_BYTES + 2**20  # Two values, each of which quoting may double.

    holder: Id
    """A random UUID, made up anew for each claim and kept secret."""
    encoding: Encoding = "json"
    """How values are written, here and in the reply."""
    unvisited: CallAddress | None = None
    """One of the claim's `recorded` calls that the code has yet to make again, if any is left."""

    @property
    def values(self) -> Values:
        return Values(self.encoding)

    def caller(self, actor: Actor, task: UUID) -> Caller:
        return Caller(actor, task, self.holder, self.unvisited)


class CallBudget(Body):
    """A limit that is left out takes its default."""

    calls: Amount | None = None
    tokens: Amount | None = None
    cost: Money | None = None
    running: Span | None = None
    """Seconds in a process."""
    repeats: Amount | None = None

    def limits(self) -> f.Budget:
        return f.Budget(**budget_limits(cf.Budget(**self.model_dump(exclude_none=True))))


class RemoteClaim(FromHolder):
    """Name the task by `agent` and `key`, which starts it if need be, or else by `task`."""

    agent: Name | None = None
    key: str | None = Field(None, max_length=1000)
    task: Id | None = None
    when_ready: bool = False
    """Leave a waiting task alone until it has something to do. Use it to poll."""
    input: Any = None
    on_behalf_of: str | None = None
    budget: CallBudget | None = None
    code: str | None = Field(None, pattern=r"^[0-9a-f]{7,64}$")
    """A hash of your code, such as its commit. A divergence then says whether the code changed."""

    def caller(self, actor: Actor, task: UUID) -> Caller:
        return Caller(actor, task, self.holder, self.unvisited, self.code)


class LeaseRelease(FromHolder):
    overdue: bool = False
    """The process's code has passed a deadline, and is still running."""
    step: CallAddress | None = None
    """The step or hook that is overdue."""


class CallError(Body):
    type: str = Field("Error", max_length=1000)
    message: Text
    traceback: Text = ""
    addresses: list[Address] = Field([], max_length=1000)
    """The calls whose errors led to this one."""
    retry_after: Seconds | None = None
    permanent: bool = False
    """The request itself was refused, so a step is not tried again."""

    def raised(self) -> p.Raised:
        words = self.type, self.message, self.traceback
        return p.Raised(*words, tuple(self.addresses), self.retry_after, permanent=self.permanent)


class CallUsage(Body):
    input_tokens: Tokens
    output_tokens: Tokens
    cost: Money | None = None

    def spent(self) -> p.TokenUsage:
        cost = None if self.cost is None else to_nanos("cost", self.cost)
        return p.TokenUsage(self.input_tokens, self.output_tokens, cost)


class Ended(Body):
    """Give one of `result`, `described` and `error`."""

    result: Any = None
    described: Text | None = None
    """Words for a result that cannot be stored."""
    error: CallError | None = None

    def outcome(self, values: Values) -> p.Returned | p.Described | p.Raised:
        given = ["result" in self.model_fields_set, self.described is not None, self.error]
        if sum(map(bool, given)) != 1:
            raise Invalid("invalid_field", "Give exactly one of result, described and error.")
        if self.error:
            return self.error.raised()
        if self.described is not None:
            return p.Described(self.described)
        return p.Returned(values.read("result", self.result))


class Retries(Body):
    attempts: Count = 5
    delay: Seconds = 0.5
    max_delay: Seconds = 300


class StepOutcome(Ended):
    attempt: Count = 1
    seconds: Seconds = 0
    usage: CallUsage | None = None


class Called(FromHolder):
    name: Name
    arguments: Any = None
    """An object, with each argument by name."""
    secret: list[str] = Field([], max_length=100)
    """The names of the arguments that nobody may read."""
    timeout: Span = 60
    retry: Retries = Retries()


class Record(Called):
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

    def request(self) -> p.StepCall | p.Operation:
        arguments = self.values.read_object("arguments", self.arguments)
        if self.kind == "operation":
            options = self.values.read_object("options", self.options)
            return p.Operation(self.address, self.name, arguments, options)
        if "+" in self.address:
            raise Invalid("invalid_field", "A step's address has no + in it.")
        retry, model = cf.Retry(**self.retry.model_dump()), self.kind == "model"
        secret = frozenset(self.secret)
        of_tools = frozenset((tool, argument) for tool, argument in self.tool_secrets)
        return p.StepCall(
            self.address, self.name, arguments, self.timeout, retry, model, secret, of_tools
        )

    def heard(self) -> calls.StepEnded | None:
        if self.outcome is None:
            return None
        if self.kind == "operation":
            raise Invalid("invalid_field", "The server performs an operation. It has no outcome.")
        outcome, usage = self.outcome.outcome(self.values), self.outcome.usage
        if usage and isinstance(outcome, p.Returned | p.Described):
            outcome = replace(outcome, spent=usage.spent())
        return calls.StepEnded(self.outcome.attempt, outcome, self.outcome.seconds)


class OwnApproval(Body):
    quorum: Count = 1
    expires: Span | None = None
    needed: bool = True
    """False if these arguments do not need it. An edit of them still would."""
    always: bool = True
    """Whether every call of the tool needs it. This is only shown."""


class CallRate(Body):
    calls: Count
    per: Span


class Signature(Body):
    """JSON Schemas, which people's edits and typed results are checked against."""

    arguments: dict[str, Any] = {"type": "object"}
    result: dict[str, Any] = {}


class HookOutcome(Body):
    ticket: Ticket
    error: CallError | None = None
    unfit: bool = False
    """The error is that a person's changes do not fit the tool."""
    arguments: Any = None
    """With the changes applied. Left out, the server applies them."""
    key: Text | None = None
    """The business key of those arguments."""
    before: Any = None
    summary: str | None = Field(None, max_length=400)
    finding: Text | None = None
    """What a verification found wrong. Leave it out if it passed."""

    def report(self, values: Values, key: str | None, work: p.Prepare | p.Verify) -> p.Report:
        if self.error:
            error = self.error.raised()
            return p.NotSent(error, retryable=False) if self.unfit else error
        if isinstance(work, p.Verify):
            return p.Verified(self.finding)
        if work.changes and key and not self.key:
            raise Invalid("invalid_field", "Give hook.key: the changed arguments' business key.")
        arguments = work.arguments
        if work.changes and self.arguments is not None:
            arguments = values.read_object("arguments", self.arguments)
        elif work.changes:
            arguments = packing.joined(packing.members(arguments) | packing.members(work.changes))
        before = None if self.before is None else values.read("before", self.before)
        return p.Prepared(arguments, self.key or key, before, self.summary)


class IntentProposal(Called):
    address: CallAddress
    key: Text | None = None
    """The business key."""
    key_lifetime: Span | None = None
    approval: OwnApproval | None = None
    idempotent_for: Span | None = None
    """For how many seconds the target remembers an idempotency key."""
    settle: Seconds = 60
    hooks: list[Literal["readback", "before", "describe", "verify"]] = []
    compensation: Name | None = None
    """The tool that undoes this one."""
    rate: CallRate | None = None
    note: Address | None = None
    cause: Address | None = None
    """The model call or step that led to this call."""
    undoes: Id | None = None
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

    def request(self, actor: Actor) -> p.ToolCall:
        declared = (
            p.ApprovalGate(self.approval.quorum, self.approval.expires) if self.approval else None
        )
        call = p.ToolCall(
            address=self.address,
            name=self.name,
            arguments=self.values.read_object("arguments", self.arguments),
            timeout=self.timeout,
            retry=cf.Retry(**self.retry.model_dump()),
            secret=frozenset(self.secret),
            version="",
            settle=self.settle,
            idempotent_for=self.idempotent_for,
            key=self.key,
            key_lifetime=self.key_lifetime,
            gate=declared if self.approval and self.approval.needed else None,
            declared=declared,
            hooks=frozenset([*self.hooks, *(["compensate"] if self.compensation else [])]),
            note=self.note,
            cause=self.cause,
            rate=cf.Rate(self.rate.calls, self.rate.per) if self.rate else None,
            undoes=str(self.undoes) if self.undoes else None,
            site=self.site,
            origin=definitions.origin(actor, self.origin),
            keyed_tools=None if self.keyed_tools is None else frozenset(self.keyed_tools),
        )
        return replace(call, version=definitions.tool(actor, self._document()))

    def _document(self) -> dict[str, Any]:
        named = {"kind": "tool", "name": self.name, "secret": sorted(set(self.secret))}
        behaviour = {
            "timeout": self.timeout,
            "settle": self.settle,
            "attempts": self.retry.attempts,
            "idempotent_for": self.idempotent_for,
            "keyed": self.key is not None,
            "approval": self.approval and self.approval.model_dump(include={"quorum", "always"}),
            "rate": self.rate and self.rate.model_dump(),
            "hooks": sorted(set(self.hooks)),
            "compensation": self.compensation,
        }
        described = named | self.signature.model_dump() | {"behaviour": behaviour}
        text = json.dumps(described, default=float)
        if len(text) > LARGEST_DEFINITION:
            raise Invalid("invalid_schema", "A tool's schemas may take 256 KiB. Simplify them.")
        document: dict[str, Any] = json.loads(text)
        return document

    def heard(self) -> calls.HookEnded | None:
        if (hook := self.hook) is None:
            return None
        return calls.HookEnded(hook.ticket, lambda work: hook.report(self.values, self.key, work))


class Refused(Body):
    retryable: bool = False


class AttemptOutcome(Ended, FromHolder):
    intent: Id
    attempt: Count
    not_executed: Refused | None = None
    """With an `error`: it is certain that nothing happened. Any other error leaves doubt."""
    stopped: bool = True
    """With an `error`: false if work that the tool started may still be running, and could send."""

    def of_attempt(self) -> p.Outcome:
        outcome = self.outcome(self.values)
        if not self.stopped:
            if self.not_executed or not isinstance(outcome, p.Raised):
                message = "With stopped false, give an error and leave out not_executed."
                raise Invalid("invalid_field", message)
            return replace(outcome, stopped=False)
        if self.not_executed is None:
            return outcome
        if not isinstance(outcome, p.Raised):
            raise Invalid("invalid_field", "With not_executed, give the error that says why.")
        return p.NotSent(outcome, self.not_executed.retryable)


class Waiting(FromHolder):
    tickets: list[Ticket | None] = Field(min_length=1, max_length=10_000)


class Abandon(FromHolder):
    address: CallAddress


class ReadbackAnswer(Ended):
    ticket: Ticket
    answer: Literal["found", "absent", "inconclusive"]

    def reading(self, values: Values) -> p.ReadbackResult:
        if self.answer != "found":
            return p.ReadbackResult(self.answer, self.error.raised() if self.error else None)
        if self.error:
            raise Invalid("invalid_field", "What was found has a result, and no error.")
        return p.ReadbackResult("found", self.outcome(values))


class Readback(FromHolder):
    """Give an `answer`, or else name the `tools` whose due readbacks this process can run."""

    answer: ReadbackAnswer | None = None
    tools: list[str] = Field([], max_length=10_000)


class Undoing(FromHolder):
    undone: Id | None = None
    """The intent whose compensation has just ended."""
    failure: Text | None = None
    """Why it could not be undone."""


class Finish(FromHolder):
    result: Any = None
    not_done: list[Text] = Field([], max_length=1000)
    error: CallError | None = None
    compensate: bool = False
    """With an `error`: undo the task's effects before it fails."""
