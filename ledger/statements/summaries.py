"""Reads what recorded matches found. Only their events are believed."""

from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.records import reader
from ledger.models import Task
from ledger.statements import AGENT
from ledger.store import reading

_SUMMARY_SEQ = 2


def of(matches: Collection[UUID]) -> dict[UUID, tuple[Event, f.StatementMatched]]:
    """The `statement.matched` event of each of these tasks that has one, and its facts."""
    return {
        event.header.task: (event, event.facts)
        for event in reading.nth_of_each(matches, _SUMMARY_SEQ)
        if event.header.task and isinstance(event.facts, f.StatementMatched)
    }


def agreed(match: UUID, facts: f.StatementMatched) -> list[UUID]:
    """The calls that agreed with the statement. There are none once the match is erased."""
    part = facts.parts["calls"]
    return reader(list[UUID])(reading.values([(match, part)]).get(part, b"[]"))


def agreed_nearby(
    tool: str, file: str, start: datetime | None, end: datetime | None, within: timedelta
) -> set[UUID]:
    """The calls that agreed with another file, for a period just before or just after this one.

    A match of the same file, or of a period that overlaps this one, is of the same rows again.
    """
    tasks = Task.objects.filter(agent=AGENT, remote=False)
    tasks = tasks.filter(created_at__gte=start - within) if start else tasks
    found: set[UUID] = set()
    for match, (event, other) in of(list(tasks.values_list("id", flat=True))).items():
        gaps = [start - (other.end or event.header.at)] if start else []
        gaps += [other.start - end] if other.start and end else []
        is_nearby = any(timedelta() <= gap <= within for gap in gaps)
        if is_nearby and other.tool == tool and other.file != file:
            found.update(agreed(match, other))
    return found
