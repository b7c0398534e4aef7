"""Finds what matches have stored from a provider's statement about some tasks, or a subject."""

from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from uuid import UUID

from django.db.models import Q

from ledger.erasure import matching
from ledger.models import Difference, Intent, Task
from ledger.statements import AGENT
from ledger.store import reading


def about(tasks: Collection[UUID], subject: str | None) -> dict[UUID, set[str]]:
    """For each match, its parts that concern a call of these tasks, or that name the subject."""
    calls = [str(id) for id in Intent.objects.filter(task__in=tasks).values_list("id", flat=True)]
    places = _places(Q(calls__has_any_keys=calls)) if calls else set()
    stored = reading.stored_parts(places)
    found = {place for place in places if place[1] in stored}
    if subject:
        inputs = Task.objects.filter(agent=AGENT, erased_at=None).values_list("id", "input")
        wanted, others = matching.pattern(subject), iter({*_places(Q()), *inputs} - found)
        while batch := list(islice(others, 1000)):
            texts = {part: matching.text_of(v) for part, v in reading.stored_parts(batch).items()}
            found.update(p for p in batch if matching.occurs(wanted, texts.get(p[1], "")))
    by_match: dict[UUID, set[str]] = defaultdict(set)
    for match, part in found:
        by_match[match].add(part)
    return by_match


def _places(which: Q) -> set[tuple[UUID, str]]:
    rows = Difference.objects.filter(which).values_list("task", "entry", "explanation")
    return {(task, part) for task, *parts in rows.iterator() for part in parts if part}
