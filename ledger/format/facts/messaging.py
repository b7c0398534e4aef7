"""Events by which a task reaches other tasks and people, and is reached."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Ending, Facts
from ledger.format.facts.calls import Answered, CallFacts

INTERRUPT = "!interrupt"
"""The signal that carries an operator's message. No other signal can have this name."""


class SignalReceived(Facts, type="signal.received"):
    """`receipt` is a keyed hash of the sender's idempotency key."""

    id: UUID
    signal: str
    receipt: UUID | None = None


class SignalAwaited(CallFacts, type="signal.awaited"):
    signal: str
    until: datetime | None


class SignalsTaken(Answered, type="signals.taken"):
    signal: str
    ids: tuple[UUID, ...]


class Sent(Answered):
    """With `first_task` it was not sent again: that task of the same work had, at `first_seq`."""

    first_task: UUID | None = None
    first_seq: int = 0


class SignalSent(Sent, type="signal.sent"):
    to: UUID
    signal: str
    delivered: bool


class ChildStarted(Answered, type="child.started"):
    child: UUID
    agent: str


class ChildEnded(Facts, type="child.ended"):
    child: UUID
    status: Ending


class ChildRetried(Facts, type="child.retried"):
    child: UUID


class ChildrenAwaited(CallFacts, type="children.awaited"):
    count: int


class ChildrenJoined(Answered, type="children.joined"):
    count: int


class MessagePublished(Sent, type="message.published"):
    topic: str
    tasks: tuple[UUID, ...]


class QuestionAsked(CallFacts, type="question.asked"):
    """Each of `to` is `group:` and a name, or `user:` and an id."""

    question: UUID
    to: tuple[str, ...]
    expires_at: datetime | None
    escalate_at: datetime | None
    escalate_to: tuple[str, ...]


class QuestionEscalated(Facts, type="question.escalated"):
    question: UUID


class QuestionAnswered(Answered, type="question.answered"):
    question: UUID


class QuestionClosed(CallFacts, type="question.closed"):
    question: UUID
    why: Literal["expired", "withdrawn"]
