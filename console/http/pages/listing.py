"""Lists of rows: filters in the URL, and paging that skips no row.

A filter that cannot be read is refused. It never becomes an empty list, or the whole one.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic
from uuid import UUID

from django.db.models import Model, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse

from console.http.pages import values
from console.http.pages.page import Context, PageRequest
from ledger.access.actors import Actor, May, R
from ledger.errors import Invalid
from ledger.viewing import descriptions

PAGE = 50
ALL = "all"
INBOX = "inbox"


def parameters(request: HttpRequest, *known: str) -> dict[str, str]:
    """The query string's values that are not blank."""
    for name, given in request.GET.lists():
        if name not in known:
            message = f"This page has no filter {name[:60]!r}. It takes: {', '.join(known)}."
            raise Invalid("invalid_parameter", message)
        if len(given) > 1:
            raise Invalid("invalid_parameter", f"The filter {name} is given twice. Give it once.")
    return {name: text for name in known if (text := request.GET.get(name, "").strip())}


def columns(row: Model) -> list[Any]:
    """What a list could show of a row, leaving out what moves with every event or heartbeat."""
    restless = ("_state", "seq", "head", "lease_until")
    return [value for name, value in vars(row).items() if name not in restless]


@dataclass(frozen=True)
class Listing(Generic[R]):
    """`queue` is the status that is shown first, and oldest first. Others are newest first.

    Whoever has the ability in `inbox` starts at the part of the queue that waits for them.
    """

    model: type[R]
    template: str
    statuses: Sequence[str]
    queue: str
    inbox: tuple[May, Callable[[Actor], QuerySet[R]]] | None = None
    filters: Sequence[str] = ("agent",)
    notes: Mapping[str, Subquery] = field(default_factory=dict)

    def respond(self, page: PageRequest) -> HttpResponse:
        actor, asked = page.actor, parameters(page.request, "status", *self.filters, "after")
        agents = page.agents()
        statuses = [*self.statuses, ALL]
        if self.inbox and actor.agents(self.inbox[0]):
            statuses.insert(0, INBOX)
        status = one_of("status", asked.get("status", statuses[0]), statuses)
        found = list(self._rows(actor, status, asked, agents)[: PAGE + 1])
        rows = found[:PAGE]

        def describe() -> Context:
            values.add_previews(actor, rows)
            tasks = [getattr(row, "task", row.id) for row in rows]
            described = descriptions.cases_of(actor, tasks)
            for row, task in zip(rows, tasks, strict=True):
                vars(row)["title"] = described[task].name if task in described else None
            return {
                "rows": rows,
                "next": rows[-1].id if len(found) > PAGE else None,
                "asked": asked,
                "status": status,
                "statuses": statuses,
                "agents": agents,
                "filtered": asked.keys() - {"status"} or status not in (ALL, INBOX, self.queue),
                "served": page.served,
                "picking": status == "in_doubt" and bool(actor.agents(May.RECONCILE)),
            }

        return page.live(self.template, (agents, list(map(columns, found))), describe)

    def _rows(
        self, actor: Actor, status: str, asked: dict[str, str], agents: list[str]
    ) -> QuerySet[R]:
        rows = visible = actor.visible(self.model)
        if self.inbox and status == INBOX:
            rows = self.inbox[1](actor)
        elif status != ALL:
            rows = rows.filter(status=status)
        if "agent" in asked:
            rows = rows.filter(agent=one_of("agent", asked["agent"], agents))
        if "tool" in asked:
            called = Q(tool=asked["tool"])
            if not (asked["tool"].isprintable() and visible.filter(called).exists()):
                message = f"This account can see no call of a tool {asked['tool'][:100]!r}."
                raise Invalid("invalid_parameter", message)
            rows = rows.filter(called)
        rows, oldest_first = rows.annotate(**self.notes), status in (INBOX, self.queue)
        if "after" in asked:
            rows = rows.filter(following(visible, asked["after"], oldest_first))
        return rows.order_by(*(("created_at", "id") if oldest_first else ("-created_at", "-id")))


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        listed = ", ".join(choices) or "(none yet)"
        raise Invalid("invalid_parameter", f"There is no {name} {value[:100]!r}. Use: {listed}.")
    return value


def following(visible: QuerySet[R], after: str, oldest_first: bool) -> Q:
    """A row's id is the cursor: rows are never deleted, and their place never changes."""
    try:
        last = visible.filter(id=UUID(after)).first()
    except ValueError:
        last = None
    if last is None:
        raise Invalid("invalid_cursor", "That is no place in this list. Start from its first page.")
    at = last.created_at
    if oldest_first:
        return Q(created_at__gte=at) & (Q(created_at__gt=at) | Q(id__gt=last.id))
    return Q(created_at__lte=at) & (Q(created_at__lt=at) | Q(id__lt=last.id))
