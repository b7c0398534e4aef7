"""The differences that matches have found, each of which stays open until it is explained."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid, not_found
from ledger.format import facts as f
from ledger.format.state import State
from ledger.models import Difference
from ledger.statements import AGENT
from ledger.store import tables, writer
from ledger.store.draft import TaskDraft, text

LONGEST_REASON = 10_000
_PER_EVENT = 1000


def visible(actor: Actor) -> QuerySet[Difference]:
    """A row has no payload, so seeing tasks is enough."""
    rows = Difference.objects.all()
    return rows if actor.may(May.SEE, AGENT) else rows.none()


def unexplained(
    actor: Actor, since: datetime | None = None, until: datetime | None = None
) -> QuerySet[Difference]:
    """The open differences from `since` to just before `until`, each once, by their `at`."""
    rows = visible(actor).filter(open=True)
    rows = rows.filter(at__gte=since) if since else rows
    return rows.filter(at__lt=until) if until else rows


def open_in(actor: Actor, match: UUID) -> QuerySet[Difference]:
    """The open differences that this match found, even if an earlier one found them first."""
    repeated = Difference.objects.filter(task=match).exclude(repeats=None).values("repeats")
    return unexplained(actor).filter(Q(task=match) | Q(id__in=repeated))


def get(actor: Actor, id: UUID) -> Difference:
    actor.require(May.MATCH, AGENT)
    if row := Difference.objects.filter(id=id).first():
        return row
    raise not_found("difference", id)


def explain(actor: Actor, id: UUID, reason: str) -> None:
    row = get(actor, id)
    explain_all(actor, Difference.objects.filter(id=row.repeats or row.id), reason)


def explain_all(actor: Actor, rows: QuerySet[Difference], reason: str) -> int:
    """Give one explanation for those of these differences that are open, and count them."""
    actor.require(May.MATCH, AGENT)
    if not 0 < len(reason := reason.strip()) <= LONGEST_REASON:
        message = f"Say why the two sides differ, in up to {LONGEST_REASON:,} characters."
        raise Invalid("reason_required", message)
    if count := _close(actor, rows.filter(open=True).values_list("task", "id"), reason, None):
        return count
    raise Conflict("already_explained", "There is nothing left to explain here.")


def clear(actor: Actor, match: UUID, tool: str, agreed: Collection[UUID]) -> None:
    """Close the differences about calls that were missing or in doubt, and that now agree."""
    about_a_call = Q(kind="only_in_ledger") | Q(why="in_doubt")
    rows = Difference.objects.filter(about_a_call, open=True, tool=tool).exclude(task=match)
    cleared = [
        (task, id)
        for task, id, calls in rows.values_list("task", "id", "calls").iterator()
        if all(UUID(call) in agreed for call in calls)
    ]
    _close(actor, cleared, f"The call agrees with the statement of match {match}.", match)


@dataclass(frozen=True)
class _WithDifferences(writer.FromTables):
    ids: Collection[UUID] = ()

    def current(self, *, refresh: bool) -> State:
        state = super().current(refresh=refresh)
        rows = Difference.objects.filter(task=self.task, id__in=self.ids)
        state.differences = {row.id: tables.DIFFERENCES.of(row) for row in rows}
        return state


@transaction.atomic
def _close(
    actor: Actor, places: Iterable[tuple[UUID, UUID]], reason: str, match: UUID | None
) -> int:
    def decide(draft: TaskDraft) -> int:
        still_open = tuple(id for id, row in draft.base.differences.items() if row.open)
        if still_open:
            explained = f.DifferencesExplained(differences=still_open, match=match)
            draft.add(explained, reason=text(reason))
        return len(still_open)

    by_task, count = defaultdict(list), 0
    for task, id in places:
        by_task[task].append(id)
    for task, ids in sorted(by_task.items()):
        for first in range(0, len(ids), _PER_EVENT):
            source = _WithDifferences(task, ids=ids[first : first + _PER_EVENT])
            count += writer.append(source, actor.id, decide)
    return count
