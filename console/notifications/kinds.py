"""The kinds of notification: which events cause each, what it says, and who gets it.

To add a kind, write one function here. It looks at the current state, and returns None if nobody
needs to act any more. It is called when the event leaves the outbox, and again before each try at
sending.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.urls import reverse

from approvals import questions
from approvals.policy import controls
from approvals.requests import votes
from ledger.access.actors import EVERY_AGENT, Actor, May
from ledger.format import facts as f
from ledger.format.state import ApprovalState
from ledger.models import Approval, Event, Intent, Question, Task
from ledger.store import clock, reading, tables

TEST = "test"


@dataclass(frozen=True)
class Notice:
    """What a notification says. It holds no payload: see `summaries` for the one exception."""

    title: str
    advice: str
    path: str
    is_for: Callable[[Actor], bool]
    agent: str | None = None
    tool: str | None = None
    task: UUID | None = None
    intent: UUID | None = None


Describe = Callable[[Event], Notice | None]


@dataclass(frozen=True)
class NoticeKind:
    name: str
    label: str
    types: tuple[str, ...]
    notice: Describe


KINDS: dict[str, NoticeKind] = {}


def _kind(name: str, label: str, *events: type[f.Facts]) -> Callable[[Describe], Describe]:
    def register(notice: Describe) -> Describe:
        KINDS[name] = NoticeKind(name, label, tuple(facts.TYPE for facts in events), notice)
        return notice

    return register


@_kind("approval", "A call needs approval", f.ApprovalRequested, f.ApprovalAdvanced)
def _request(event: Event) -> Notice | None:
    facts = _facts(event)
    request = _pending_request(facts.approval)
    if request is None or request.stage != getattr(facts, "stage", 1):
        return None
    stage = f" (stage {request.stage} of {len(request.stages)})" if request.stages[1:] else ""
    return _about_request(
        request, f"Approval needed{stage}", "The call will not run until it is approved."
    )


@_kind("question", "An agent asks a question", f.QuestionAsked)
def _question(event: Event) -> Notice | None:
    return _about_question(
        _facts(event).question, "Answer needed", "The task waits until it is answered."
    )


@_kind(
    "escalation", "A request or a question was escalated", f.ApprovalEscalated, f.QuestionEscalated
)
def _escalation(event: Event) -> Notice | None:
    facts = _facts(event)
    if isinstance(facts, f.QuestionEscalated):
        advice = "It was not answered in time, so it was escalated."
        return _about_question(facts.question, "Answer overdue", advice)
    request = _pending_request(facts.approval)
    if not (request and request.escalated and request.current_stage.escalate_to == facts.groups):
        return None
    return _about_request(
        request, "Approval overdue", "It was not decided in time, so it was escalated."
    )


@_kind("doubt", "A call in doubt is left to a person", f.IntentScheduled)
def _doubt(event: Event) -> Notice | None:
    facts = _facts(event)
    waiting = Intent.objects.filter(id=facts.intent, next="person")
    if facts.next != "person" or not (intent := waiting.first()):
        return None
    advice = "Nobody knows whether the call took effect. Check the target and give a verdict."
    return _about_call(intent, "Outcome in doubt", advice)


@_kind(
    "conflict",
    "Outcomes conflict, or a verification or a compensation failed",
    f.CompensationEnded,
    f.IntentConflicted,
    f.IntentVerified,
)
def _conflict(event: Event) -> Notice | None:
    facts = _facts(event)
    flagged = Intent.objects.filter(id=facts.intent, flagged=True)
    match facts:
        case f.IntentConflicted():
            what = "Outcomes conflict"
        case f.IntentVerified(passed=False):
            what = "Verification failed"
        case f.CompensationEnded(undone=False):
            what = "Compensation failed"
        case _:
            return None
    if not (intent := flagged.first()):
        return None
    return _about_call(intent, what, "The target may not be as the agent believes. Check it.")


@_kind("blocked", "A task is blocked", f.TaskBlocked)
def _blocked(event: Event) -> Notice | None:
    if _still_blocked(event) in (None, "damaged"):
        return None
    return _about_task(event, "Task blocked", "It waits to be resumed or killed.", May.OPERATE)


@_kind("failed", "A task failed", f.TaskFailed)
def _failed(event: Event) -> Notice | None:
    return _about_task(event, "Task failed", "It ended with an error.", May.OPERATE)


@_kind("completed", "A task completed", f.TaskCompleted)
def _completed(event: Event) -> Notice | None:
    is_partial = "not_done" in _facts(event).parts
    advice = "It left part of its work undone." if is_partial else "Its result is ready."
    return _about_task(event, "Task completed", advice)


@_kind("ready", "A remote task can go on", f.TaskSummoned)
def _ready(event: Event) -> Notice | None:
    if Task.objects.filter(id=event.chain).exclude(worker=None).exists():
        return None
    return _about_task(event, "Remote task ready", "Its process should enter it again.")


@_kind("stop", "A rule tripped the emergency stop", f.StopEngaged)
def _stop(event: Event) -> Notice | None:
    facts = _facts(event)
    if facts.rule is None or facts.stop not in controls.current().stops:
        return None
    title = f"Emergency stop tripped: {facts.tool}"
    advice = "Too many calls ended in doubt. No new attempt starts until the stop is lifted."
    is_for = _holders(facts.agent, May.STOP)
    return Notice(title, advice, reverse("attention"), is_for, facts.agent, facts.tool)


@_kind("alarm", "The ledger is damaged", f.TaskBlocked, f.AlarmRaised)
def _alarm(event: Event) -> Notice | None:
    advice = "What is stored is not what was written. Open the link to see what is damaged."
    if event.type != f.TaskBlocked.TYPE:
        is_for = _holders(None, May.ADMINISTER, May.AUDIT)
        return Notice(
            "Integrity alarm: the ledger failed a check", advice, "/audit/integrity/", is_for
        )
    if _still_blocked(event) != "damaged":
        return None
    return _about_task(event, "Integrity alarm, task damaged", advice, May.OPERATE, May.AUDIT)


def test_notice() -> Notice:
    advice = "An admin asked for this message. Nothing needs you."
    is_for = _holders(None, May.ADMINISTER)
    return Notice("Test from Counterfoil", advice, reverse("notifications"), is_for)


def _facts(event: Event) -> Any:
    return reading.event(event.chain, event.seq).facts


def _holders(agent: str | None, *abilities: May) -> Callable[[Actor], bool]:
    """A test for whether an actor has any of these abilities on the agent, or on all agents."""
    return lambda actor: any(actor.may(ability, agent or EVERY_AGENT) for ability in abilities)


def _pending_request(id: UUID) -> ApprovalState | None:
    rows = Approval.objects.filter(id=id, status="pending").exclude(expires_at__lte=clock.now())
    return next(map(tables.APPROVALS.of, rows), None)


def _about_request(request: ApprovalState, what: str, advice: str) -> Notice:
    may_approve = functools.partial(votes.may_approve, approval=request)
    title = f"{what}: {request.tool}, called by {request.agent}"
    path = reverse("approval", args=[request.id])
    about = request.agent, request.tool, request.task, request.intent
    return Notice(title, advice, path, may_approve, *about)


def _about_question(id: UUID, what: str, advice: str) -> Notice | None:
    rows = Question.objects.filter(id=id, status="pending").exclude(expires_at__lte=clock.now())
    if not (question := next(map(tables.QUESTIONS.of, rows), None)):
        return None
    return Notice(
        f"{what}: a question from {question.agent}",
        advice,
        reverse("question", args=[id]),
        lambda actor: questions.is_asked(actor, question),
        question.agent,
        task=question.task,
    )


def _about_call(intent: Intent, what: str, advice: str) -> Notice:
    title = f"{what}: {intent.tool}, called by {intent.agent}"
    path, is_for = reverse("intent", args=[intent.id]), _holders(intent.agent, May.RECONCILE)
    return Notice(title, advice, path, is_for, intent.agent, intent.tool, intent.task, intent.id)


def _still_blocked(event: Event) -> str | None:
    why: str = _facts(event).why
    return why if Task.objects.filter(id=event.chain, blocked=why, ended=None).exists() else None


def _about_task(event: Event, what: str, advice: str, *abilities: May) -> Notice:
    path, is_for = reverse("task", args=[event.chain]), _holders(event.agent, *abilities)
    return Notice(f"{what}: {event.agent}", advice, path, is_for, event.agent, task=event.chain)
