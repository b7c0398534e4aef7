"""The list of approval requests, one request with its votes, and an approver's edit."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import get_args
from uuid import UUID

from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse

from approvals.requests import edits, inboxes, rounds, signatures, votes
from approvals.requests.lifecycle import MAX_ARGUMENT_BYTES
from console.approvals import outlook
from console.approvals.forms import EditForm, VoteForm
from console.http.pages import actors, attention, listing, values
from console.http.pages import passkeys as browser
from console.http.pages.page import Context, PageRequest, page_view, why_not
from console.timeline import differences, history
from counterfoil import codec
from ledger.access import passkeys
from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format.state import ApprovalState, ApprovalStatus, State, TaskState, VoteState
from ledger.models import Approval, Definition, Intent, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions, timeline

_INBOX = (May.APPROVE, inboxes.inbox)
_LIST = listing.Listing(
    Approval, "approvals/list.html", get_args(ApprovalStatus), "pending", _INBOX
)
_RENEWALS = (f.EditProposed, f.EditRefused, f.IntentRevised, f.IntentRuled)


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    return _LIST.respond(page)


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    if done := _decide(page, id, lambda: _vote(page, id)):
        return done
    row = page.actor.get(Approval, id)
    task = page.actor.get(Task, row.task)
    state = tables.load_call(task.id, row.intent)
    approval, now = state.approvals[id], clock.now()
    status = _status(approval, now)
    ahead = outlook.Outlook()
    if approval.is_live and status != "expired":
        ahead = outlook.of(page.actor, state.task, state.intents[row.intent], now)
    has_voted = any(vote.actor == page.actor.id for vote in approval.votes)
    known: Context = {
        "status": status,
        "outlook": ahead,
        "next_request": attention.next_url(page, "approval", row) if has_voted else None,
    }
    if approval.signed and status == "pending":
        known |= _signing(page, approval)
    undecidable = attention.without_decider(page, [page.board.find("approval", str(id))])
    shown = (task.seq, row.votes, undecidable, known)
    return page.live(
        "approvals/detail.html", shown, lambda: known | _describe(page, task, row, state, status)
    )


def _status(approval: ApprovalState, now: datetime) -> ApprovalStatus:
    """A request expires at its time, though the watchdog may record that a little later."""
    is_overdue = approval.expires_at is not None and approval.expires_at <= now
    return "expired" if approval.is_live and is_overdue else approval.status


def _decide(page: PageRequest, id: UUID, act: Callable[[], None]) -> HttpResponse | None:
    """Act on a POST, and return to the same request, whose page says what the person decided.

    Going on to the next request would put its Approve button under a second click. A flashed
    message could not name the call either, since messages are stored unencrypted.
    """
    page.submit(act)
    if page.is_post and not page.refusal:
        return HttpResponseRedirect(reverse("approval", args=[id]), status=303)
    return None


def _vote(page: PageRequest, id: UUID) -> None:
    cast = next((cast for kind, cast in votes.BY_KIND.items() if kind == page.action), None)
    if cast is None:
        raise Invalid("unknown_action", "Choose to approve, to request changes or to reject.")
    form, signature = page.read(VoteForm), browser.answer(page.request)
    cast(page.actor, id, form["digest"], form["reason"], form["stage"], signature)


def _signing(page: PageRequest, request: ApprovalState) -> Context:
    """What each button has signed. It is in the page already, so that a vote takes one touch."""
    voter = page.actor.id
    keys = passkeys.usable(voter)
    signs = {
        kind: browser.to_sign(keys, signatures.challenge(request, request.stage, voter, kind))
        for kind in votes.BY_KIND
    }
    return {"signs": signs if keys else None, "wrong_address": browser.wrong_address(page.request)}


@page_view(form=True)
def edit(page: PageRequest, id: UUID) -> HttpResponse:
    actor = page.actor
    row = votes.admit(actor, id, "edit") if page.is_post else actor.get(Approval, id)
    actor.require(May.APPROVE, row.agent)
    task = actor.get(Task, row.task)
    tool = Definition.objects.filter(version=actor.get(Intent, row.intent).version).first()
    schema = tool.document["arguments"] if tool else {}
    form = EditForm(page.request.POST, timeline.part(actor, task, row.arguments), schema)

    def propose() -> None:
        sent = form.read()
        edits.propose(actor, id, sent["digest"], sent["changes"], sent["reason"], sent["stage"])

    if "add_row" not in page.request.POST and (done := _decide(page, id, propose)):
        return done
    state = tables.load_call(task.id, row.intent)
    approval = state.approvals[id]
    # Whoever may reject a request may also edit it.
    barred = why_not(lambda: votes.check_voter(actor, state.task, approval, approve=False))
    context: Context = {
        "approval": approval,
        "task": task,
        "form": form,
        "case": descriptions.cases_of(actor, [task.id]).get(task.id),
        "cannot_edit": barred,
    }
    context |= values.load(actor, task.id, summary=approval.summary, before=approval.before)
    return page.render("approvals/edit.html", context | {"status": _status(approval, clock.now())})


def _describe(page: PageRequest, task: Task, row: Approval, state: State, status: str) -> Context:
    actor = page.actor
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
        "task": task,
        "intent": intent,
        "served": task.agent in page.served,
        **actors.requesters(task),
        **covered,
        **values.load(actor, task.id, summary=approval.summary, explanation=intent.explanation),
        "is_shown": all(value.part.state == "shown" for value in covered.values()),
        "hidden": sum(value.hidden for value in covered.values()),
        "lookalikes": [found for value in covered.values() for found in value.lookalikes],
        "form": page.form(VoteForm),
        "may_read": actor.may_read(task),
        "own_vote": next((vote for vote in approval.votes if vote.actor == actor.id), None),
        **_last_edit(actor, later if status == "void" else earlier),
        "next_round": rounds.following(row) if status == "returned" else None,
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


def _last_edit(actor: Actor, lines: list[history.EventLine]) -> Context:
    """Describe the edit among these events, if there is one, and why it was refused if it was."""
    found: Context = {}
    for line in lines:
        if line.event and isinstance(line.facts, f.EditProposed):
            found = {"edit": line, "is_own_edit": line.event.header.actor == actor.id}
        elif isinstance(line.facts, f.EditRefused):
            found["edit_refusal"] = line.parts["reason"]
    return found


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
    """Return the events that changed the call before this request, and then up to the next."""
    types = [facts.TYPE for facts in (f.ApprovalRequested, *_RENEWALS)]
    between: list[list[history.EventLine]] = [[]]
    position = 0
    for line in history.of_intent(actor, task, intent, types):
        if not isinstance(line.facts, f.ApprovalRequested):
            between[-1].append(line)
            continue
        if line.facts.approval == approval:
            position = len(between)
        between.append([])
    earlier = [line for lines in between[:position] for line in lines]
    return earlier, between[position] if position else []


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
