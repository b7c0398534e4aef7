"""Lists of rows, with filters in the URL and a cursor that skips no row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic
from uuid import UUID

from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Model, Q, QuerySet
from django.http import HttpResponse, QueryDict

from console.http.pages import values
from console.http.pages.forms import QueryForm, TextField, choice
from console.http.pages.page import Context, PageRequest
from ledger.access.actors import Actor, May, R
from ledger.errors import Invalid
from ledger.viewing import descriptions

PAGE = 50
ALL = "all"
INBOX = "inbox"


def columns(row: Model) -> list[Any]:
    """Return a row's values for `page.live`, without those that each event or heartbeat changes."""
    volatile = ("_state", "seq", "head", "lease_until")
    return [value for name, value in vars(row).items() if name not in volatile]


class ListQuery(QueryForm):
    def __init__(self, query: QueryDict, statuses: Sequence[str], agents: Sequence[str]) -> None:
        super().__init__(query)
        common = {"status": choice("status", statuses), "agent": choice("agent", agents)}
        self.fields = {**common, **self.fields, "after": TextField()}


@dataclass(frozen=True)
class Listing(Generic[R]):
    """The list page of requests, of questions or of calls.

    Rows with the status `queue` wait for someone, so they are the default and the oldest is first.
    Other statuses are newest first. A person who has the ability in `inbox` starts at the rows
    that wait for them. `refine` applies the filters that a subclass of `ListQuery` adds.
    """

    model: type[R]
    template: str
    statuses: Sequence[str]
    queue: str
    inbox: tuple[May, Callable[[Actor], QuerySet[R]]] | None = None
    query: type[ListQuery] = ListQuery
    refine: Callable[[Actor, QuerySet[R], Mapping[str, str]], QuerySet[R]] | None = None

    def respond(self, page: PageRequest, **extra: object) -> HttpResponse:
        actor, agents, statuses = page.actor, page.agents(), [*self.statuses, ALL]
        if self.inbox and actor.agents(self.inbox[0]):
            statuses.insert(0, INBOX)
        asked = page.read(self.query, statuses, agents)
        status = asked.get("status", statuses[0])
        found = self._page(actor, status, asked)
        rows = found[:PAGE]

        def describe() -> Context:
            values.add_previews(actor, rows)
            tasks = [getattr(row, "task", row.id) for row in rows]
            cases = descriptions.cases_of(actor, tasks)
            for row, task in zip(rows, tasks, strict=True):
                vars(row)["title"] = cases[task].name if task in cases else None
            return extra | {
                "rows": rows,
                "next": rows[-1].id if len(found) > PAGE else None,
                "asked": asked,
                "status": status,
                "statuses": statuses,
                "agents": agents,
                "filtered": asked.keys() - {"status"} or status not in (ALL, INBOX, self.queue),
            }

        return page.live(self.template, (agents, list(map(columns, found))), describe)

    def _page(self, actor: Actor, status: str, asked: dict[str, str]) -> list[R]:
        rows = visible = actor.visible(self.model)
        if self.inbox and status == INBOX:
            rows = self.inbox[1](actor)
        elif status != ALL:
            rows = rows.filter(status=status)
        if "agent" in asked:
            rows = rows.filter(agent=asked["agent"])
        if self.refine:
            rows = self.refine(actor, rows, asked)
        return page_after(
            rows, visible, asked.get("after"), oldest_first=status in (INBOX, self.queue)
        )


def page_after(
    rows: QuerySet[R], visible: QuerySet[R], after: str | None, *, oldest_first: bool
) -> list[R]:
    """Return a page of `rows`, and one row more if there is a next page.

    The cursor is the id of a row in `visible`. That works because rows are never deleted and their
    order never changes.
    """
    if after:
        try:
            last = visible.get(id=UUID(after))
        except (ValueError, ObjectDoesNotExist):
            message = "That is no place in this list. Start from its first page."
            raise Invalid("invalid_cursor", message) from None
        at = last.created_at
        if oldest_first:
            rows = rows.filter(Q(created_at__gt=at) | Q(id__gt=last.id), created_at__gte=at)
        else:
            rows = rows.filter(Q(created_at__lt=at) | Q(id__lt=last.id), created_at__lte=at)
    order = ("created_at", "id") if oldest_first else ("-created_at", "-id")
    return list(rows.order_by(*order)[: PAGE + 1])
