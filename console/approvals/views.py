"""The list of approval requests, one request with its votes, and an approver's edit."""

from collections.abc import Sequence
from typing import get_args
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from approvals.requests import edits, inboxes, rounds, votes
from approvals.requests.lifecycle import MAX_ARGUMENT_BYTES
from console.approvals.forms import EditForm, VoteForm
from console.http.pages import actors, attention, listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view, why_not
from console.timeline import differences, history
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format.state import ApprovalState, ApprovalStatus, TaskState, VoteState
from ledger.models import Approval, Intent, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions, timeline

_INBOX = (May.APPROVE, inboxes.inbox)
_LIST = listing.Listing(
    Approval, "approvals/list.html", get_args(ApprovalStatus), "pending", _INBOX
)
_VOTES = {
    "approve": (votes.approve, "approved"),
    "reject": (votes.reject, "rejected"),
    "request_changes": (votes.request_changes, "requested changes to"),
}
_RENEWALS = (f.EditProposed, f.EditRefused, f.IntentRevised, f.IntentRuled)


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
    undecidable = attention.without_decider(page, [page.board.find("approval", str(id))])
    state = (task.seq, status, row.votes, undecidable)
    return page.live("approvals/detail.html", state, lambda: _describe(page, task, row, status))


def _vote(page: PageRequest, id: UUID) -> Done:
    if page.action not in _VOTES:
        raise Invalid("unknown_action", "Choose to approve, to request changes or to reject.")
    form, (vote, did) = page.read(VoteForm), _VOTES[page.action]
    vote(page.actor, id, form["digest"], form["reason"])
    row = page.actor.get(Approval, id)
    return attention.to_next(page, f"You {did} {row.tool}.", "approval", row)


@page_view(form=True)
def edit(page: PageRequest, id: UUID) -> HttpResponse:
    actor = page.actor
    row = votes.admit(actor, id, "edit") if page.is_post else actor.get(Approval, id)
    actor.require(May.APPROVE, row.agent)
    task = actor.get(Task, row.task)
    form = EditForm(page.request.POST, timeline.part(actor, task, row.arguments))

    def propose() -> Done:
        sent = form.read()
        edits.propose(actor, id, sent["digest"], sent["changes"], sent["reason"])
        return Done(f"You edited {row.tool}.", reverse("approval", args=[id]))

    if done := page.submit(propose):
        return done
    state = tables.load(task.id, row.intent)
    approval = state.approvals[id]
    # Whoever may reject a request may also edit it.
    barred = why_not(lambda: votes.check_voter(actor, state.task, approval, approve=False))
    context = {"approval": approval, "task": task, "fields": form.arguments, "cannot_edit": barred}
    return page.render("approvals/edit.html", context)


def _describe(page: PageRequest, task: Task, row: Approval, status: str) -> Context:
    actor = page.actor
    state = tables.load(task.id, row.intent)
    approval = state.approvals[row.id]
    intent = actor.get(Intent, row.intent)
    # What the digest covers is shown whole, whatever its size.
    covered = values.load(
        actor, task.id, codec.MAX_BYTES, arguments=approval.arguments, before=approval.before
    )
    earlier, later = _renewals(actor, task, intent, approval.id)
    cast = sum(vote.stage == approval.stage for vote in approval.votes)

    def why_not_vote(approve: bool) -> str:
        return why_not(lambda: votes.check_voter(actor, state.task, approval, approve=approve))

    return {
        "approval": approval,
        "status": status,
        "task": task,
        "intent": intent,
        "served": task.agent in page.served,
        **actors.requesters(task),
        **covered,
        **values.load(actor, task.id, summary=approval.summary, explanation=intent.explanation),
        "is_shown": all(value.part.state == "shown" for value in covered.values()),
        "hidden": sum(value.hidden for value in covered.values()),
        "stages": stages(actor, task, [approval])[approval.id],
        "missing": approval.current_stage.quorum - cast,
        "barred": _barred(state.task, approval),
        "cannot_approve": why_not_vote(approve=True),
        "cannot_reject": why_not_vote(approve=False),
        "case": descriptions.cases_of(actor, [task.id]).get(task.id),
        "entry": attention.entry_for(page, row.id, "approval") if status == "pending" else None,
        "rounds": _rounds(actor, row),
        "earlier": earlier,
        "later": later if status == "void" else [],
        **history.lead_up(actor, task, intent.seq),
    }


def _rounds(actor: Actor, request: Approval) -> list[Context]:
    """Describe the rounds that were sent back, latest first, each with what the agent changed."""
    earlier = rounds.earlier([request])[request.id]
    if not earlier:
        return []
    names = actors.names(row.votes[-1]["actor"] for row in earlier)
    wanted = [(request.task, "arguments", row.arguments) for row in (*earlier, request)]
    proposals = values.previews(actor, wanted, MAX_ARGUMENT_BYTES)
    wanted = [(request.task, "reason", row.votes[-1]["reason"]) for row in earlier]
    comments = values.previews(actor, wanted, MAX_ARGUMENT_BYTES)
    return [
        {
            "number": index + 1,
            "request": row,
            "by": names[row.votes[-1]["actor"]],
            "comment": comments[index],
            "changes": differences.between(proposals[index], proposals[index + 1]),
        }
        for index, row in reversed(list(enumerate(earlier)))
    ]


def _barred(task: TaskState, approval: ApprovalState) -> list[tuple[str, str]]:
    """Name the accounts that may not approve it whatever their roles, each with the reason."""
    names = actors.names(actor for actor in approval.barred if actor.startswith("user:"))
    parts = dict.fromkeys(task.requesters, "the task runs for them")
    parts[task.starter] = "they started the task"
    return sorted((name, parts.get(actor, "they edited the call")) for actor, name in names.items())


def _renewals(
    actor: Actor, task: Task, intent: Intent, approval: UUID
) -> tuple[list[history.EventLine], list[history.EventLine]]:
    """Return the events that changed the call before this request was made, and those after."""
    types = [facts.TYPE for facts in (f.ApprovalRequested, *_RENEWALS)]
    earlier: list[history.EventLine] = []
    later: list[history.EventLine] = []
    for line in history.of_intent(actor, task, intent, types):
        if not isinstance(line.facts, f.ApprovalRequested):
            later.append(line)
        elif line.facts.approval == approval:
            earlier, later = later, []
    return earlier, later


def stages(
    actor: Actor, task: Task, requests: Sequence[ApprovalState]
) -> dict[UUID, list[Context]]:
    """Describe each request's stages and their votes, for `approvals/_stages.html`."""
    cast = [vote for request in requests for vote in request.votes]
    names = actors.names(vote.actor for vote in cast)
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
