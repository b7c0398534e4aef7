"""Finds an equal message or signal that a task hidden from the caller has already sent.

The receiver belongs to other work, and would take a second message for a second order. As with an
effect, a message stops being a duplicate once the caller or a task it can see has its result.
"""

from uuid import UUID

from counterfoil.protocol import Operation
from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.state import TaskState
from ledger.models import Event as EventRow
from ledger.store import reading
from ledger.store.draft import TaskDraft
from workers.engine.work import relatives, visibility
from workers.engine.work.checking import RelativesCheck
from workers.engine.work.duplicates import digest
from workers.engine.work.relatives import ForkCache

EventId = tuple[UUID, int]

_TYPES = {"publish": f.MessagePublished.TYPE, "signal": f.SignalSent.TYPE}


class MessageIndex:
    """One task's index of what its work has sent. It decrypts each message only once."""

    def __init__(self, fork_cache: ForkCache) -> None:
        self._fork_cache, self._check = fork_cache, RelativesCheck()
        self._read: dict[EventId, tuple[Event, bytes | None]] = {}

    def duplicate(self, draft: TaskDraft, operation: Operation) -> Event | None:
        """The event that first sent it. The draft commits only if that is still the answer."""
        return visibility.search(
            draft,
            draft.base.task,
            self._fork_cache,
            self._check,
            lambda view: self._find(view, operation),
        )

    def _find(self, view: visibility.Visibility, operation: Operation) -> Event | None:
        caller = view.caller
        if not self._equal(view.hidden(), operation):
            return None
        work = {task.id: task for task in relatives.work_of(caller)} | {caller.id: caller}
        # The second search runs inside the commit, so it must ignore this call's own event.
        equal = [
            event
            for event in self._equal(list(work), operation)
            if event.header.task != caller.id or event.header.seq <= caller.seq
        ]
        seen = {
            _first(event)
            for event in equal
            if not view.is_hidden(work[_id(event)[0]], event.header.at)
        }
        for task in work.values():
            if relatives.is_fork(task) and not view.is_hidden(task, task.created_at):
                seen |= _held(task, equal).keys()
        unseen = (e for e in equal if _first(e) == _id(e) and _id(e) not in seen)
        return next((event for event in unseen if _went_outside(event, work)), None)

    def _equal(self, tasks: list[UUID], operation: Operation) -> list[Event]:
        rows = EventRow.objects.filter(chain__in=tasks, type=_TYPES[operation.name])
        places = list(rows.order_by("at", "seq").values_list("chain", "seq"))
        for task, seq in set(places) - self._read.keys():
            event = reading.event(task, seq)
            part = event.facts.parts["arguments"]
            arguments = reading.values([(task, part)], secrets=True).get(part)
            self._read[task, seq] = event, digest(arguments) if arguments else None
        wanted = digest(operation.arguments)
        return [event for event, sent in map(self._read.__getitem__, places) if sent == wanted]


def _id(event: Event) -> EventId:
    assert event.header.task
    return event.header.task, event.header.seq


def _first(event: Event) -> EventId:
    """The event that really sent the message, which for a duplicate is an earlier one."""
    facts = event.facts
    assert isinstance(facts, f.Sent)
    return (facts.first_task, facts.first_seq) if facts.first_task else _id(event)


def _went_outside(event: Event, work: dict[UUID, TaskState]) -> bool:
    """A signal within the work is sent again, as a parent may await one from a new child."""
    facts = event.facts
    return not isinstance(facts, f.SignalSent) or (facts.delivered and facts.to not in work)


def _held(task: TaskState, equal: list[Event]) -> dict[EventId, int]:
    """The messages that a task sent, had the result of or inherited, each with its event's seq."""
    held = {_first(event): event.header.seq for event in equal if event.header.task == task.id}
    if task.origin and task.origin.seq and relatives.is_fork(task):
        inherited_at = {
            event.facts.source_seq: event.header.seq
            for event in reading.events_of(task.id, [f.CallInherited.TYPE])
            if isinstance(event.facts, f.CallInherited)
        }
        for message, seq in _held(relatives.state_of(task.origin.task), equal).items():
            if seq < task.origin.seq:
                # What came before a continuation is inherited at once, with the saved state.
                held[message] = inherited_at.get(seq, 1)
    return held
