"""Requests for approval, and votes on them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from approvals.requests import edits, inboxes, rounds, votes
from console.calls import rulings
from console.http.api import lists
from console.http.api.inputs import Body, Words
from console.http.api.lists import Page
from console.http.api.outputs import Output
from console.http.api.payloads import LARGEST_LISTED, Omitted, fields, titles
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
    earlier_rounds: list[UUID]
    """The requests that were sent back for changes before this one, oldest first."""
    quorum: int
    """Of all stages together."""
    stages: list[rulings.Stage]
    stage: int
    """The stage that it has reached, counted from 1."""
    audience: list[str]
    """The groups whose approvers may decide at this stage. Empty means any approver."""
    barred: list[str]
    """The actors who may not approve it, whatever roles they hold."""
    escalated: bool
    escalate_at: datetime | None
    votes: list[Vote]
    used: bool
    """Whether the call has been attempted under this approval."""
    expires_at: datetime | None
    created_at: datetime
    status_at: datetime
    omitted: Omitted


class ApprovalFilters(lists.CallFilters):
    status: ApprovalStatus | None = None
    inbox: bool = False
    """Only those that this account can approve now."""


class Consent(Body):
    digest: str = Field(min_length=1, max_length=200)
    """The `digest` that came with the arguments that you read."""
    reason: Words = ""


class Rejection(Consent):
    reason: Words = Field(min_length=1)
    """The agent is given this."""


class Edit(Consent):
    changes: dict[str, Any]
    """The new value of each argument that is to change, by name."""
    reason: Words = Field(min_length=1)
    """The next approver is shown this."""


def list_approvals(request: HttpRequest, actor: Actor, query: ApprovalFilters) -> Page[Approval]:
    """List requests for approval, newest first"""
    matching = lists.matching(actor, models.Approval, query)
    if query.inbox:
        matching = matching.filter(id__in=inboxes.inbox(actor).values("id"))
    rows, next = lists.page(request, matching, query)
    return Page[Approval](results=_present(actor, rows, LARGEST_LISTED), next=next)


def get_approval(actor: Actor, id: UUID) -> Approval:
    """Get a request for approval, with all of its arguments"""
    return _present(actor, [actor.get(models.Approval, id)], MAX_BYTES)[0]


def approve(actor: Actor, id: UUID, body: Consent) -> Approval:
    """Approve a call

    It runs once its quorum has approved. Those who are `barred`, or outside its `audience`, cannot.
    """
    votes.approve(actor, id, body.digest, body.reason)
    return get_approval(actor, id)


def reject(actor: Actor, id: UUID, body: Rejection) -> Approval:
    """Reject a call

    One rejection is final.
    """
    votes.reject(actor, id, body.digest, body.reason)
    return get_approval(actor, id)


def request_changes(actor: Actor, id: UUID, body: Rejection) -> Approval:
    """Send a call back for changes

    It does not run. The agent gets `reason`, and may propose another call.
    """
    votes.request_changes(actor, id, body.digest, body.reason)
    return get_approval(actor, id)


def edit_approval(actor: Actor, id: UUID, body: Edit) -> Approval:
    """Change a call's arguments

    The request becomes `void`. Once a worker has made the revision, or refused the edit,
    `replaced_by` names a new request with no votes.
    """
    edits.propose(actor, id, body.digest, body.changes, body.reason)
    return get_approval(actor, id)


def _present(actor: Actor, rows: Sequence[models.Approval], largest: int) -> list[Approval]:
    intents = models.Intent.objects.in_bulk([row.intent for row in rows])
    parts = {row.id: _parts(row, intents.get(row.intent)) for row in rows}
    cast = [(row.task, vote) for row in rows for vote in row.votes]
    names = accounts.names(vote["actor"] for _, vote in cast)
    wanted = [(row.task, part) for row in rows for part in parts[row.id].values()]
    payloads = Payloads(actor, wanted + [(task, vote["reason"]) for task, vote in cast], largest)
    named, earlier = titles(actor, [row.task for row in rows]), rounds.earlier(rows)

    def present_vote(task: UUID, vote: dict[str, Any]) -> Vote:
        shown = vote | fields(payloads, task, reason=vote["reason"])
        return Vote(**shown, actor_name=names[vote["actor"]])

    def present(row: models.Approval) -> Approval:
        intent = intents.get(row.intent)
        return Approval.of(
            row,
            title=named.get(row.task),
            earlier_rounds=[request.id for request in earlier[row.id]],
            audience=tables.APPROVALS.of(row).audience,
            replaced_by=intent.approval if intent and row.status == "void" else None,
            votes=[present_vote(row.task, vote) for vote in row.votes],
            **fields(payloads, row.task, **parts[row.id]),
        )

    return list(map(present, rows))


def _parts(row: models.Approval, intent: models.Intent | None) -> dict[str, str | None]:
    own = {"arguments": row.arguments, "summary": row.summary, "before": row.before}
    return own | {"explanation": intent.explanation if intent else None}
