"""A tool's result that waits a few milliseconds, to share the commit that follows it.

The agent's code gets the result at once. If it then calls another tool or ends, one commit records
both. Before anything else is recorded or run, the result is committed alone. `TaskLease` does
those two things. If the code is slow or dies, the supervisor records its copy from the
`OutcomeBox`. docs/decisions/shared-commits.md gives the reasons.
"""

import time
from dataclasses import dataclass
from uuid import UUID

from counterfoil.protocol import Return, Returned
from counterfoil.supervision import outcome_boxes
from ledger.format import packing
from ledger.store import writer
from ledger.store.database import brief_transaction
from ledger.store.draft import TaskDraft
from ledger.store.queries.leases import is_locked_by_another
from workers.engine.intents import outcomes
from workers.engine.replay.history import History

LONGEST_CALL = 1.0
"""A slower call has its result committed at once, which is how a worker learns of a kill."""

_slow_agents: set[str] = set()
"""Agents whose code took too long after its latest tool call. Holding would only add work."""


@dataclass(frozen=True, slots=True)
class HeldOutcome:
    """The result of an intent's first attempt."""

    task: UUID
    intent: UUID
    value: bytes

    def record(self, draft: TaskDraft) -> None:
        """The child and its supervisor may both do this, and the second adds nothing."""
        if draft.state.intents[self.intent].attempts[0].witness != "tool":
            outcomes.record(draft, self.intent, 1, Returned(self.value))

    def to_bytes(self) -> bytes:
        return self.task.bytes + self.intent.bytes + self.value

    @classmethod
    def from_bytes(cls, data: bytes) -> "HeldOutcome":
        return cls(UUID(bytes=data[:16]), UUID(bytes=data[16:32]), data[32:])

    def commit_for(self, worker: str, *, wait: bool) -> bool:
        """What the supervisor does with its copy. Without `wait`, False if the task is locked."""
        with brief_transaction():
            if not wait and is_locked_by_another(self.task):
                return False
            writer.append(writer.FromTables(self.task, self.intent), worker, self.record)
        return True


def early_answer(history: History, held: HeldOutcome) -> Return | None:
    """The answer that a replay will give once this is recorded, or None unless that is certain."""
    state = history.current()
    intent = state.intents[held.intent]
    is_plain = (
        intent.status == "in_flight"
        and len(intent.attempts) == 1
        and intent.verification is None
        and intent.arguments == intent.requested
    )
    # A replay delivers answers in the ledger's order. If a person could answer another call, that
    # answer might be committed first, although the code saw it second.
    is_alone = (
        history.open_intents == {intent.id}
        and not history.replay.is_behind()
        and not any(question.status == "pending" for question in state.questions.values())
    )
    # The supervisor does not know the task's secrets, so it could not hide one in the result. And
    # a secret in the result must be known before the code can log it.
    has_secrets = history.secrets.texts or packing.typed_secrets(held.value)
    if is_plain and is_alone and not has_secrets and state.task.agent not in _slow_agents:
        return Return(held.value, order=state.task.seq + 1)
    return None


def note_pace(agent: str, returned_at: float) -> None:
    """Call when the agent's code has reached its next call or its end, after a tool returned."""
    if time.monotonic() - returned_at > outcome_boxes.HOLD:
        _slow_agents.add(agent)
    else:
        _slow_agents.discard(agent)
