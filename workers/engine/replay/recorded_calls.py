"""What a task's history holds about one call, and how a new call is compared with that."""

from dataclasses import dataclass
from uuid import UUID

from counterfoil import codec
from counterfoil.protocol import Operation, Request, StepCall
from ledger.format import facts as f


def _kind_of(request: Request) -> f.CallKind:
    if isinstance(request, StepCall):
        return "step"
    return "operation" if isinstance(request, Operation) else "tool"


@dataclass(frozen=True)
class CallSignature:
    """The kind, name and arguments of a call, which are what replay compares."""

    kind: f.CallKind
    name: str
    arguments: bytes

    @classmethod
    def of(cls, request: Request) -> "CallSignature":
        return cls(_kind_of(request), request.name, request.arguments)

    def canonical(self) -> "CallSignature":
        """Two calls that match have equal canonical forms."""
        return CallSignature(self.kind, self.name, codec.canonical(self.arguments))

    def __str__(self) -> str:
        return f"cf.{self.name}" if self.kind == "operation" else f"{self.kind} {self.name}"


@dataclass(slots=True, eq=False)
class RecordedCall:
    """`arguments` is a commitment, and `began` is the seq of the call's first event."""

    address: str
    kind: f.CallKind
    name: str
    arguments: str
    began: int
    facts: f.CallFacts | f.IntentCreated
    """The facts of the call's latest event, or for a tool call, of `intent.created`."""
    order: int
    """The seq of the event that answered the call, once it has an answer."""
    retries: int
    """How often the task had been retried when the call was made."""
    returned: bool = False
    """Whether an approver sent the call back for changes."""
    lost_at: int | None = None
    """The seq of the event that marked the call as unseen."""
    epoch: int = 0
    """The lease under which the call was made."""

    def matches(self, request: Request, arguments: bytes) -> bool:
        """Whether the request is this call. `arguments` is the content of its part."""
        is_same_kind = self.name == request.name and self.kind == _kind_of(request)
        return is_same_kind and codec.is_same_call(arguments, request.arguments)

    @property
    def may_be_model_call(self) -> bool:
        """A failed or an inherited step does not say whether it called a model."""
        return self.kind == "step" and type(self.facts) is not f.StepCompleted

    @property
    def effect(self) -> UUID | None:
        """The intent that the call made, or whose result it was given."""
        if isinstance(self.facts, f.CallDeduplicated):
            return self.facts.first_intent
        return self.facts.intent if isinstance(self.facts, f.IntentCreated) else None

    @property
    def is_timeout(self) -> bool:
        return is_timeout(self.address)

    @property
    def starts_tasks(self) -> bool:
        """Whether the call started or signalled other tasks, and so may have had effects."""
        refused = isinstance(self.facts, f.CallRefused) or getattr(self.facts, "code", None)
        sends = self.kind == "operation" and self.name in ("spawn", "publish", "signal")
        return sends and not refused


def split_address(address: str) -> tuple[str, int]:
    """The branch and the call's number in it. A side address has that of the call before it."""
    branch, _, number = address.partition("+")[0].rpartition("/")
    return branch, int(number)


def is_timeout(address: str) -> bool:
    """Whether the address is that of an asyncio timeout, such as `0/0/3+timeout.1`."""
    return address.partition("+")[2].startswith(("timeout.", "library-timeout."))
