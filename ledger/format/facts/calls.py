"""Events of calls that make no intent.

A call's first event has its `arguments`, and the one that answers it has its `result`.
"""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import CallKind, Facts, Form


class CallFacts(Facts):
    address: str
    name: str


class Answered(CallFacts):
    """The call returns the part `result`, or None if there is no such part."""


class StepCompleted(Answered, type="step.completed"):
    attempt: int
    form: Form
    took_ms: int


class ModelReplied(StepCompleted, type="model.replied"):
    input_tokens: int
    output_tokens: int
    cost_nanos: int | None
    uncounted: Literal["usage", "price"] | None = None
    """What was missing, if the call could not be counted against budgets."""


class StepFailed(CallFacts, type="step.failed"):
    attempt: int
    retry_at: datetime | None


class TimerStarted(CallFacts, type="timer.started"):
    until: datetime


class TimerFired(Answered, type="timer.fired"):
    pass


class ValueRecorded(Answered, type="value.recorded"):
    """The time, a random seed or a new id."""


class MemoryRead(Answered, type="memory.read"):
    """`key` is a keyed hash. `source` is the task that wrote this version, if one did."""

    key: str
    version: int
    source: UUID | None


class MemoryWritten(Answered, type="memory.written"):
    """`emptied` says that the value is None, which stays known after an erasure."""

    key: str
    version: int
    emptied: bool = False


class CallDeduplicated(Answered, type="call.deduplicated"):
    """The same call had already been made, so it was not sent, and got the first one's result.

    `why` is "key" if a business key says that they are one action. It is "unseen" if the first
    call was part of the same work, whose code had lost sight of it.
    """

    first_task: UUID
    first_intent: UUID
    form: Form
    why: Literal["key", "unseen"] = "key"


class CallRefused(CallFacts, type="call.refused"):
    kind: CallKind = "tool"
    code: Literal["key_conflict", "unstorable_value", "not_executed", "invalid_input"]
    first_task: UUID | None = None
    first_intent: UUID | None = None


class CallInherited(CallFacts, type="call.inherited"):
    """A fork's copy of what the call came to in its source, at event `source_seq`.

    `code` is that of the error, if it came to one. An `optional` call need not be made again.
    """

    kind: CallKind
    source_seq: int
    code: str | None
    typed: bool
    optional: bool


class CallReused(CallFacts, type="call.reused"):
    """It got the answer of the same call, which began at event `first_seq` of this task."""

    first_seq: int
    first_address: str


class MarkerFacts(Facts):
    """Something that happened at an address, but is not what a call there came to."""

    address: str


class NoteRecorded(MarkerFacts, type="note.recorded"):
    pass


class PatchChecked(MarkerFacts, type="patch.checked"):
    marker: str
    active: bool


class CallsLost(MarkerFacts, type="calls.lost"):
    """The code that made the calls at these addresses was cancelled, or never got their results."""

    calls: tuple[str, ...]


class ValueValidated(MarkerFacts, type="value.validated"):
    """What validation made of input or of an answer. The part `values` has it, by name."""


class HookFailed(MarkerFacts, type="hook.failed"):
    tool: str
    hook: Literal["before", "verify"]
    attempt: int
    retry_at: datetime | None
