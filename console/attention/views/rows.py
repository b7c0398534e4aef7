"""Items made ready to show, in a fixed number of queries."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.urls import reverse

from console.attention.views import stranded
from console.http.pages import listing, values
from console.http.pages.page import PageRequest
from console.timeline import history
from ledger.models import Agent, Question, Task
from ledger.store import clock
from ledger.viewing import descriptions, timeline
from workers.attention import handling, items
from workers.attention.handling import Handling, Note
from workers.attention.items import Item
from workers.attention.sources import Kind, ability

LABELS: dict[Kind, str] = {
    "alarm": "Alarms",
    "approval": "Approvals",
    "question": "Questions",
    "doubt": "In doubt",
    "conflict": "Conflicts",
    "verification": "Failed checks",
    "compensation": "Not undone",
    "blocked": "Blocked",
    "failed": "Failed",
    "partial": "Partly done",
    "standing": "Left standing",
    "retrying": "Retrying",
    "paused": "Paused",
    "overdue": "Overdue",
    "queued": "Backlogs",
    "unserved": "No worker",
    "skipping": "Skipping ticks",
    "slow": "Slow",
    "checking": "Being checked",
}
_PREVIEW_BYTES = 16 * 1024


@dataclass(frozen=True)
class Shown:
    """`claimant` and each note's author are HTML."""

    item: Item
    handling: Handling
    title: str
    stage: str
    preview: values.Value | None
    queue: int
    fork: UUID | None
    """The latest task that took up a failed one's work."""
    claimant: str
    notes: list[tuple[Note, str, values.Value]]
    is_theirs: bool
    can_note: bool
    can_close: bool
    is_stranded: bool
    """No account could approve or answer it."""

    @property
    def template(self) -> str:
        return f"attention/kinds/{self.item.kind}.html"

    @property
    def is_closable(self) -> bool:
        return self.item.kind in handling.CLOSED_BY_HAND

    @functools.cached_property
    def key(self) -> str:
        return f"{self.item.kind}-{self.item.subject}"

    @functools.cached_property
    def task_url(self) -> str:
        return reverse("task", args=[self.item.task])

    @functools.cached_property
    def url(self) -> str:
        return reverse("item", args=[self.item.kind, self.item.subject])


def state(page: PageRequest, found: Sequence[Item], handled: Sequence[Handling]) -> object:
    """What a live page must be drawn again for."""
    rows = [listing.columns(item.row) for item in found if item.kind != "alarm"]
    places = [(item.cursor, item.section) for item in found]
    return places, rows, handled, stranded.among(page, found)


def show(
    page: PageRequest,
    found: Sequence[Item],
    handled: Sequence[Handling],
    *,
    all_notes: bool = False,
) -> list[Shown]:
    actor = page.actor
    notes = [each.notes if all_notes else each.notes[-1:] for each in handled]
    said = [(item, note) for item, own in zip(found, notes, strict=True) for note in own]
    parts = handling.words(actor, said)
    names = history.who({n.by for _, n in said} | {h.claimant for h in handled if h.claimant})
    cases = descriptions.cases_of(actor, [item.task for item in found if item.task])
    previews, queues = _previews(page, found), items.queues(found, clock.now())
    failed = [item.task for item in found if item.kind == "failed"]
    forked = Task.objects.filter(source__in=failed, origin__kind="fork").order_by("created_at")
    forks = dict(forked.values_list("source", "id"))
    hopeless = stranded.among(page, found)

    def one(item: Item, each: Handling, own: list[Note], preview: Any) -> Shown:
        case = cases.get(item.chain)
        return Shown(
            item,
            each,
            title=(case and case.name) or "",
            stage=(case and case.stage) or "",
            preview=preview,
            queue=queues.get(item.subject, 0) if isinstance(item.row, Agent) else 0,
            fork=forks.get(item.task),
            claimant=names.get(each.claimant or "", ""),
            notes=[
                (n, names[n.by], values.present(item.chain, "text", parts[n.commitment]))
                for n in own
            ],
            is_theirs=each.claimant == actor.id,
            can_note=actor.may(ability(item.kind), item.scope),
            can_close=item.kind in handling.CLOSED_BY_HAND
            and actor.may(handling.closer(item), item.scope),
            is_stranded=item.subject in hopeless,
        )

    return list(map(one, found, handled, notes, previews))


def about(page: PageRequest, id: object, *kinds: Kind) -> Shown | None:
    """The item that a request, a question or a call is just now, for its own page."""
    item = next(filter(None, (page.board.find(kind, str(id)) for kind in kinds)), None)
    return show(page, [item], handling.of([item]), all_notes=True)[0] if item else None


def _previews(page: PageRequest, found: Sequence[Item]) -> list[values.Value | None]:
    named = [(item.chain, *_gist(item)) for item in found]
    payloads = timeline.Payloads(page.actor, [(t, c) for t, _, c in named], _PREVIEW_BYTES)
    return [values.present(t, name, payloads.get(t, c)) if c else None for t, name, c in named]


def _gist(item: Item) -> tuple[str, str | None]:
    """The part that says most about it in a line, and how that is read."""
    if isinstance(item.row, Question):
        return "question", item.row.arguments
    if isinstance(item.row, Task):
        left = item.row.not_done if item.kind in ("partial", "standing") else None
        return "error", item.row.outcome if item.kind in ("failed", "blocked") else left
    return "summary", getattr(item.row, "summary", None) if item.task else None
