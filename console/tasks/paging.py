"""One page of a task's timeline, in which the events of each tool call are grouped."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args
from uuid import UUID

from console.http.pages import values
from console.timeline import history
from console.timeline.history import EventLine
from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.models import Intent, Task
from ledger.viewing import kinds, timeline

PAGE = 40
_WORKER_CHANGES = f.TaskClaimed | f.TaskSuspended | f.TaskReleased | f.LeaseLost
# These come long after their call, so they are not grouped with it.
_AFTERWARDS = f.CompensationStarted | f.CompensationEnded | f.IntentAcknowledged | f.KeyReleased
_DECISIONS = f.VoteCast | f.EditProposed | f.IntentResolved | f.ReadbackRequested
_ROUTINE = f.IntentCreated | f.AttemptStarted | f.IntentSucceeded


@dataclass
class CallGroup:
    """A run of one call's events, and the workers that came and went between them."""

    call: Intent
    lines: list[EventLine] = field(default_factory=list)
    began: str | None = None  # A link to its first event, if that is in another group.
    is_continued: bool = False  # Whether a later group on this page has more of its events.

    is_group = True

    @property
    def is_routine(self) -> bool:
        plain = all(isinstance(line.facts, _ROUTINE) for line in self.lines)
        whole = not any(line.has_damaged_part for line in self.lines)
        return plain and whole and self.call.status == "succeeded" and not self.call.flagged

    @property
    def status(self) -> str:
        sent_back = any(isinstance(line.facts, f.ApprovalReturned) for line in self.lines)
        return "returned" if sent_back else self.call.status

    @property
    def tone(self) -> str:
        tones = {"succeeded": "good", "failed": "bad", "rejected": "bad", "in_flight": "busy"}
        tones |= {"withdrawn": "plain", "ready": "plain"}
        if self.is_continued:
            return "plain"
        return "bad" if self.call.flagged else tones.get(self.status, "warn")

    @property
    def arguments(self) -> values.Value | None:
        """The arguments that are sent. After an edit, these are not the ones first asked for."""
        parts = (value for line in self.lines for value in line.parts.values())
        return next(
            (value for value in parts if value.part.commitment == self.call.arguments), None
        )


@dataclass(frozen=True)
class TimelinePage:
    task: UUID
    kind: kinds.Kind | None
    items: Sequence[EventLine | CallGroup]
    seqs: list[int]
    has_earlier: bool
    has_later: bool

    KINDS = get_args(kinds.Kind)

    @property
    def first(self) -> int | None:
        return self.seqs[0] if self.seqs else None

    @property
    def last(self) -> int | None:
        return self.seqs[-1] if self.seqs else None

    def link(self, seq: int) -> str:
        return history.link(self.task, seq, self.seqs)


def read(
    actor: Actor,
    task: Task,
    kind: kinds.Kind | None = None,
    after: int | None = None,
    before: int | None = None,
) -> TimelinePage:
    end = before or task.seq + 1
    if kind is None:
        start = max(end - 1 - PAGE, 0) if after is None else after
        count = end - 1 - start if after is None else PAGE
        entries = timeline.read(actor, task, start, count, history.LARGEST)
        earlier, later = start > 0, entries[-1].seq < task.seq
    elif after is None:
        seqs = kinds.before(task.id, kind, end, PAGE + 1)
        entries = timeline.pick(actor, task, seqs[-PAGE:], history.LARGEST)
        earlier, later = len(seqs) > PAGE, before is not None
    else:
        seqs = kinds.after(task.id, kind, after, PAGE + 1)
        entries = timeline.pick(actor, task, seqs[:PAGE], history.LARGEST)
        earlier, later = after > 0, len(seqs) > PAGE
    lines = history.lines(actor, task, entries)
    items: Sequence[EventLine | CallGroup] = (
        _group(task, lines) if kind in (None, "tools") else lines
    )
    return TimelinePage(task.id, kind, items, [line.seq for line in lines], earlier, later)


def _group(task: Task, lines: Sequence[EventLine]) -> list[EventLine | CallGroup]:
    """Gather each call's events, without moving one past an event that belongs to no call.

    Only calls that ran side by side are shown out of order, and never what a person did to one.
    """
    calls = {line.seq: line.call for line in lines if not isinstance(line.facts, _AFTERWARDS)}
    ends = {call.id: seq for seq, call in calls.items() if call}
    shown = [line.seq for line in lines]
    items: list[EventLine | CallGroup] = []
    groups: dict[UUID, CallGroup] = {}  # Those that may still take a line.
    latest: dict[UUID, CallGroup] = {}
    for line in lines:
        still_open = [group for id, group in groups.items() if ends[id] > line.seq]
        if call := calls.get(line.seq):
            if isinstance(line.facts, _DECISIONS):
                groups = {id: g for id, g in groups.items() if id == call.id and g is items[-1]}
            if call.id not in groups:
                if call.id in latest:
                    latest[call.id].is_continued = True
                began = history.link(task.id, call.seq, shown) if call.seq < line.seq else None
                groups[call.id] = latest[call.id] = CallGroup(call, began=began)
                items.append(groups[call.id])
            groups[call.id].lines.append(line)
        elif still_open and isinstance(line.facts, _WORKER_CHANGES):
            still_open[-1].lines.append(line)
        else:
            items.append(line)
            groups.clear()
    return items
