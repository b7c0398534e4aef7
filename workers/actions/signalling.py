"""Signals from people and other systems."""

from collections.abc import Mapping
from uuid import UUID

from django.db.models import Q

from counterfoil import DefinitionError, codec
from counterfoil.hosting import checked_name
from ledger import schemas
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.models import Signal, Task
from ledger.store import cases, reading, row_checks, writer
from ledger.store.database import brief_transaction
from ledger.store.draft import TaskDraft
from workers.actions.starting import derived_id, start
from workers.engine.operations import signals


class _Sending:
    def __init__(self, actor: Actor, name: str, value: object, idempotency_key: str | None) -> None:
        self.actor, self.name, self.value = actor, name, schemas.encode(value, "invalid_signal")
        self.receipt = derived_id("signal", actor, idempotency_key)

    def earlier(self) -> UUID | None:
        """The task that this same request has already reached."""
        first = Signal.objects.filter(receipt=self.receipt).first() if self.receipt else None
        if first is None:
            return None
        stored = reading.values([(first.task, first.value)], secrets=True)
        sent = stored.get(first.value, self.value)
        if first.name != self.name or codec.canonical(sent) != codec.canonical(self.value):
            raise _reused(first.task)
        return first.task

    def add(self, draft: TaskDraft) -> None:
        if (earlier := self.earlier()) is None:
            signals.receive(draft, self.name, self.value, self.receipt)
        elif earlier != draft.state.task.id:
            raise _reused(earlier)

    def to(self, task: UUID) -> None:
        writer.append(writer.FromTables(task), self.actor.id, self.add)


def _reused(task: UUID) -> Conflict:
    message = f"That Idempotency-Key already sent another signal, to task {task}. Use a new key."
    return Conflict("idempotency_key_reused", message)


def _name(name: str) -> str:
    try:
        return checked_name(name, "a signal")
    except DefinitionError as error:
        raise Invalid("invalid_signal", str(error)[-300:]) from None


def signal(
    actor: Actor, task: UUID, name: str, value: object = None, idempotency_key: str | None = None
) -> None:
    actor.require(May.SIGNAL, actor.get(Task, task).agent)
    _Sending(actor, _name(name), value, idempotency_key).to(task)


def interrupt(actor: Actor, task: UUID, message: str, idempotency_key: str | None = None) -> None:
    """Leave a message that the agent gets from its next `cf.interrupts()`."""
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    if not message.strip():
        raise Invalid("message_required", "Write what the agent should be told.")
    _Sending(actor, f.INTERRUPT, message.strip(), idempotency_key).to(task)


def deliver(
    actor: Actor,
    agent: str,
    key: str,
    name: str,
    value: object = None,
    idempotency_key: str | None = None,
    *,
    input: object = None,
    on_behalf_of: str | None = None,
    case: Mapping[str, object] | None = None,
    traceparent: str | None = None,
) -> tuple[UUID, bool]:
    """Signal the agent's live task with this key, or start one that has the signal waiting.

    Returns the task, and whether this started it. The keyword arguments are only for a start.
    """
    actor.require(May.SIGNAL, agent)
    sending = _Sending(actor, _name(name), value, idempotency_key)
    if not key.strip():
        raise Invalid("invalid_case", "Give the key that the task is known by.")
    with brief_transaction():
        cases.hold_key(key)
        if earlier := sending.earlier():
            # An erased task has lost its key, and the request must still do nothing new.
            same = Q(id__in=cases.tagged("key", key)) | Q(erased_at__isnull=False)
            if not Task.objects.filter(same, id=earlier, agent=agent):
                raise _reused(earlier)
            return earlier, False
        # The row lock keeps the task from ending between this read and the signal.
        for task in cases.live(agent, key).select_for_update(no_key=True):
            row_checks.require_indexed(task.id)
            sending.to(task.id)
            return task.id, False
        described = {**(case or {}), "key": key}
        given = {} if input is None else input
        return start(
            actor,
            agent,
            given,
            on_behalf_of=on_behalf_of,
            case=described,
            traceparent=traceparent,
            then=sending.add,
        )
