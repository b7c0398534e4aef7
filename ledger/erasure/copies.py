"""Finds where the runtime copied some tasks' payloads, by the permanent facts of their events.

A task that one of them started is a copy as a whole. In any other task, the copy is the call that
carried the data. `passed_values` then follows what that task's code passed on unchanged.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

from ledger.erasure import passed_values, statement_rows
from ledger.format import facts as f
from ledger.format import packing
from ledger.format.events import SYSTEM, Event
from ledger.models import Task
from ledger.store import pieces, reading
from ledger.store.queries import erasure as queries

Why = Literal[
    "asked",
    "child",
    "topic",
    "fork",
    "starter",
    "signal",
    "memory",
    "key",
    "inherited",
    "repeat",
    "passed",
    "statement",
]
WORDS: dict[Why, str] = {
    "asked": "asked for",
    "child": "a child of an erased task",
    "topic": "started by an erased task's message",
    "fork": "a fork of an erased task",
    "starter": "it started an erased task, or took its result",
    "signal": "it exchanged a signal with an erased task",
    "memory": "it read what an erased task put in memory",
    "key": "it used the same business key",
    "inherited": "it is a fork that inherited a copy",
    "repeat": "it got the result of an erased task's call, which it would have repeated",
    "passed": "it names the subject, or has a value that was passed on unchanged",
    "statement": "it has a statement's row about an erased call, or names the subject",
}

_CARRIERS = f.types_with("copies")


@dataclass
class Copy:
    """The parts of one task that hold erased data. `parts` is None if all of them do."""

    task: Task
    why: Why
    parts: set[str] | None = None
    addresses: set[str] = field(default_factory=set)


def trace(
    asked: Collection[Task], subject: str | None = None, suspects: Collection[UUID] = ()
) -> list[Copy]:
    """Find the `asked` tasks and then every copy of their data that is still stored.

    `suspects` are unrelated tasks that are also searched for the subject.
    """
    whole = {task.id: Copy(task, "asked") for task in asked}
    latest = set(whole)
    while latest:
        started = Task.objects.filter(source__in=latest).order_by("created_at", "id")
        new = {task.id: Copy(task, task.origin["kind"]) for task in started if task.id not in whole}
        whole |= new
        latest = set(new)
    replaced = _replaced_by_forks(whole)
    partial = {copy.task.id: copy for copy in _calls(whole, replaced)}
    searched = {*partial, *suspects}
    if subject:  # The tasks that had the data first may name the subject too.
        searched |= queries.mentioned_by(whole, [f.CallDeduplicated.TYPE, f.MemoryRead.TYPE])
        searched |= originals(asked)
    passed = passed_values.ValueSearch(whole.keys(), replaced.keys(), subject).run(searched)
    for task in Task.objects.filter(id__in=passed).order_by("created_at", "id"):
        copy = partial.setdefault(task.id, Copy(task, "passed"))
        copy.parts = (copy.parts or set()) | passed[task.id]
    stated = statement_rows.about(whole.keys(), subject)
    for task in Task.objects.filter(id__in=stated.keys() - whole.keys()).order_by("created_at"):
        partial[task.id] = Copy(task, "statement", stated[task.id])
    return [*whole.values(), *(copy for copy in partial.values() if copy.parts)]


def _replaced_by_forks(whole: dict[UUID, Copy]) -> dict[UUID, UUID]:
    """Failed children whose work an erased fork finished, each with its parent.

    If that parent is retried, its join of the child gets the fork's result.
    """
    found: dict[UUID, UUID] = {}
    for copy in whole.values():
        task = copy.task
        while copy.task.ended == "completed" and task.origin and task.origin["kind"] == "fork":
            task = Task.objects.get(id=task.origin["task"])
        if task.id not in whole and task.ended == "failed" and task.lineage:
            parent = Task.objects.get(id=task.lineage[-1])
            found |= {task.id: parent.id} if parent.retries else {}
    return found


def originals(asked: Collection[Task]) -> set[UUID]:
    """Tasks whose data is not a copy: a fork's source, or a message's other subscribers."""
    found = set()
    for task in asked:
        kind = task.origin and task.origin["kind"]
        if task.source and kind == "fork":
            found.add(task.source)
        elif task.source and kind == "topic":
            for event in reading.events_of(task.source, [f.MessagePublished.TYPE]):
                if isinstance(event.facts, f.MessagePublished) and task.id in event.facts.tasks:
                    found.update(event.facts.tasks)
    return found


def _calls(whole: dict[UUID, Copy], replaced: dict[UUID, UUID]) -> Iterator[Copy]:
    """Look through each task that exchanged data with an erased one, for the calls that did so."""
    overwrites = queries.next_memory_writes(whole)
    holders = {c.task.source for c in whole.values() if c.why == "asked" and c.task.source}
    holders |= {UUID(str(id)) for c in whole.values() if c.why == "asked" for id in c.task.lineage}
    holders |= {task for task, _ in overwrites} | queries.mentioned_by(whole, [f.SignalSent.TYPE])
    holders |= queries.mentioning(whole) | set(replaced.values())
    inherited: dict[UUID | None, set[str]] = defaultdict(set)
    tasks = {task.id: task for task in Task.objects.filter(id__in=holders - whole.keys())}
    latest = set(tasks)
    while latest:
        forks = Task.objects.filter(source__in=latest, origin__kind="fork")
        new = {task.id: task for task in forks if task.id not in tasks and task.id not in whole}
        tasks |= new
        latest = set(new)
    # A fork is younger than its source, whose calls are known by the time it is looked at.
    for task in sorted(tasks.values(), key=lambda task: (task.created_at, task.id)):
        copy = _within(task, whole, replaced, overwrites, inherited[task.source])
        inherited[task.id] = copy.addresses
        yield copy


def _within(
    task: Task,
    whole: dict[UUID, Copy],
    replaced: Collection[UUID],
    overwrites: set[tuple[UUID, int]],
    inherited: set[str],
) -> Copy:
    events = reading.events_of(task.id, _CARRIERS)
    senders = {f"task:{id}" for id in whole}
    signals = {
        event.facts.id
        for event in events
        if isinstance(event.facts, f.SignalReceived) and event.header.actor in senders
    }
    copy, found = Copy(task, "passed"), set[str]()
    for event in events:
        facts = event.facts
        if isinstance(facts, f.MemoryWritten):
            # A compare-and-set has the value before it among its arguments.
            is_copy = "result" in facts.parts and (task.id, event.header.seq) in overwrites
            why: Why | None = "memory" if is_copy else None
        elif isinstance(facts, f.ChildrenJoined):
            joins = any(id in whole or id in replaced for id in passed_values.joined(event))
            why = "starter" if joins or _quotes_a_failure(event, whole) else None
        else:
            why = _carries(event, whole, signals, inherited)
        if isinstance(facts, f.CallReused) and facts.first_address in copy.addresses:
            copy.addresses.add(facts.address)  # A fork inherits it at its new address.
        if why:
            copy.why = why
            copy.addresses.update([facts.address] if isinstance(facts, f.CallFacts) else [])
            written = "value" if isinstance(facts, f.MemoryWritten) else None
            found.update(
                commitment
                for name, commitment in facts.parts.items()
                if name != written and not name.startswith(packing.PIECE)
            )
    # Add the secrets and pieces that these parts refer to, and later prompts that quote them.
    stored: dict[str, bytes] = {}
    values = reading.values([(task.id, part) for part in found], stored, secrets=True)
    quoted = pieces.quoting(task.id, task.input, values.values())
    copy.parts = stored.keys() | reading.stored_parts([(task.id, part) for part in quoted]).keys()
    return copy


def _carries(
    event: Event, whole: dict[UUID, Copy], signals: set[UUID], inherited: set[str]
) -> Why | None:
    match event.facts:
        case f.ChildStarted(child=child) if child in whole:
            return "starter"
        case f.MessagePublished(tasks=tasks) if any(task in whole for task in tasks):
            return "starter"
        case f.TaskFailed() | f.TaskUnwinding() if _quotes_a_failure(event, whole):
            return "starter"
        case f.SignalSent(to=to) if to in whole:
            return "signal"
        case f.SignalReceived(id=id) if id in signals:
            return "signal"
        case f.SignalsTaken(ids=ids) if not signals.isdisjoint(ids):
            return "signal"
        case f.MemoryRead(source=source) if source in whole:
            return "memory"
        case f.CallDeduplicated(first_task=first, why="unseen") if first in whole:
            return "repeat"
        case f.CallDeduplicated(first_task=first) | f.CallRefused(first_task=first):
            return "key" if first in whole else None
        case f.CallInherited(address=address) if address in inherited:
            return "inherited"
    return None


def _quotes_a_failure(event: Event, whole: dict[UUID, Copy]) -> bool:
    """Whether the event quotes an erased child's error, as `ChildFailed` does after its id."""
    failed = [str(id).encode() for id, copy in whole.items() if copy.task.ended != "completed"]
    parts = [(event.header.task or SYSTEM, part) for part in event.facts.parts.values()]
    texts = reading.stored_parts(parts if failed else []).values()
    return any(id in text for text in texts for id in failed)
