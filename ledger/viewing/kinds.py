"""Finds a task's events of one kind, or about one call, without reading the others.

The database selects by type. Where the type is not enough, the facts are parsed here. These
functions return only event numbers, and `timeline` checks each event before it is shown.
"""

import itertools
from collections.abc import Collection, Iterator
from typing import Literal, get_args
from uuid import UUID

import msgspec

from ledger.format import facts as f
from ledger.format.records import Malformed, reader
from ledger.models import Intent
from ledger.models.record import ROUTINE
from ledger.store.queries.timeline import scan

Kind = Literal["tools", "models", "steps", "notes", "messages", "people", "workers", "problems"]

_TYPES: dict[str, Collection[str] | None] = {
    **{c: [t for t in f.TYPES if c == f.TYPES[t].CATEGORY] for c in get_args(f.Category)},
    "people": None,  # Selected by actor.
    "problems": f.types_with("problem"),
}
_OF_INTENTS = {name for name, facts in f.TYPES.items() if issubclass(facts, f.IntentFacts)}
_CALLS = (f.StepCompleted, f.ModelReplied, f.StepFailed, f.IntentCreated, f.CallInherited)
_FORK_POINTS = [facts.TYPE for facts in (*_CALLS, f.QuestionAsked, f.ChildStarted)]


class _Selectors(msgspec.Struct, gc=False):
    """The only fields that selection needs. Parsing skips all others."""

    intent: UUID | None = None
    passed: bool = False
    undone: bool = False
    why: str | None = None


def after(task: UUID, kind: Kind, seq: int, limit: int) -> list[int]:
    return list(itertools.islice(_of_kind(task, kind, seq, limit, backwards=False), limit))


def before(task: UUID, kind: Kind, seq: int, limit: int) -> list[int]:
    """The `limit` events that are nearest to `seq`, oldest first."""
    return sorted(itertools.islice(_of_kind(task, kind, seq, limit, backwards=True), limit))


def calls_before(task: UUID, seq: int, limit: int) -> list[int]:
    """The events at which the `limit` calls nearest to `seq` were recorded, oldest first."""
    found = scan(task, _FORK_POINTS, seq, backwards=True, batch=limit)
    return sorted(seq for seq, _, _ in itertools.islice(found, limit))


def of_intent(intent: Intent, types: Collection[str], limit: int) -> list[int]:
    """A call's latest events of these types, or of any type if none is given, oldest first."""
    wanted = set(types or _OF_INTENTS)

    def find(among: set[str]) -> Iterator[tuple[int, str]]:
        for seq, type, facts in scan(intent.task, among, intent.seq - 1) if among else ():
            if _parse(facts).intent == intent.id:
                yield seq, type

    # A late outcome can come at any point, so the rare types are searched to the task's end.
    found = list(find(wanted.difference(ROUTINE)))
    if not wanted.isdisjoint(ROUTINE):
        # A long task is nearly all routine events. We know how many this call has, so stop there.
        count = 1 + len(intent.attempts) + ("succeeded" in (intent.status, intent.reversed_from))
        found += itertools.islice(find(_OF_INTENTS.intersection(ROUTINE)), count)
    return sorted(seq for seq, type in found if type in wanted)[-limit:]


def _of_kind(task: UUID, kind: Kind, seq: int, limit: int, *, backwards: bool) -> Iterator[int]:
    for found, _, facts in scan(task, _TYPES[kind], seq, backwards=backwards, batch=limit):
        if kind == "problems":
            # A check that passed, an undoing that worked and a request for changes are no problem.
            said = _parse(facts)
            if said.passed or said.undone or said.why == "changes":
                continue
        yield found


def _parse(facts: bytes) -> _Selectors:
    try:
        return reader(_Selectors)(facts)
    except Malformed:
        return _Selectors()
