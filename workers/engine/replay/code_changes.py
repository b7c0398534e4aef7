"""Tells whether an agent's code has changed, from the fingerprint that each claim records."""

from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.models import Event
from ledger.store import reading
from workers.engine.replay.recorded_calls import RecordedCall


def has_changed(task: UUID, record: RecordedCall | None, code: str | None) -> bool | None:
    """Whether `code` differs from the code that recorded the call, or else saved the state."""
    seq = record.began if record else _latest(task, f.TaskContinued)
    earlier = code_at(task, seq) if seq and code else None
    return earlier != code if earlier else None


def code_at(task: UUID, seq: int) -> str | None:
    """The fingerprint of the code that had claimed the task when that event was written."""
    if (claim := _latest(task, f.TaskClaimed, seq__lt=seq)) is None:
        return None
    try:
        facts = reading.event(task, claim).facts
    except Damaged:
        return None  # The task must still be blocked.
    return facts.code if isinstance(facts, f.TaskClaimed) else None


def _latest(task: UUID, kind: type[f.Facts], **filters: int) -> int | None:
    events = Event.objects.filter(chain=task, type=kind.TYPE, **filters)
    return events.order_by("-seq").values_list("seq", flat=True).first()
