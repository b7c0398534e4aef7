"""Requests for approval. The form names the digest of the very arguments that were shown."""

from collections.abc import Callable, Sequence
from typing import get_args
from uuid import UUID

from django.http import HttpResponse

from approvals.requests import inboxes, rounds, votes
from approvals.requests.lifecycle import MAX_ARGUMENT_BYTES
from console.attention import next_item
from console.attention.views import rows, stranded
from console.http.pages import listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import differences, history
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import Invalid, Refusal
from ledger.format import facts as f
from ledger.format.state import ApprovalState, ApprovalStatus, TaskState, VoteState
from ledger.models import Approval, Intent, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions, timeline

_LIST = listing.Listing(
    Approval,
    "approvals/list.html",
    get_args(ApprovalStatus),
    "pending",
    (May.APPROVE, inboxes.inbox),
)
_VOTES: dict[str, tuple[Callable[[Actor, UUID, str, str], None], str]] = {
    "approve": (votes.approve, "approved"),
    "reject": (votes.reject, "rejected"),
    "request_changes": (votes.request_changes, "requested changes to"),
}
_RENEWALS = (f.EditProposed, f.EditRefused, f.IntentRevised, f.IntentRuled)
_LEAD_UP = 10


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    return _LIST.respond(page)


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    if done := page.submit(lambda: _vote(page, id)):
        return done
    row = page.actor.get(Approval, id)
    task = page.actor.get(Task, row.task)
    overdue = row.status == "pending" and row.expires_at and row.expires_at <= clock.now()
    status = "expired" if overdue else row.status
    state = (task.seq, status, row.votes, stranded.includes(page, "approval", id))
    return page.live("approvals/detail.html", state, lambda: _describe(page, task, row, status))


def _vote(page: PageRequest, id: UUID) -> Done:
    if page.field("action") not in _VOTES:
        raise Invalid("unknown_action", "Choose to approve, to request changes or to reject.")
    act, did = _VOTES[page.field("action")]
    act(page.actor, id, page.field("digest"), page.field("reason"))
    row = page.actor.get(Approval, id)
    return next_item.to_next(page, f"You {did} {row.tool}.", "approval", row)


def _describe(page: PageRequest, task: Task, row: Approval, status: str) -> Context:
    actor = page.actor
    state = tables.load(task.id, row.intent)
    approval = state.approvals[row.id]
    intent = actor.get(Intent, row.intent)
    after = max(intent.seq - 1 - _LEAD_UP, 0)
    # What the digest covers is shown whole, whatever its size.
    covered = values.load(
        actor, task.id, codec.MAX_BYTES, arguments=approval.arguments, before=approval.before
    )
    earlier, later = _renewals(actor, task, intent, approval.id)
    return {
        "approval": approval,
        "status": status,
        "task": task,
        "intent": intent,
        "served": task.agent in page.served,
        **history.requesters(task),
        **covered,
        **values.load(actor, task.id, summary=approval.summary, explanation=intent.explanation),
        "is_shown": all(value.part.state == "shown" for value in covered.values()),
        "hidden": sum(value.hidden for value in covered.values()),
        "stages": stages(actor, task, [approval])[approval.id],
        "missing": approval.current_stage.quorum
        - sum(vote.stage == approval.stage for vote in approval.votes),
        "barred": _barred(state.task, approval),
        "cannot_approve": bar(actor, state.task, approval, approve=True),
        "cannot_reject": bar(actor, state.task, approval, approve=False),
        "case": descriptions.cases_of(actor, [task.id]).get(task.id),
        "shown": rows.about(page, row.id, "approval") if status == "pending" else None,
        "rounds": _rounds(actor, row),
        "earlier": earlier,
        "later": later if status == "void" else [],
        "lines": history.stretch(actor, task, after, intent.seq - 1 - after),
        "after": after,
    }


def _rounds(actor: Actor, request: Approval) -> list[Context]:
    """Each earlier round, the latest first: its comment, and what the agent then changed."""
    earlier = rounds.earlier([request])[request.id]
    if not earlier:
        return []
    names = history.who(row.votes[-1]["actor"] for row in earlier)
    parts = [row.arguments for row in (*earlier, request)] + [
        r.votes[-1]["reason"] for r in earlier
    ]
    payloads = timeline.Payloads(actor, [(request.task, c) for c in parts], MAX_ARGUMENT_BYTES)

    def value(name: str, commitment: str) -> values.Value:
        return values.present(request.task, name, payloads.get(request.task, commitment))

    proposals = [value("arguments", row.arguments) for row in (*earlier, request)]
    return [
        {
            "number": index + 1,
            "request": row,
            "by": names[row.votes[-1]["actor"]],
            "comment": value("reason", row.votes[-1]["reason"]),
            "changes": differences.between(proposals[index], proposals[index + 1]),
        }
        for index, row in reversed(list(enumerate(earlier)))
    ]


def _barred(task: TaskState, approval: ApprovalState) -> list[tuple[str, str]]:
    """The accounts that may not approve it whatever their roles, each with the reason."""
    names = history.who(actor for actor in approval.barred if actor.startswith("user:"))
    parts = dict.fromkeys(task.requesters, "the task runs for them")
    parts[task.starter] = "they started the task"
    return sorted((name, parts.get(actor, "they edited the call")) for actor, name in names.items())


def _renewals(
    actor: Actor, task: Task, intent: Intent, approval: UUID
) -> tuple[list[history.Line], list[history.Line]]:
    """How the call changed before this request was made, and how it has since."""
    types = [facts.TYPE for facts in (f.ApprovalRequested, *_RENEWALS)]
    earlier: list[history.Line] = []
    later: list[history.Line] = []
    for line in history.of_intent(actor, task, intent, types):
        facts = line.event.facts if line.event else None
        if not isinstance(facts, f.ApprovalRequested):
            later.append(line)
        elif facts.approval == approval:
            earlier, later = later, []
    return earlier, later


def stages(
    actor: Actor, task: Task, requests: Sequence[ApprovalState]
) -> dict[UUID, list[Context]]:
    """For each request its stages, each with its votes: the vote, the voter and the reason."""
    cast = [vote for request in requests for vote in request.votes]
    names = history.who(vote.actor for vote in cast)
    reasons = timeline.Payloads(actor, [(task.id, v.reason) for v in cast], values.INLINE_BYTES)

    def present(vote: VoteState) -> tuple[VoteState, str, values.Value | None]:
        part = reasons.get(task.id, vote.reason) if vote.reason else None
        return vote, names[vote.actor], values.present(task.id, "reason", part) if part else None

    return {
        request.id: [
            {"asks": stage, "votes": [present(v) for v in request.votes if v.stage == number]}
            for number, stage in enumerate(request.stages, 1)
        ]
        for request in requests
    }


def bar(actor: Actor, task: TaskState, approval: ApprovalState, *, approve: bool) -> str:
    """Why this person has no say, if that is so. Whoever may reject may also edit."""
    try:
        votes.check_voter(actor, task, approval, approve=approve)
    except Refusal as refusal:
        return str(refusal)
    return ""
