"""Events of communication between tasks, and between a task and people."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Ending, Facts
from ledger.format.facts.calls import Answered, CallFacts

INTERRUPT = "!interrupt"
"""The signal that carries an operator's message. No other signal can have this name."""


class SignalReceived(Facts, type="signal.received", category="messages", traits={"copies"}):
    """A signal arrived. `receipt` is a keyed hash of the sender's idempotency key."""

    id: UUID
    signal: str
    receipt: UUID | None = None


class SignalAwaited(CallFacts, type="signal.awaited", category="messages"):
    """The task began to wait for a signal."""

    signal: str
    until: datetime | None


class SignalsTaken(Answered, type="signals.taken", category="messages", traits={"copies"}):
    """The task read these signals. With no `ids`, there was none to read."""

    signal: str
    ids: tuple[UUID, ...]


class Sent(Answered, category="messages", traits={"copies"}):
    first_task: UUID | None = None
    first_seq: int = 0


class SignalSent(Sent, type="signal.sent", traits={"mentions"}):
    """The task signalled the task `to`. `delivered` is false if that had ended.

    If `first_task` is set, nothing was sent: that related task had sent it, at `first_seq`.
    """

    to: UUID
    signal: str
    delivered: bool


class ChildStarted(Answered, type="child.started", category="messages", traits={"copies"}):
    """The task started a child."""

    child: UUID
    agent: str


class ChildEnded(Facts, type="child.ended", category="messages", traits={"after_end"}):
    """A child ended."""

    child: UUID
    status: Ending


class ChildRetried(Facts, type="child.retried", category="messages", traits={"after_end"}):
    """A failed child was retried."""

    child: UUID


class ChildrenAwaited(CallFacts, type="children.awaited", category="messages"):
    """The task began to wait for children."""

    count: int


class ChildrenJoined(Answered, type="children.joined", category="messages", traits={"copies"}):
    """The task got its children's outcomes."""

    count: int


class MessagePublished(Sent, type="message.published"):
    """A message started these `tasks`. `first_task` is as in `signal.sent`."""

    topic: str
    tasks: tuple[UUID, ...]


class QuestionAsked(CallFacts, type="question.asked", category="messages"):
    """The agent asked people. Each of `to` is `group:` and a name, or `user:` and an id."""

    question: UUID
    to: tuple[str, ...]
    expires_at: datetime | None
    escalate_at: datetime | None
    escalate_to: tuple[str, ...]


class QuestionEscalated(
    Facts, type="question.escalated", category="messages", traits={"after_end"}
):
    """More people may now answer."""

    question: UUID


class QuestionAnswered(Answered, type="question.answered", category="messages"):
    """The actor answered."""

    question: UUID


class QuestionClosed(CallFacts, type="question.closed", category="messages"):
    """The question ended with no answer."""

    question: UUID
    why: Literal["expired", "withdrawn"]
