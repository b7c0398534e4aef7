"""What a task's history holds about one call, and how a new call is compared with that."""

from dataclasses import dataclass
from uuid import UUID

from counterfoil import codec
from counterfoil.protocol import Operation, Request, StepCall
from ledger.format import facts as f


@dataclass(frozen=True)
class CallSignature:
    """A call as replay compares it, and as a person is shown it when two differ."""

    kind: f.CallKind
    name: str
    arguments: bytes

    @classmethod
    def of(cls, request: Request) -> "CallSignature":
        kind: f.CallKind = "step" if isinstance(request, StepCall) else "tool"
        kind = "operation" if isinstance(request, Operation) else kind
        return cls(kind, request.name, request.arguments)

    def matches(self, other: "CallSignature") -> bool:
        if (self.kind, self.name) != (other.kind, other.name):
            return False
        return codec.is_same_call(self.arguments, other.arguments)

    def canonical(self) -> "CallSignature":
        """Two calls that match have equal canonical forms."""
        return CallSignature(self.kind, self.name, codec.canonical(self.arguments))

    def __str__(self) -> str:
        return f"cf.{self.name}" if self.kind == "operation" else f"{self.kind} {self.name}"


@dataclass(slots=True, eq=False)
class RecordedCall:
    address: str
    kind: f.CallKind
    name: str
    arguments: str
    began: int
    facts: f.CallFacts | f.IntentCreated
    """Those of the latest event about the call, or of the one that made its intent."""
    order: int
    """The event that gave it its answer, once it has one."""
    retries: int
    """How often the task had been retried when the call was made."""
    returned: bool = False
    """An approver sent it back for changes."""
    lost_at: int | None = None
    """The event that says that the code lost sight of it."""

    @property
    def effect(self) -> UUID | None:
        """The intent that it made, or whose result it was given."""
        if isinstance(self.facts, f.CallDeduplicated):
            return self.facts.first_intent
        return self.facts.intent if isinstance(self.facts, f.IntentCreated) else None

    @property
    def is_timeout(self) -> bool:
        return is_timeout(self.address)

    @property
    def starts_tasks(self) -> bool:
        """Whether it set other tasks going, and so may have had effects through them."""
        refused = isinstance(self.facts, f.CallRefused) or getattr(self.facts, "code", None)
        return (
            self.name in ("spawn", "publish", "signal") and self.kind == "operation" and not refused
        )


def is_timeout(address: str) -> bool:
    """Whether it is that of an asyncio timeout, such as `0/0/3+timeout.1`."""
    return address.partition("+")[2].startswith(("timeout.", "library-timeout."))
