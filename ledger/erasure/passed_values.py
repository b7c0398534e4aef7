"""Follows data that an agent's code passed on unchanged, by its text.

`copies` finds the call by which a value reached a task. This finds the other parts of that task
that repeat the value, and goes on into each task that those were handed to. A value is followed
only if the task first got it that way. What a task had by itself is its own, unless it names the
data subject.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from uuid import UUID

import msgspec

from counterfoil import codec
from ledger.erasure import matching
from ledger.format import facts as f
from ledger.format import packing
from ledger.format.events import Event
from ledger.models import Task
from ledger.store import reading
from ledger.store.queries.erasure import mentioning

_BATCH = 500


def joined(event: Event) -> list[UUID]:
    """The children that a join waited for. There are none once the join has been erased."""
    chain = event.header.task
    assert chain
    first = (
        event if "arguments" in event.facts.parts else reading.event(chain, event.header.ref or 0)
    )
    stored = reading.values([(chain, first.facts.parts["arguments"])], secrets=True).values()
    return [UUID(id) for arguments in stored for id in codec.plain(arguments)["tasks"]]


class ValueSearch:
    """One erasure's search for values that were passed on.

    `whole` are the tasks that are erased entirely. `replaced` are failed children whose work one of
    those finished as a fork. `subject` is None if the erasure is of a task.
    """

    def __init__(
        self, whole: Collection[UUID], replaced: Collection[UUID], subject: str | None
    ) -> None:
        self._whole = whole
        self._subject = {matching.pattern(subject)} if subject else set()
        self._followed: defaultdict[UUID, set[str]] = defaultdict(set)
        """For each task, the patterns of what it got from an erased task."""
        self._results = set(replaced)
        """The tasks whose result is all that an erased task returned, however short."""
        self._others: dict[UUID, list[tuple[UUID, str, str]]] = {}
        """For each parent, the id, input and result of each child that is not erased."""
        self.parts: defaultdict[UUID, set[str]] = defaultdict(set)

    def run(self, tasks: Collection[UUID]) -> Mapping[UUID, set[str]]:
        """Search these tasks and those that they passed data to. Return the parts to erase."""
        queue = deque(tasks)
        while queue:
            id = queue.popleft()
            if id in self._whole or not (task := Task.objects.filter(id=id).first()):
                continue
            known = len(self.parts[id]), len(self._followed[id])
            receivers = self._search(task)
            if known != (len(self.parts[id]), len(self._followed[id])):
                forks = Task.objects.filter(source=id, origin__kind="fork")
                receivers |= mentioning([id]) | set(forks.values_list("id", flat=True))
                queue.extend(
                    receivers.union([task.source] if task.source else []).difference(queue)
                )
        return {id: parts for id, parts in self.parts.items() if parts}

    def _search(self, task: Task) -> set[UUID]:
        """Search one task, and return the tasks to which it passed any of the data."""
        followed, found, receivers = self._followed[task.id], self.parts[task.id], set[UUID]()
        own: list[str] = []  # The texts that the task had before this event.
        results: set[bytes] = set()
        for event, stored in _with_parts(task.id):
            texts = {part: matching.text_of(content) for part, content in stored.items()}
            arrived = self._arriving(task, event, results) - followed
            for wanted in arrived:
                is_here = any(matching.occurs(wanted, text) for text in texts.values())
                if is_here and not any(matching.occurs(wanted, text) for text in own):
                    followed.add(wanted)
            patterns = followed | self._subject
            for part, text in texts.items():
                # A piece is stored once, so later parts that quote it only refer to it.
                if any(matching.occurs(wanted, text) for wanted in patterns):
                    found.add(part)
                inner = packing.references(stored[part], secrets=True)
                if part in found or found.intersection(inner):
                    receivers.update(_receivers(event.facts))
            result = event.facts.parts.get("result", "")
            if isinstance(event.facts, f.TaskCompleted) and stored.get(result) in results:
                found.add(result)
                self._results.add(task.id)
            own += texts.values()
        return receivers

    def _arriving(self, task: Task, event: Event, results: set[bytes]) -> set[str]:
        """What this event may have brought from erased tasks. Joined results go in `results`."""
        match facts := event.facts:
            case f.ChildrenJoined():
                return {p for p in self._joining(event, results) if not self._is_common(task, p)}
            case f.TaskCreated() | f.CallInherited():
                sender, name = task.source, "result"
            case f.MemoryRead():
                sender, name = facts.source, "result"
            case f.CallDeduplicated():
                sender, name = facts.first_task, "result"
            case f.SignalReceived() if event.header.actor.startswith("task:"):
                sender, name = UUID(event.header.actor.removeprefix("task:")), "value"
            case _:
                return set()
        if sender is None or sender not in self._whole:
            return self._followed.get(sender, set()) if sender else set()
        # A value in memory is often shared, such as a list of customers. Its fields belong to
        # other people as much as to the task that wrote it last.
        fields = not isinstance(facts, f.MemoryRead)
        return {p for value in _value(event, name) for p in matching.patterns(value, fields=fields)}

    def _is_common(self, parent: Task, wanted: str) -> bool:
        """Whether it is a word such as `approved`, which other children return by themselves."""
        if not matching.is_plain_word(wanted):
            return False
        if parent.id not in self._others:
            done = Task.objects.filter(source=parent.id, origin__kind="child", ended="completed")
            rows = [
                row
                for row in done.values_list("id", "input", "outcome")
                if row[0] not in self._whole
            ]
            values = reading.values([(id, p) for id, *parts in rows for p in parts if p])
            self._others[parent.id] = [
                (id, matching.text_of(values[given]), matching.text_of(values[result]))
                for id, given, result in rows
                if given in values and result in values
            ]
        return any(
            matching.occurs(wanted, result) and not matching.occurs(wanted, given)
            for id, given, result in self._others[parent.id]
            if id not in self._results and wanted not in self._followed.get(id, ())
        )

    def _joining(self, event: Event, results: set[bytes]) -> set[str]:
        children, found = joined(event), set[str]()
        for child in children:
            found |= self._followed.get(child, set())
        erased = [child in self._whole or child in self._results for child in children]
        for result in _value(event, "result") if any(erased) else ():
            endings = msgspec.json.decode(result, type=list[dict[str, msgspec.Raw]])
            for is_erased, ending in zip(erased, endings, strict=False):
                outcome = bytes(ending["outcome"])  # The exact text, as the child stored it.
                if is_erased and outcome != b"null":
                    results.add(outcome)
                    # An error's strings are the names of classes and files as much as data.
                    completed = bytes(ending["status"]) == b'"completed"'
                    found |= matching.patterns(outcome, fields=completed)
        return found


def _with_parts(task: UUID) -> Iterator[tuple[Event, dict[str, bytes]]]:
    """Each event with those of its parts that are still stored, pieces and secrets included."""
    events = reading.events_of(task)
    for start in range(0, len(events), _BATCH):
        batch = events[start : start + _BATCH]
        stored = reading.stored_parts([(task, c) for e in batch for c in e.facts.parts.values()])
        for event in batch:
            yield event, {c: stored[c] for c in event.facts.parts.values() if c in stored}


def _value(event: Event, name: str) -> Collection[bytes]:
    """The event's part of that name, or nothing if it has none that can be read."""
    chain, part = event.header.task, event.facts.parts.get(name)
    return reading.values([(chain, part)], secrets=True).values() if chain and part else ()


def _receivers(facts: f.Facts) -> Collection[UUID]:
    """The other tasks that have what this event holds."""
    match facts:
        case f.ChildStarted():
            return [facts.child]
        case f.MessagePublished():
            return facts.tasks
        case f.SignalSent():
            return [facts.to]
        case f.CallDeduplicated():
            return [facts.first_task]
    return ()
