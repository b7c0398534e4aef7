"""Requests for approval. The form names the digest of the very arguments that were shown."""

from collections.abc import Callable
from typing import get_args
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from approvals import votes
from console.pages import history, listing, values
from console.pages.visit import Context, Done, Visit, page
from counterfoil import _codec
from ledger import clock, tables
from ledger.access import Actor
from ledger.errors import Invalid, Refusal
from ledger.models import Approval, Intent, Task
from ledger.pure.state import ApprovalState, ApprovalStatus, TaskState

_LIST = listing.Listing(Approval, "approvals/list.html", get_args(ApprovalStatus), "pending")
_VOTES: dict[str, tuple[Callable[[Actor, UUID, str, str], None], str]] = {
    "approve": (votes.approve, "approved"),
    "reject": (votes.reject, "rejected"),
}
_LEAD_UP = 10


@page()
def index(visit: Visit) -> HttpResponse:
    return _LIST.respond(visit)


@page(form=True)
def detail(visit: Visit, id: UUID) -> HttpResponse:
    if done := visit.submit(lambda: _vote(visit, id)):
        return done
    row = visit.actor.get(Approval, id)
    task = visit.actor.get(Task, row.task)
    overdue = row.status == "pending" and row.expires_at and row.expires_at <= clock.now()
    status = "expired" if overdue else row.status
    state = (task.seq, status, row.votes)
    return visit.live("approvals/detail.html", state, lambda: _describe(visit, task, row, status))


def _vote(visit: Visit, id: UUID) -> Done:
    row = visit.actor.get(Approval, id)
    if visit.field("action") not in _VOTES:
        raise Invalid("unknown_action", "Choose to approve or to reject.")
    act, did = _VOTES[visit.field("action")]
    act(visit.actor, id, visit.field("digest"), visit.field("reason"))
    return Done(f"You {did} {row.tool}.", reverse("task", args=[row.task]))


def _describe(visit: Visit, task: Task, row: Approval, status: str) -> Context:
    actor = visit.actor
    state = tables.load(task.id, row.intent)
    approval = state.approvals[row.id]
    intent = actor.get(Intent, row.intent)
    names = history.who([task.starter, *(vote.actor for vote in approval.votes)])
    after = max(intent.seq - 1 - _LEAD_UP, 0)
    return {
        "approval": approval,
        "status": status,
        "task": task,
        "intent": intent,
        "starter": names[task.starter],
        "arguments": values.load(actor, task, "arguments", approval.arguments, _codec.MAX_BYTES),
        "votes": [
            (v, names[v.actor], v.reason and values.load(actor, task, "reason", v.reason))
            for v in approval.votes
        ],
        "missing": approval.quorum - len(approval.votes),
        "cannot_approve": _bar(actor, state.task, approval, approve=True),
        "cannot_reject": _bar(actor, state.task, approval, approve=False),
        "lines": history.stretch(actor, task, after, intent.seq - 1 - after),
        "after": after,
    }


def _bar(actor: Actor, task: TaskState, approval: ApprovalState, *, approve: bool) -> str:
    try:
        votes.check_voter(actor, task, approval, approve=approve)
    except Refusal as refusal:
        return str(refusal)
    return ""
