"""Requests for approval, and votes on them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.requests import edits, inboxes, rounds, votes
from console.http.api import filters
from console.http.api.inputs import Body, FreeText
from console.http.api.outputs import Output
from console.http.api.pagination import Page
from console.http.api.payloads import LARGEST_LISTED, Omitted, fields, titles
from console.http.api.viewsets import ApiRouter, ApiViewSet
from console.policy import rulings
from counterfoil.codec import MAX_BYTES
from ledger import models
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.format.state import ApprovalStatus
from ledger.store import tables
from ledger.viewing.timeline import Payloads


class Vote(Output):
    actor: str
    actor_name: str
    approve: bool
    stage: int
    at: datetime
    reason: Any
    signed: bool
    """Whether the voter's passkey signed it."""
    omitted: Omitted


class Approval(Output):
    id: UUID
    task: UUID
    title: str | None
    """The task's."""
    intent: UUID
    agent: str
    tool: str
    arguments: Any
    """What the tool will be called with, by name."""
    digest: str
    """Names this exact call. A vote must repeat it."""
    revision: int
    summary: Any
    """The line that the tool's `describe` hook gave."""
    before: Any
    """The state that the tool's `before` hook saw. The digest covers it."""
    explanation: Any
    """The agent's own note. Nothing has verified it."""
    ruling: rulings.Ruling
    status: ApprovalStatus
    replaced_by: UUID | None
    """For a `void` request, the one that now stands for its call, once there is one."""
    edit_refusal: Any
    """For a request that an edit made `void`, why the tool or the policy then refused the edit."""
    earlier_rounds: list[UUID]
    """The requests that were sent back for changes before this one, oldest first."""
    quorum: int
    """Of all stages together."""
    stages: list[rulings.ApprovalStage]
    stage: int
    """The stage that it has reached, counted from 1."""
    audience: list[str]
    """The groups whose approvers may decide at this stage. Empty means any approver."""
    barred: list[str]
    """The actors who may not approve it, whatever roles they hold."""
    signed: bool
    """Whether each vote needs the voter's passkey. Such a vote can be cast only in the console."""
    escalated: bool
    escalate_at: datetime | None
    votes: list[Vote]
    used: bool
    """Whether the call has been attempted under this approval."""
    expires_at: datetime | None
    created_at: datetime
    status_at: datetime
    omitted: Omitted


class ApprovalQuery(filters.CallQuery):
    status: ApprovalStatus | None = None
    inbox: bool = False
    """Only those that this account can approve now."""


class Consent(Body):
    digest: str = Field(min_length=1, max_length=200)
    """The `digest` that came with the arguments that you read."""
    stage: int | None = Field(None, ge=1, le=1000)
    """The `stage` that you read. If the request has left it, your decision is refused.

    To approve without it, you must not have been among those asked at an earlier stage.
    """
    reason: FreeText = ""


class Rejection(Consent):
    reason: FreeText = Field(min_length=1)
    """The agent is given this."""


class Edit(Consent):
    changes: dict[str, Any]
    """The new value of each argument that is to change, by name."""
    reason: FreeText = Field(min_length=1)
    """The next approver is shown this."""


class ApprovalViewSet(ApiViewSet):
    @extend_schema("list_approvals", responses=Page[Approval])
    def list(self, request: Request, query: ApprovalQuery) -> Response:
        """List requests for approval, newest first"""
        matching = filters.matching(self.actor, models.Approval, query)
        if query.inbox:
            matching = matching.filter(id__in=inboxes.inbox(self.actor).values("id"))
        rows = self.paginate_queryset(matching)
        return self.get_paginated_response(_present(self.actor, rows, LARGEST_LISTED))

    @extend_schema("get_approval", responses=Approval)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a request for approval, with all of its arguments"""
        return Response(_present(self.actor, [self.actor.get(models.Approval, id)], MAX_BYTES)[0])

    @extend_schema("approve", responses=Approval)
    @action(["post"], detail=True)
    def approve(self, request: Request, id: UUID, body: Consent) -> Response:
        """Approve a call

        Once its quorum has approved, it is sent if no stop holds it and the policy still allows it.
        Those who are `barred`, or outside its `audience`, cannot approve.
        """
        votes.approve(self.actor, id, body.digest, body.reason, body.stage)
        return self.retrieve(request, id)

    @extend_schema("reject", responses=Approval)
    @action(["post"], detail=True)
    def reject(self, request: Request, id: UUID, body: Rejection) -> Response:
        """Reject a call

        One rejection is final.
        """
        votes.reject(self.actor, id, body.digest, body.reason, body.stage)
        return self.retrieve(request, id)

    @extend_schema("request_changes", responses=Approval)
    @action(["post"], detail=True, url_path="request-changes")
    def request_changes(self, request: Request, id: UUID, body: Rejection) -> Response:
        """Send a call back for changes

        It does not run. The agent gets `reason`, and its code decides whether to propose another.
        """
        votes.request_changes(self.actor, id, body.digest, body.reason, body.stage)
        return self.retrieve(request, id)

    @extend_schema("edit_approval", responses=Approval)
    @action(["post"], detail=True)
    def edit(self, request: Request, id: UUID, body: Edit) -> Response:
        """Change a call's arguments

        The request becomes `void`. Once a worker has made the revision, or refused the edit,
        `replaced_by` names a new request with no votes. After a refusal, that has the unedited
        arguments, and `edit_refusal` says why.
        """
        edits.propose(self.actor, id, body.digest, body.changes, body.reason, body.stage)
        return self.retrieve(request, id)


def _present(actor: Actor, rows: Sequence[models.Approval], largest: int) -> list[Approval]:
    intents = models.Intent.objects.in_bulk([row.intent for row in rows])
    parts: dict[UUID, dict[str, str | None]] = {}
    refusals = edits.refusals(actor, rows)
    for row in rows:
        parts[row.id] = {"arguments": row.arguments, "summary": row.summary, "before": row.before}
        parts[row.id]["explanation"] = getattr(intents.get(row.intent), "explanation", None)
        parts[row.id]["edit_refusal"] = refusals.get(row.id)
    all_votes = [(row.task, vote) for row in rows for vote in row.votes]
    names = accounts.names(vote["actor"] for _, vote in all_votes)
    wanted = [(row.task, part) for row in rows for part in parts[row.id].values()]
    payloads = Payloads(
        actor, wanted + [(task, vote["reason"]) for task, vote in all_votes], largest
    )
    task_titles = titles(actor, [row.task for row in rows])
    earlier = rounds.earlier(rows)

    def present_vote(task: UUID, vote: dict[str, Any]) -> Vote:
        shown = vote | fields(payloads, task, reason=vote["reason"])
        return Vote(**shown, actor_name=names[vote["actor"]], signed=bool(vote.get("signature")))

    def present(row: models.Approval) -> Approval:
        intent = intents.get(row.intent)
        return Approval.of(
            row,
            title=task_titles.get(row.task),
            earlier_rounds=[request.id for request in earlier[row.id]],
            audience=tables.APPROVALS.of(row).audience,
            replaced_by=intent.approval if intent and row.status == "void" else None,
            votes=[present_vote(row.task, vote) for vote in row.votes],
            **fields(payloads, row.task, **parts[row.id]),
        )

    return list(map(present, rows))


router = ApiRouter()
router.register("approvals", ApprovalViewSet)
