"""Pages of a list. Rows that arrive between two requests cause no repeat and no gap."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from django.core import signing
from django.db.models import Q
from pydantic import ConfigDict, Field
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from console.http.api.inputs import Parameters
from console.http.api.outputs import Output, absolute
from ledger.errors import Invalid

T = TypeVar("T", bound=Output)


class PageBase(Output):
    next: str | None = Field(description="The absolute URL of the next page, or null on the last.")


class Page(PageBase, Generic[T]):
    # pydantic would search the whole stack for each Page[T]'s source, for 0.1 s apiece.
    model_config = ConfigDict(use_attribute_docstrings=False)

    results: list[T]

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


class LimitQuery(Parameters):
    limit: int = Field(50, ge=1, le=200)
    """The most results on one page."""


class PageQuery(LimitQuery):
    cursor: str | None = None
    """Where to go on from. Follow `next`, which has it."""


def page(results: Iterable[Output], next: str | None = None) -> Response:
    """Return a reply in the shape of `Page`."""
    return Response({"results": list(results), "next": next})


def link(request: Request, **changes: object) -> str:
    """Return the absolute URL of this request, with these query parameters replaced."""
    url = absolute(request, request.get_full_path())
    for name, value in changes.items():
        url = replace_query_param(url, name, str(value))
    return url


class KeysetPagination(CursorPagination):
    """Cursor pagination whose cursor holds every column of the view's `ordering`.

    DRF's cursor holds the first column, and an offset among the rows that tie on it. That skips a
    row when an earlier one of the tie leaves the list, as a task does when its status changes.
    The cursor is signed with the list's path, so a client can neither edit it nor use it elsewhere.
    """

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        self.ordering, self.page_size = view.ordering, view.query.limit
        self.signer = signing.Signer(salt=f"cursor {request.path}", sep=".")
        self.request = request
        if view.query.cursor is not None:
            try:
                position = self.signer.unsign_object(view.query.cursor)
            except signing.BadSignature:
                position = []
            if len(position) != len(self.ordering):  # An upgrade may have changed the order.
                raise Invalid(
                    "invalid_cursor",
                    'The parameter "cursor" is not one that this list gave out. '
                    "Follow `next` unchanged, or leave the cursor out to start again.",
                )
            queryset = queryset.filter(_after(self.ordering, position))
        return super().paginate_queryset(queryset, request, view)

    def decode_cursor(self, request: Request) -> None:
        """Give DRF no cursor, because `paginate_queryset` has already applied it."""

    def get_next_link(self) -> str | None:
        if not (self.has_next and self.page):
            return None
        position = [str(getattr(self.page[-1], column.lstrip("-"))) for column in self.ordering]
        return link(self.request, cursor=self.signer.sign_object(position))

    def get_paginated_response(self, data: Iterable[Output]) -> Response:
        return page(data, self.get_next_link())


def _after(ordering: Sequence[str], position: Sequence[str]) -> Q:
    """Match the rows that sort after `position`."""
    column, value = ordering[0].lstrip("-"), position[0]
    lookup = "lt" if ordering[0].startswith("-") else "gt"
    later = Q((f"{column}__{lookup}", value))
    if len(ordering) == 1:
        return later
    # "At or after" comes first, because an index can seek to it. It cannot seek to an OR.
    return Q((f"{column}__{lookup}e", value)) & (later | _after(ordering[1:], position[1:]))
