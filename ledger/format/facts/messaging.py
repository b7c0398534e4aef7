"""Events of communication between tasks, and between a task and people."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Ending, Facts
from ledger.format.facts.calls import Answered, CallFacts

INTERRUPT = "!interrupt"
"""The signal that carries an operator's message. No other signal can have this name."""


class SignalReceived(Facts, type="signal.received", category="messages", traits={"copies"}):
    """`receipt` is a keyed hash of the sender's idempotency key."""

    id: UUID
    signal: str
    receipt: UUID | None = None


class SignalAwaited(CallFacts, type="signal.awaited", category="messages"):
    signal: str
    until: datetime | None


class SignalsTaken(Answered, type="signals.taken", category="messages", traits={"copies"}):
    signal: str
    ids: tuple[UUID, ...]


class Sent(Answered, category="messages", traits={"copies"}):
    """If `first_task` is set, nothing was sent: that related task had sent it, at `first_seq`."""

    first_task: UUID | None = None
    first_seq: int = 0


class SignalSent(Sent, type="signal.sent", traits={"mentions"}):
    to: UUID
    signal: str
    delivered: bool


class ChildStarted(Answered, type="child.started", category="messages", traits={"copies"}):
    child: UUID
    agent: str


class ChildEnded(Facts, type="child.ended", category="messages", traits={"after_end"}):
    child: UUID
    status: Ending


class ChildRetried(Facts, type="child.retried", category="messages", traits={"after_end"}):
    child: UUID


class ChildrenAwaited(CallFacts, type="children.awaited", category="messages"):
    count: int


class ChildrenJoined(Answered, type="children.joined", category="messages", traits={"copies"}):
    count: int


class MessagePublished(Sent, type="message.published"):
    topic: str
    tasks: tuple[UUID, ...]


class QuestionAsked(CallFacts, type="question.asked", category="messages"):
    """Each of `to` is `group:` and a name, or `user:` and an id."""

    question: UUID
    to: tuple[str, ...]
    expires_at: datetime | None
    escalate_at: datetime | None
    escalate_to: tuple[str, ...]


class QuestionEscalated(
    Facts, type="question.escalated", category="messages", traits={"after_end"}
):
    question: UUID


class QuestionAnswered(Answered, type="question.answered", category="messages"):
    question: UUID


class QuestionClosed(CallFacts, type="question.closed", category="messages"):
    question: UUID
    why: Literal["expired", "withdrawn"]
