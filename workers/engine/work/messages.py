"""Finds an equal message or signal that was sent by a task out of the caller's sight.

Its receiver belongs to other work, and would take a second one for a second order. As with an
effect, one that the caller or a task in its sight has been answered with is no longer a twin.
"""

from uuid import UUID

from counterfoil.protocol import Operation
from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.state import TaskState
from ledger.models import Event as EventRow
from ledger.store import reading
from ledger.store.database import lock
from ledger.store.draft import Outdated, TaskDraft
from workers.engine.work import relatives
from workers.engine.work.duplicates import digest
from workers.engine.work.relatives import ForkCache
from workers.engine.work.visibility import Visibility, suspects

Place = tuple[UUID, int]
"""A task and the number of one of its events."""

_TYPES = {"publish": f.MessagePublished.TYPE, "signal": f.SignalSent.TYPE}


class MessageIndex:
    """One task's index of what its work has sent. Each message is decrypted only once."""

    def __init__(self, known: ForkCache) -> None:
        self._fork_cache = known
        self._read: dict[Place, tuple[Event, bytes | None]] = {}

    def twin(self, draft: TaskDraft, operation: Operation) -> Event | None:
        """The event that first sent it. The draft commits only if that is still the answer."""
        caller = draft.base.task
        others = [task for task in suspects(caller) if task.id != caller.id]
        if not others:
            return None
        found = self._find(caller, operation)

        def is_still_so() -> None:
            lock(Visibility(self._fork_cache, caller, others).shared_lock())
            if self._find(caller, operation) != found:
                raise Outdated

        draft.in_transaction(is_still_so)
        return found

    def _find(self, caller: TaskState, operation: Operation) -> Event | None:
        tasks = suspects(caller)
        view = Visibility(self._fork_cache, caller, tasks)
        hidden = [task for task in tasks if view.is_hidden(task, None)]
        if not self._equal(hidden, operation):
            return None
        work = {task.id: task for task in relatives.work_of(caller)} | {caller.id: caller}
        # When this runs for the second time, the call's own event may have been written.
        equal = [
            event
            for event in self._equal(list(work.values()), operation)
            if event.header.task != caller.id or event.header.seq <= caller.seq
        ]
        seen = {
            _first(event)
            for event in equal
            if not view.is_hidden(work[_place(event)[0]], event.header.at)
        }
        for task in work.values():
            if relatives.is_fork(task) and not view.is_hidden(task, task.created_at):
                seen |= _held(task, equal).keys()
        unseen = (e for e in equal if _first(e) == _place(e) and _place(e) not in seen)
        return next((event for event in unseen if _went_outside(event, work)), None)

    def _equal(self, tasks: list[TaskState], operation: Operation) -> list[Event]:
        rows = EventRow.objects.filter(
            chain__in=[task.id for task in tasks], type=_TYPES[operation.name]
        )
        places = list(rows.order_by("at", "seq").values_list("chain", "seq"))
        for task, seq in set(places) - self._read.keys():
            event = reading.event(task, seq)
            part = event.facts.parts["arguments"]
            arguments = reading.values([(task, part)], secrets=True).get(part)
            self._read[task, seq] = event, digest(arguments) if arguments else None
        wanted = digest(operation.arguments)
        return [event for event, sent in map(self._read.__getitem__, places) if sent == wanted]


def _place(event: Event) -> Place:
    assert event.header.task
    return event.header.task, event.header.seq


def _first(event: Event) -> Place:
    """Where the message was really sent."""
    facts = event.facts
    assert isinstance(facts, f.Sent)
    return (facts.first_task, facts.first_seq) if facts.first_task else _place(event)


def _went_outside(event: Event, work: dict[UUID, TaskState]) -> bool:
    """A parent may be waiting to hear from the child that replaces a failed one."""
    facts = event.facts
    return not isinstance(facts, f.SignalSent) or (facts.delivered and facts.to not in work)


def _held(task: TaskState, equal: list[Event]) -> dict[Place, int]:
    """Which of these a task sent, was answered with or inherited, and at which of its events."""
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
