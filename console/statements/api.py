"""Matches of a provider's statement against the ledger, and the differences that they find."""

import base64
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body, FreeText, RequiredReason
from console.http.api.outputs import Output, absolute
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiRouter, ApiViewSet
from ledger.access.actors import May
from ledger.errors import Invalid
from ledger.exports.requests import in_period
from ledger.format import facts as f
from ledger.statements import AGENT, differences, matches, presenting, tables
from ledger.statements.choices import Choices
from workers.actions import statements

Words = Annotated[str, Field(max_length=500)]


class NewMatch(Body):
    file: str
    """The statement, as CSV or xlsx, in base64."""
    name: Words = ""
    """The file's name."""
    tool: Words
    reference: Words
    """A column and a field of the call, as in `source_id=result.id` or `memo=call.key`."""
    amount: Words
    """A column and a field of the call, as in `gross=amount`."""
    since: Words = ""
    """The first day, in UTC, or a time with its offset."""
    until: Words = ""
    """The last day, or the time just after the period."""
    scale: Words = "1"
    """What the statement's amounts are multiplied by: `100` if the tool counts in cents."""
    currency: Words = ""
    """A column and a field of the call, if currencies are to be compared."""
    where: list[Words] = Field([], max_length=50)
    """Which rows count, as in `type=refund` or `type!=fee`."""
    date: Words = ""
    """A column by which to leave out rows that have no call, and are outside the period."""
    decimal_mark: Literal["", ".", ","] = ""
    sheet: Words = ""


class StatementRow(Output):
    row: int
    """Its number, as a spreadsheet shows it."""
    amount: str
    currency: str | None


class ComparedCall(Output):
    intent: UUID
    task: UUID
    status: str
    amount: str | None
    """Null if the call has none, or if it is erased or withheld."""
    currency: str | None


class MatchLine(Output):
    reference: str | None
    statement: list[StatementRow]
    ledger: list[ComparedCall]
    why: f.Discrepancy | None
    detail: str | None


class MatchCounts(Output):
    matched: int
    differing: int
    duplicated: int
    only_in_statement: int
    only_in_ledger: int


class StatementMatch(Output):
    id: UUID
    """Also the id of the task that records it."""
    name: str | None
    sha256: str
    tool: str
    since: datetime | None
    until: datetime | None
    """The time just after the period."""
    rows: int
    counts: MatchCounts
    by: str
    created_at: datetime


class MatchOutcome(StatementMatch):
    left_out: int
    """The rows that were filtered out, or are outside the period."""
    matched: list[MatchLine]
    differing: list[MatchLine]
    duplicated: list[MatchLine]
    only_in_statement: list[MatchLine]
    only_in_ledger: list[MatchLine]


class StatementDifference(MatchLine):
    id: UUID
    match: UUID
    tool: str
    kind: f.DifferenceKind
    at: datetime
    """When the call was sent, or else the row's day, or else the end of the match's period."""
    erased: bool
    """Whether the statement's side of it has been erased."""
    open: bool
    explanation: str | None
    explained_by: str | None
    explained_at: datetime | None


class DifferenceQuery(PageQuery):
    since: str | None = None
    """Only those from this day in UTC, or from this time with its offset."""
    until: str | None = None
    """The last such day, or the time just after the period."""
    match: UUID | None = None
    """All that this match found. Without it, those that nobody has explained."""
    kind: f.DifferenceKind | None = None


class MatchExplanation(RequiredReason):
    kind: f.DifferenceKind


class ExplainedCount(Output):
    explained: int


class Settlement(Body):
    intent: Annotated[UUID, Field(strict=False)]
    attempt: int = Field(ge=1, le=2**31 - 1)
    """The intent's `attempt` when you looked at it."""
    result: Any = None
    """What the tool would have returned."""
    reason: FreeText = ""


class MatchViewSet(ApiViewSet):
    max_body_bytes = tables.MOST_BYTES * 3 // 2

    @extend_schema("create_match", responses={201: MatchOutcome})
    def create(self, request: Request, body: NewMatch) -> HttpResponse:
        """Match a provider's statement against the calls of a tool

        The match is recorded in the ledger. Each list has one entry for each reference.
        """
        self.actor.require(May.MATCH, AGENT)
        try:
            content = base64.b64decode("".join(body.file.split()), validate=True)
        except ValueError:
            raise Invalid("invalid_field", 'The field "file" must be in base64.') from None
        given = body.model_dump(exclude={"file", "name", "where"})
        choices = Choices(**given, where=tuple(body.where))
        match, found = matches.match(self.actor, body.name, content, choices)
        matches.note_shown(self.actor, found)
        location = {"Location": absolute(request, f"{request.path}/{match.id}")}
        reply = presenting.as_json(match, found)
        return HttpResponse(reply, "application/json", 201, headers=location)

    @extend_schema("list_matches", responses=Page[StatementMatch])
    def list(self, request: Request, query: PageQuery) -> Response:
        """List matches, newest first"""
        found = matches.of(self.actor, self.paginate_queryset(matches.visible(self.actor)))
        return self.get_paginated_response([StatementMatch(**presenting.summary(m)) for m in found])

    @extend_schema("get_match", responses=StatementMatch)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a match"""
        return Response(StatementMatch(**presenting.summary(matches.get(self.actor, id))))

    @extend_schema("explain_match", responses=ExplainedCount)
    @action(["post"], detail=True)
    def explain(self, request: Request, id: UUID, body: MatchExplanation) -> Response:
        """Give one explanation for all of a match's open differences of one kind"""
        rows = differences.open_in(self.actor, matches.get(self.actor, id).id)
        count = differences.explain_all(self.actor, rows.filter(kind=body.kind), body.reason)
        return Response(ExplainedCount(explained=count))


class DifferenceViewSet(ApiViewSet):
    @extend_schema("list_differences", responses=Page[StatementDifference])
    def list(self, request: Request, query: DifferenceQuery) -> Response:
        """List the unexplained differences, or all those of one match"""
        rows = differences.unexplained(self.actor)
        if query.match:
            rows = differences.visible(self.actor).filter(task=query.match)
        rows = rows.filter(in_period(query.since, query.until, "at"))
        rows = rows.filter(kind=query.kind) if query.kind else rows
        lines = presenting.recorded(self.actor, self.paginate_queryset(rows))
        return self.get_paginated_response([StatementDifference(**line) for line in lines])

    @extend_schema("get_difference", responses=StatementDifference)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a difference"""
        [line] = presenting.recorded(self.actor, [differences.get(self.actor, id)])
        return Response(StatementDifference(**line))

    @extend_schema("explain_difference", responses=StatementDifference)
    @action(["post"], detail=True)
    def explain(self, request: Request, id: UUID, body: RequiredReason) -> Response:
        """Explain a difference, which takes it off Attention"""
        differences.explain(self.actor, id, body.reason)
        return self.retrieve(request, id)

    @extend_schema("settle_difference", responses=StatementDifference)
    @action(["post"], detail=True)
    def settle(self, request: Request, id: UUID, body: Settlement) -> Response:
        """Record that a call in doubt happened, since the statement shows it"""
        statements.settle(self.actor, id, body.intent, body.attempt, body.result, body.reason)
        return self.retrieve(request, id)


router = ApiRouter()
router.register("matches", MatchViewSet)
router.register("differences", DifferenceViewSet)
