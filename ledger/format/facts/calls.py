"""Events of calls that create no intent: steps, model calls, timers, memory and the like.

A call's first event has the part `arguments`. The event that answers it has the part `result`.
"""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import CallKind, Facts, Form


class CallFacts(Facts, traits={"after_end"}):
    address: str
    name: str


class Answered(CallFacts, traits={"progress"}):
    """The call returns the part `result`, or None if there is no such part."""


class StepCompleted(Answered, type="step.completed", category="steps", traits={"routine"}):
    """A step returned."""

    attempt: int
    form: Form
    took_ms: int


class ModelReplied(StepCompleted, type="model.replied", category="models"):
    """A model call returned. `cost_nanos` is in billionths of a unit of money.

    `uncounted` says what was missing, if the call could not be counted against budgets.
    `model_name` is the name that the reply gave.
    """

    input_tokens: int
    output_tokens: int
    cost_nanos: int | None
    uncounted: Literal["usage", "price"] | None = None
    model_name: str | None = None


class StepFailed(CallFacts, type="step.failed", category="steps", traits={"setback", "problem"}):
    """An attempt at a step or a `model` call failed. `retry_at` is null if it was the last."""

    attempt: int
    retry_at: datetime | None
    took_ms: int = 0
    model: bool = False


class TimerStarted(CallFacts, type="timer.started"):
    """A sleep or a timeout began."""

    until: datetime


class ServerAwaited(CallFacts, type="server.awaited", traits={"setback", "problem"}):
    """An MCP server that the agent needs could not be reached. The arguments say which, and why."""

    retry_at: datetime


class TimerFired(Answered, type="timer.fired"):
    """A sleep or a timeout ended."""


class ValueRecorded(Answered, type="value.recorded"):
    """The task read the time, a random seed or a new id. Replay returns the same value."""


class MemoryRead(Answered, type="memory.read", category="messages", traits={"mentions", "copies"}):
    """The task read the shared memory. `key` is a keyed hash, and `source` is the writer."""

    key: str
    version: int
    source: UUID | None


class MemoryWritten(Answered, type="memory.written", category="messages", traits={"copies"}):
    """The task wrote to the shared memory. `emptied` is true if the value is None.

    That is a fact, so that it survives an erasure.
    """

    key: str
    version: int
    emptied: bool = False


class CallDeduplicated(
    Answered, type="call.deduplicated", category="tools", traits={"mentions", "copies"}
):
    """The call was not sent, because it had already been made. It got the first call's result.

    `why` is "key" if the two have one business key. It is "unseen" if the first call was made by
    the same or a related task, but the agent's code never received its result, or has lost it.
    """

    first_task: UUID
    first_intent: UUID
    form: Form
    why: Literal["key", "unseen"] = "key"


class CallRefused(
    CallFacts, type="call.refused", category="tools", traits={"problem", "mentions", "copies"}
):
    """The call was not made, and the agent got the error `code`.

    After a key conflict, `first_task` and `first_intent` name the call that has the key.
    """

    kind: CallKind = "tool"
    code: Literal["key_conflict", "unstorable_value", "not_executed", "invalid_input"]
    first_task: UUID | None = None
    first_intent: UUID | None = None


class CallInherited(CallFacts, type="call.inherited", category="steps", traits={"copies"}):
    """A fork's copy of the outcome that a call had in the source task, at event `source_seq`.

    `code` is the error's code, if the call failed. The fork may skip an `optional` call.
    """

    kind: CallKind
    source_seq: int
    code: str | None
    typed: bool
    optional: bool


class CallReused(CallFacts, type="call.reused", category="tools", traits={"copies"}):
    """The call got the answer of an identical call, which began at this task's `first_seq`."""

    first_seq: int
    first_address: str


class MarkerFacts(Facts, traits={"after_end"}):
    """Something that is recorded at an address, but is not the outcome of a call."""

    address: str


class NoteRecorded(MarkerFacts, type="note.recorded", category="notes", traits={"budgeted"}):
    """The agent left a note."""


class PatchChecked(MarkerFacts, type="patch.checked"):
    """The agent checked a patch marker. `active` is true if it takes the new branch."""

    marker: str
    active: bool


class CallsLost(MarkerFacts, type="calls.lost"):
    """The code that made the calls at these addresses was cancelled, or never got their results."""

    calls: tuple[str, ...]


class ValueValidated(MarkerFacts, type="value.validated"):
    """The result of validating an input or an answer. The part `values` holds it, by name."""


class PromptChanged(MarkerFacts, type="prompt.changed", category="models"):
    """The code gave a recorded model call another prompt. The part `diff` says what changed."""

    name: str
    from_outside: bool = False
    """The new text is not written in the agent's code, so it may be other data."""


class ConversationRecorded(MarkerFacts, type="conversation.recorded"):
    """What a guard read from a framework's store of conversations, or that it wrote there."""


class ConversationJoined(Facts, type="conversation.joined"):
    """The task has this place in a conversation's queue. `conversation` is a keyed hash.

    If it is `behind` another task, a second event follows when its turn comes.
    """

    address: str
    conversation: str
    place: int
    behind: UUID | None


class ConversationLeft(Facts, type="conversation.left"):
    """The task's turn in a conversation ended."""

    address: str
    conversation: str


class HookFailed(MarkerFacts, type="hook.failed", category="tools", traits={"setback", "problem"}):
    """A hook of the tool failed."""

    tool: str
    hook: Literal["before", "verify"]
    attempt: int
    retry_at: datetime | None
