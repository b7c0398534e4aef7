"""Events of calls that make no intent."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.pure.facts.base import (
    Facts,
    Form,
)


class CallFacts(Facts):
    address: str
    name: str


class StepCompleted(CallFacts, type="step.completed"):
    attempt: int
    form: Form
    took_ms: int


class StepFailed(CallFacts, type="step.failed"):
    attempt: int
    retry_at: datetime | None


class TimerStarted(CallFacts, type="timer.started"):
    until: datetime


class CallDeduplicated(CallFacts, type="call.deduplicated"):
    """The business key was already used with these arguments, so its result was returned."""

    first_task: UUID
    first_intent: UUID
    form: Form


class CallRefused(CallFacts, type="call.refused"):
    code: Literal["key_conflict", "unstorable_value", "not_executed"]
    first_task: UUID | None = None
    first_intent: UUID | None = None


class Aside(Facts):
    """Something that happened at an address, but is not what the call there came to."""

    address: str


class NoteRecorded(Aside, type="note.recorded"):
    pass


class HookFailed(Aside, type="hook.failed"):
    tool: str
    hook: Literal["before", "verify"]
    attempt: int
    retry_at: datetime | None
