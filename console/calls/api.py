"""Calls of tools, and verdicts on those in doubt."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api import filters
from console.http.api.inputs import Body, FreeText, RequiredReason
from console.http.api.outputs import BulkItemResult, Output
from console.http.api.pagination import Page, page
from console.http.api.payloads import LARGEST_LISTED, Omitted, fields
from console.http.api.viewsets import ApiRouter, ApiViewSet
from console.policy import rulings
from counterfoil.codec import MAX_BYTES
from ledger import models
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.exports.requests import in_period
from ledger.format import facts as f
from ledger.format.state import IntentStatus
from ledger.viewing.timeline import Payloads
from workers import actions
from workers.actions import settling
from workers.search import similar_calls


class Attempt(Output):
    number: int
    state: Literal["in_flight", "in_doubt", "succeeded", "absent"]
    witness: f.Witness | None
    """Whose word `succeeded` or `absent` rests on."""
    cause: f.Cause | None
    """Why it was in doubt."""
    worker: str
    started_at: datetime
    deadline: datetime
    stopped_at: datetime | None
    """When its sender was known to have stopped. One in doubt without this may still land."""


class Intent(Output):
    id: UUID
    """Also the key that the tool was given for its target, `current_call().key`."""
    task: UUID
    agent: str
    tool: str
    arguments: Any
    """What is sent."""
    requested: Any
    """What the agent asked for, if a person has edited it since."""
    edit: Any
    """Changes that no worker has made into a revision yet."""
    editors: list[str]
    revision: int
    digest: str
    summary: Any
    """The line that the tool's `describe` hook gave."""
    explanation: Any
    """The agent's own note. Nothing has verified it."""
    before: Any
    """The state that the tool's `before` hook saw."""
    ruling: rulings.Ruling
    gate: rulings.Gate | None
    status: IntentStatus
    attempt: int
    """The number of the latest attempt, or 0. A verdict must repeat it."""
    attempts: list[Attempt]
    approval: UUID | None
    next: f.Next | None
    """What will move it on."""
    due_at: datetime | None
    why: f.Handover | None
    """Why it was left to a person."""
    conflict: f.ConflictKind | None
    verification: Literal["owed", "passed", "failed"] | None
    compensation: Literal["possible", "started", "done", "failed"] | None
    finding: Any
    """Why its verification or its compensation failed."""
    flagged: bool
    """It has a conflict or a failed check that nobody has acknowledged."""
    result: Any
    form: f.Form | None
    """`result` is the tool's `value`, JSON `typed` by a person, or only `described` in text."""
    error: Any
    reversal: Any
    """The reason that a person gave, if `status` is `reversed`."""
    created_at: datetime
    status_at: datetime
    omitted: Omitted


class IntentQuery(filters.CallQuery):
    status: IntentStatus | None = None
    flagged: bool | None = None
    tool: str | None = Field(None, pattern=r"^\w[\w.-]{0,99}$")
    since: str | None = None
    """Only those requested from this day in UTC, or from this time with its offset."""
    until: str | None = None
    """The last such day, or the time just after the period."""


class Resolution(Body):
    attempt: int = Field(default_factory=int, ge=1, le=2**31 - 1)
    """The intent's `attempt` when you looked at it. Every verdict but `reversed` needs it."""
    verdict: Literal[f.Verdict, "reversed"]
    result: Any = None
    """Only with `happened`: what the tool would have returned."""
    reason: FreeText = Field(min_length=1)
    """What you checked."""


class ChosenCall(Body):
    id: Annotated[UUID, Field(strict=False)]
    attempt: int | None = Field(None, ge=1, le=2**31 - 1)
    """The intent's `attempt` when you looked at it. A verdict needs it, and a preview gives it."""
    result: Any = None
    """Only with `happened`."""


class BulkReconciliation(Body):
    action: settling.Action
    """`check` runs each readback now. The others are verdicts."""
    intents: list[ChosenCall] = Field(min_length=1, max_length=settling.MOST)
    reason: FreeText = ""
    """What you checked. A verdict needs it."""
    preview: bool = False
    """Change nothing, and only say which would be refused. Results are not looked at."""


class Reconciled(BulkItemResult):
    intent: UUID
    attempt: int | None
    """Its latest attempt before this request."""
    could_still_land: bool
    """An attempt in doubt may yet show at the target, so finding nothing there is no proof."""


class ReconciledCalls(Output):
    results: list[Reconciled]


class SimilarCall(Output):
    intent: Intent
    same_arguments: bool | None
    """Null if they are withheld or too large to compare."""


class IntentViewSet(ApiViewSet):
    @extend_schema("list_intents", responses=Page[Intent])
    def list(self, request: Request, query: IntentQuery) -> Response:
        """List calls of tools, newest first"""
        matching = filters.matching(self.actor, models.Intent, query)
        matching = matching.filter(in_period(query.since, query.until))
        if query.flagged is not None:
            matching = matching.filter(flagged=query.flagged)
        if query.tool is not None:
            matching = matching.filter(tool=query.tool)
        rows = self.paginate_queryset(matching)
        return self.get_paginated_response(_present(self.actor, rows, LARGEST_LISTED))

    @extend_schema("get_intent", responses=Intent)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a call of a tool, with all of its arguments and its outcome"""
        return Response(_present(self.actor, [self.actor.get(models.Intent, id)], MAX_BYTES)[0])

    @extend_schema("resolve_intent", responses=Intent)
    @action(["post"], detail=True)
    def resolve(self, request: Request, id: UUID, body: Resolution) -> Response:
        """Settle a call that is in doubt, or mark one as reversed

        `happened` gives the agent `result`, `retry` runs the call again, and `fail` raises an error
        in the agent. A call that needed approval needs a fresh one to run again.

        `reversed` is for a call that took effect, and was later taken back at its target. It sends
        nothing, and frees the call's business key.
        """
        _check_result(body.result, body.verdict)
        if body.verdict == "reversed":
            actions.reverse(self.actor, id, body.reason)
        elif not body.attempt:
            message = 'The field "attempt" is required. Give the `attempt` that the call shows.'
            raise Invalid("invalid_field", message)
        else:
            actions.resolve(self.actor, id, body.attempt, body.verdict, body.reason, body.result)
        return self.retrieve(request, id)

    @extend_schema("acknowledge_intent", responses=Intent)
    @action(["post"], detail=True)
    def acknowledge(self, request: Request, id: UUID, body: RequiredReason) -> Response:
        """Close a call's conflict or failed check"""
        actions.acknowledge(self.actor, id, body.reason)
        return self.retrieve(request, id)

    @extend_schema("check_intent", responses=Intent)
    @action(["post"], detail=True)
    def check(self, request: Request, id: UUID) -> Response:
        """Have a call in doubt checked again now

        A worker runs the tool's readback. If that proves the call absent, it is sent again.
        """
        actions.check_again(self.actor, id)
        return self.retrieve(request, id)

    @extend_schema("reconcile_intents", responses=ReconciledCalls)
    @action(["post"], detail=False)
    def bulk(self, request: Request, body: BulkReconciliation) -> Response:
        """Check or settle many calls in doubt

        Each has an event and a result of its own, and one that is refused stops no other.
        """
        for chosen in body.intents:
            _check_result(chosen.result, body.action)
        calls = [settling.SelectedCall(**dict(chosen)) for chosen in body.intents]
        if body.preview:
            outcomes = settling.preview(self.actor, body.action, calls)
        else:
            outcomes = settling.apply(self.actor, body.action, calls, body.reason)
        results = [Reconciled.model_validate(outcome) for outcome in outcomes]
        return Response(ReconciledCalls(results=results))

    @extend_schema("list_similar_intents", responses=Page[SimilarCall])
    @action(detail=True)
    def similar(self, request: Request, id: UUID) -> Response:
        """List the calls of the same tool that are nearest in time"""
        found = similar_calls.calls(self.actor, self.actor.get(models.Intent, id))
        shown = _present(self.actor, [other.row for other in found], LARGEST_LISTED)
        pairs = zip(shown, found, strict=True)
        return page(SimilarCall.of(other, intent=intent) for intent, other in pairs)


def _check_result(result: object, verdict: str) -> None:
    if result is not None and verdict != "happened":
        raise Invalid(
            "invalid_field",
            f'The field "result" goes only with the verdict happened, not with {verdict}. '
            "Leave it out, or change the verdict.",
        )


def _present(actor: Actor, rows: Sequence[models.Intent], largest: int) -> list[Intent]:
    wanted = [(row.task, part) for row in rows for part in _parts(row).values()]
    payloads = Payloads(actor, wanted, largest)
    return [
        Intent.of(row, attempt=len(row.attempts), **fields(payloads, row.task, **_parts(row)))
        for row in rows
    ]


def _parts(row: models.Intent) -> dict[str, str | None]:
    names = ("arguments", "edit", "summary", "explanation", "before", "finding", "result", "error")
    requested = None if row.requested == row.arguments else row.requested
    parts = {name: getattr(row, name) for name in names}
    return parts | {"requested": requested, "reversal": row.reversal}


router = ApiRouter()
router.register("intents", IntentViewSet)
