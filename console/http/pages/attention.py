"""Attention items for display, on the Attention page and on a request's, question's or call's."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.urls import reverse

from approvals import questions
from approvals.requests import votes
from console.http.pages import actors, listing, values
from console.http.pages.page import PageRequest
from ledger.format.state import IntentState
from ledger.models import Agent, Approval, Difference, Intent, Question, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions
from workers.attention import handling, items
from workers.attention.handling import Handling, Note
from workers.attention.items import Item
from workers.attention.sources import Kind, ability

_NEXT_CANDIDATES = 20


@dataclass(frozen=True)
class ItemEntry:
    """An item with all that its template shows. The claimant and the notes' authors are HTML."""

    item: Item
    handling: Handling
    title: str
    stage: str
    preview: values.Value | None
    queue: int
    fork: UUID | None  # The latest fork of a failed task.
    claimant: str
    notes: list[tuple[Note, str, values.Value]]
    is_mine: bool
    can_note: bool
    is_closable: bool
    can_close: bool
    has_no_decider: bool

    @property
    def template(self) -> str:
        return f"attention/kinds/{self.item.kind}.html"

    @property
    def seen(self) -> dict[str, object]:
        return seen_of(self.item)

    @property
    def seen_claim(self) -> dict[str, object]:
        return claim_of(self.handling)

    @functools.cached_property
    def key(self) -> str:
        return f"{self.item.kind}-{self.item.subject}"

    @functools.cached_property
    def task_url(self) -> str:
        return reverse("task", args=[self.item.task])

    @functools.cached_property
    def url(self) -> str:
        return reverse("item", args=[self.item.kind, self.item.subject])


def live_state(page: PageRequest, found: Sequence[Item], handled: Sequence[Handling]) -> object:
    rows = [listing.columns(item.row) for item in found if item.kind != "alarm"]
    places = [(item.cursor, item.section) for item in found]
    return places, rows, handled, without_decider(page, found)


def entries(
    page: PageRequest, found: Sequence[Item], handled: Sequence[Handling], all_notes: bool = False
) -> list[ItemEntry]:
    """Load what the items show, in a number of queries that does not grow with them."""
    actor = page.actor
    notes = [each.notes if all_notes else each.notes[-1:] for each in handled]
    item_notes = [(item, note) for item, own in zip(found, notes, strict=True) for note in own]
    texts = handling.words(actor, item_notes)
    names = actors.names({n.by for _, n in item_notes} | {each.claimant for each in handled})
    cases = descriptions.cases_of(actor, [item.task for item in found if item.task])
    previews = values.previews(actor, list(map(_preview_part, found)), values.INLINE_BYTES)
    queues = items.queues(found, clock.now())
    failed = [item.task for item in found if item.kind == "failed"]
    forked = Task.objects.filter(source__in=failed, origin__kind="fork").order_by("created_at")
    forks = dict(forked.values_list("source", "id"))
    undecidable = without_decider(page, found)

    def entry(
        item: Item, each: Handling, own: list[Note], preview: values.Value | None
    ) -> ItemEntry:
        case, is_closable = cases.get(item.chain), item.kind in handling.CLOSED_BY_HAND
        return ItemEntry(
            item,
            each,
            title=(case and case.name) or "",
            stage=(case and case.stage) or "",
            preview=preview,
            queue=queues.get(item.subject, 0) if isinstance(item.row, Agent) else 0,
            fork=forks.get(item.task),
            claimant=names.get(each.claimant or "", ""),
            notes=[
                (n, names[n.by], values.present(item.chain, "text", texts[n.commitment]))
                for n in own
            ],
            is_mine=each.claimant == actor.id,
            can_note=actor.may(ability(item.kind), item.scope),
            is_closable=is_closable,
            can_close=is_closable and actor.may(handling.closer(item), item.scope),
            has_no_decider=item.subject in undecidable,
        )

    return list(map(entry, found, handled, notes, previews))


def entry_for(page: PageRequest, id: UUID, *kinds: Kind) -> ItemEntry | None:
    """Return the first open item, of these kinds, about a request, a question or a call."""
    for kind in kinds:
        if item := page.board.find(kind, str(id)):
            return entries(page, [item], handling.of([item]), all_notes=True)[0]
    return None


def _preview_part(item: Item) -> tuple[UUID, str, str | None]:
    if isinstance(item.row, Question):
        return item.chain, "question", item.row.arguments
    if isinstance(item.row, Difference):
        return item.chain, "entry", item.row.entry
    if isinstance(item.row, Task):
        left = item.row.not_done if item.kind in ("partial", "standing") else None
        return item.chain, "error", item.row.outcome if item.kind in ("failed", "blocked") else left
    return item.chain, "summary", getattr(item.row, "summary", None) if item.task else None


def seen_of(*items: Item) -> dict[str, object]:
    """The version of a form that closes these items. One that went and came back is another."""
    return {
        item.subject: faults_of(tables.INTENTS.of(item.row))
        if isinstance(item.row, Intent)
        else item.since
        for item in items
        if item.kind in handling.CLOSED_BY_HAND
    }


def faults_of(call: IntentState) -> dict[str, object]:
    """What closing a flagged call would take off Attention, as its form's version."""
    faults = {name: getattr(call, name) for name in ("conflict", "verification", "compensation")}
    # A second conflict of the same kind shows only in the attempt whose late outcome caused it.
    return faults | {"attempts": " ".join(attempt.state for attempt in call.attempts)}


def claim_of(handled: Handling) -> dict[str, object]:
    """The version of a form that takes an item over."""
    return {"claimant": handled.claimant}


def without_decider(page: PageRequest, found: Iterable[Item | None]) -> list[str]:
    """Return the ids of the requests and questions that no account can approve or answer."""
    subjects = []
    for item in found:
        if item is None or item.section != "others":
            continue
        if isinstance(item.row, Approval):
            request = tables.APPROVALS.of(item.row)
            able = (votes.may_approve(person, request) for person in page.people)
        elif isinstance(item.row, Question):
            question = tables.QUESTIONS.of(item.row)
            able = (questions.is_asked(person, question) for person in page.people)
        else:
            continue
        if not any(able):
            subjects.append(item.subject)
    return subjects


def next_url(page: PageRequest, kind: Kind, decided: Approval | Question) -> str | None:
    """The address of the next item in the person's inbox that nobody else has claimed.

    Later items come first, so one that the person skipped returns only after the rest.
    """
    here = Item(kind, str(decided.id), "mine", decided.created_at, decided)
    for after in (here.cursor, None):
        waiting = page.board.oldest("mine", [kind], _NEXT_CANDIDATES, after)
        for item, handled in zip(waiting, handling.of(waiting), strict=True):
            if handled.claimant in (None, page.actor.id):
                return reverse(kind, args=[item.subject])
    return None
