"""One page of a task's timeline, found by event numbers, with each tool call as one unit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast, get_args
from uuid import UUID

from django.http import HttpRequest

from console.http.pages import listing, values
from console.timeline import history
from console.timeline.history import Line
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.models import Intent, Task
from ledger.viewing import kinds, timeline

PAGE = 40
_HANDS_CHANGED = f.TaskClaimed | f.TaskSuspended | f.TaskReleased | f.LeaseLost
_AFTERWARDS = f.CompensationStarted | f.CompensationEnded | f.IntentAcknowledged | f.KeyReleased
"""These come long after their call, so they keep their own place in time."""
_ROUTINE = f.IntentCreated | f.AttemptStarted | f.IntentSucceeded


@dataclass(frozen=True)
class Place:
    """With neither number, it is the latest page."""

    kind: kinds.Kind | None
    after: int | None
    before: int | None


@dataclass
class Unit:
    """A call's events on this page, and the workers that came and went between them."""

    call: Intent
    lines: list[Line] = field(default_factory=list)
    began: str | None = None
    """A link to its first event, if that is not among the lines."""

    is_unit = True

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
        return "bad" if self.call.flagged else tones.get(self.status, "warn")

    @property
    def arguments(self) -> values.Value | None:
        """Only the ones that are sent, which an edit may have replaced."""
        parts = (value for line in self.lines for value in line.parts.values())
        return next(
            (value for value in parts if value.part.commitment == self.call.arguments), None
        )


@dataclass(frozen=True)
class Stretch:
    task: UUID
    kind: kinds.Kind | None
    items: Sequence[Line | Unit]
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


def place(request: HttpRequest, task: Task) -> Place:
    asked = listing.parameters(request, "kind", "after", "before")
    kind = asked.get("kind") and listing.one_of("kind", asked["kind"], Stretch.KINDS)
    if "after" in asked and "before" in asked:
        raise Invalid("invalid_cursor", "Give after or before, not both.")

    def number(name: str, least: int, most: int) -> int | None:
        if (text := asked.get(name)) is None:
            return None
        if not (text.isdecimal() and len(text) < 19 and least <= int(text) <= most):
            message = f"This task has {task.seq} events, so {name} must be from {least} to {most}."
            raise Invalid("invalid_cursor", message)
        return int(text)

    after, before = number("after", 0, task.seq - 1), number("before", 2, task.seq + 1)
    return Place(cast("kinds.Kind | None", kind), after, before)


def read(actor: Actor, task: Task, at: Place) -> Stretch:
    size, end = PAGE, at.before or task.seq + 1
    if at.kind is None:
        after = max(end - 1 - size, 0) if at.after is None else at.after
        count = end - 1 - after if at.after is None else size
        entries = timeline.read(actor, task, after, count, history.LARGEST)
        earlier, later = after > 0, entries[-1].seq < task.seq
    elif at.after is None:
        seqs = kinds.before(task.id, at.kind, end, size + 1)
        entries = timeline.pick(actor, task, seqs[-size:], history.LARGEST)
        earlier, later = len(seqs) > size, at.before is not None
    else:
        seqs = kinds.after(task.id, at.kind, at.after, size + 1)
        entries = timeline.pick(actor, task, seqs[:size], history.LARGEST)
        earlier, later = at.after > 0, len(seqs) > size
    lines = history.lines(actor, task, entries)
    items: Sequence[Line | Unit] = _units(task, lines) if at.kind in (None, "tools") else lines
    return Stretch(task.id, at.kind, items, [line.seq for line in lines], earlier, later)


def _units(task: Task, lines: Sequence[Line]) -> list[Line | Unit]:
    calls = {line.seq: line.call for line in lines if not isinstance(line.facts, _AFTERWARDS)}
    ends = {call.id: seq for seq, call in calls.items() if call}
    items: list[Line | Unit] = []
    units: dict[UUID, Unit] = {}
    for line in lines:
        if call := calls.get(line.seq):
            if call.id not in units:
                began = history.link(task.id, call.seq) if call.seq < line.seq else None
                items.append(units.setdefault(call.id, Unit(call, began=began)))
            units[call.id].lines.append(line)
        elif isinstance(line.facts, _HANDS_CHANGED) and (
            around := [unit for id, unit in units.items() if ends[id] > line.seq]
        ):
            around[-1].lines.append(line)
        else:
            items.append(line)
    return items
