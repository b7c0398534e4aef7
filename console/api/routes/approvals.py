"""Requests for approval, and votes on them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from approvals import votes
from console.api import lists
from console.api.answers import Output
from console.api.inputs import Body, Words
from console.api.lists import Page
from console.api.payloads import LARGEST_LISTED, Omitted, Payloads
from counterfoil._codec import MAX_BYTES
from ledger import accounts, models
from ledger.access import Actor
from ledger.pure.state import ApprovalStatus


class Vote(Output):
    actor: str
    actor_name: str
    approve: bool
    at: datetime
    reason: Any
    omitted: Omitted


class Approval(Output):
    id: UUID
    task: UUID
    intent: UUID
    agent: str
    tool: str
    arguments: Any
    """What the tool will be called with, by name."""
    digest: str
    """Names this exact call. A vote must repeat it."""
    status: ApprovalStatus
    quorum: int
    votes: list[Vote]
    used: bool
    """Whether the call has been attempted under this approval."""
    expires_at: datetime | None
    created_at: datetime
    status_at: datetime
    omitted: Omitted


class ApprovalFilters(lists.CallFilters):
    status: ApprovalStatus | None = None


class Consent(Body):
    digest: str = Field(min_length=1, max_length=200)
    """The `digest` that came with the arguments that you read."""
    reason: Words = ""


class Rejection(Consent):
    reason: Words = Field(min_length=1)
    """The agent is given this."""


def list_approvals(request: HttpRequest, actor: Actor, query: ApprovalFilters) -> Page[Approval]:
    """List requests for approval, newest first"""
    rows, next = lists.page(request, lists.matching(actor, models.Approval, query), query)
    return Page[Approval](results=_present(actor, rows, LARGEST_LISTED), next=next)


def get_approval(actor: Actor, id: UUID) -> Approval:
    """Get a request for approval, with all of its arguments"""
    return _present(actor, [actor.get(models.Approval, id)], MAX_BYTES)[0]


def approve(actor: Actor, id: UUID, body: Consent) -> Approval:
    """Approve a call

    It runs once its quorum has approved. Whoever started the task cannot.
    """
    votes.approve(actor, id, body.digest, body.reason)
    return get_approval(actor, id)


def reject(actor: Actor, id: UUID, body: Rejection) -> Approval:
    """Reject a call

    One rejection is final.
    """
    votes.reject(actor, id, body.digest, body.reason)
    return get_approval(actor, id)


def _present(actor: Actor, rows: Sequence[models.Approval], largest: int) -> list[Approval]:
    cast = [(row.task, vote) for row in rows for vote in row.votes]
    names = accounts.names(vote["actor"] for _, vote in cast)
    wanted = [(row.task, row.arguments) for row in rows]
    payloads = Payloads(actor, wanted + [(task, vote["reason"]) for task, vote in cast], largest)

    def present_vote(task: UUID, vote: dict[str, Any]) -> Vote:
        shown = vote | payloads.fields(task, reason=vote["reason"])
        return Vote(**shown, actor_name=names[vote["actor"]])

    return [
        Approval.of(
            row,
            votes=[present_vote(row.task, vote) for vote in row.votes],
            **payloads.fields(row.task, arguments=row.arguments),
        )
        for row in rows
    ]
