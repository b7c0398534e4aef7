"""Filters and keyset pages. Rows that arrive between two pages shift nothing."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode
from uuid import UUID

from django.core import signing
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest
from django.utils.encoding import escape_uri_path
from pydantic import ConfigDict, Field

from console.http.api.inputs import Parameters, quoted
from console.http.api.outputs import Output, absolute
from ledger.access.actors import EVERY_AGENT, Actor, May, R
from ledger.errors import Invalid
from ledger.models import Agent, Task

T = TypeVar("T", bound=Output)
M = TypeVar("M", bound=Model)

NEWEST_FIRST = ("-created_at", "-id")


class Page(Output, Generic[T]):
    # pydantic would search the whole stack for each Page[T]'s source, for 0.1 s apiece.
    model_config = ConfigDict(use_attribute_docstrings=False)

    results: list[T]
    next: str | None = Field(description="The absolute URL of the next page, or null on the last.")

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


class Limited(Parameters):
    limit: int = Field(50, ge=1, le=200)
    """The most results on one page."""


class Paging(Limited):
    cursor: str | None = None
    """Where to go on from. Follow `next`, which has it."""


class Filters(Paging):
    """Each list narrows `status` to its own words."""

    status: str | None = None
    agent: str | None = None
    """Only those of this agent."""


class CallFilters(Filters):
    task: UUID | None = None
    """Only those of this task."""


def known_agents(actor: Actor) -> QuerySet[Agent]:
    names = actor.agents(May.SEE) | actor.agents(May.START)
    return Agent.objects.all() if EVERY_AGENT in names else Agent.objects.filter(name__in=names)


def matching(actor: Actor, model: type[R], query: Filters) -> QuerySet[R]:
    """A filter that could match nothing for this actor is refused, not answered with no rows."""
    rows = actor.visible(model)
    if query.status is not None:
        rows = rows.filter(status=query.status)
    if query.agent is not None:
        _check_agent(actor, query.agent)
        if model is not Task:
            actor.require(May.SEE, query.agent)
        rows = rows.filter(agent=query.agent)
    if isinstance(query, CallFilters) and query.task is not None:
        actor.require(May.SEE, _task(actor, query.task).agent)
        rows = rows.filter(Q(task=query.task))
    return rows


def _check_agent(actor: Actor, agent: str) -> None:
    names = sorted(known_agents(actor).values_list("name", flat=True))
    if agent not in names:
        raise Invalid(
            "invalid_parameter",
            f'The parameter "agent" cannot be {quoted(agent)}. '
            f"This account can see: {', '.join(names) or 'no agent'}.",
        )


def _task(actor: Actor, id: UUID) -> Task:
    if task := actor.visible(Task).filter(id=id).first():
        return task
    message = f'The parameter "task" cannot be {id}. This account can see no such task.'
    raise Invalid("invalid_parameter", message)


def page(
    request: HttpRequest, rows: QuerySet[M], query: Paging, order: Sequence[str] = NEWEST_FIRST
) -> tuple[list[M], str | None]:
    """One page of the rows, and the URL of the next. `order` must tell any two rows apart."""
    signer = signing.Signer(salt=f"cursor {request.path}", sep=".")
    if query.cursor is not None:
        try:
            rows = rows.filter(_beyond(order, signer.unsign_object(query.cursor)))
        except signing.BadSignature:
            raise Invalid(
                "invalid_cursor",
                'The parameter "cursor" is not one that this list gave out. '
                "Follow `next` unchanged, or leave the cursor out to start again.",
            ) from None
    found = list(rows.order_by(*order)[: query.limit + 1])
    if len(found) <= query.limit:
        return found, None
    position = [str(getattr(found[-2], column.lstrip("-"))) for column in order]
    return found[:-1], link(request, query, cursor=signer.sign_object(position))


def _beyond(order: Sequence[str], position: Sequence[str]) -> Q:
    past = f"{order[0][1:]}__lt" if order[0].startswith("-") else f"{order[0]}__gt"
    if len(order) == 1:
        return Q((past, position[0]))
    # The first condition is the one that an index can seek to.
    return Q((f"{past}e", position[0])) & (
        Q((past, position[0])) | _beyond(order[1:], position[1:])
    )


def link(request: HttpRequest, query: Parameters, **changes: object) -> str:
    parameters = query.model_dump(exclude_unset=True) | changes
    return absolute(request, f"{escape_uri_path(request.path)}?{urlencode(parameters)}")
