"""The people that a test plays. Each decision is made by a new account, through the real action."""

from typing import Any
from uuid import UUID

from django.contrib.auth.models import Group

from approvals import questions
from approvals.requests import edits, signatures, votes
from console.testing.passkeys import SoftwarePasskey
from ledger.access import accounts, groups
from ledger.access.actors import COMMAND_LINE, Actor, actor_for
from ledger.format import facts as f
from ledger.models import Account, Approval, Intent, Question
from ledger.store import tables
from workers import actions

REASON = "Decided by a test."


def add_group(name: str) -> None:
    if not Group.objects.filter(name=name).exists():
        groups.add(COMMAND_LINE, name)


def _person(by: str | None, audience: tuple[str, ...]) -> Actor:
    group = by or next(iter(audience), None)
    name = f"{group or 'approver'}-{Account.objects.count() + 1}"
    if group:
        add_group(group)
    return actor_for(
        accounts.add(COMMAND_LINE, name, ["approver"], groups=[group] if group else [])
    )


def _vote(id: str, by: str | None, decision: f.VoteKind, reason: str = "") -> None:
    request = tables.APPROVALS.of(Approval.objects.get(id=id))
    voter, signature = _person(by, request.audience), None
    if request.signed:
        challenge = signatures.challenge(request, request.stage, voter.id, decision)
        signature = SoftwarePasskey().enrol(voter).sign(challenge)
    votes.BY_KIND[decision](voter, request.id, request.digest, reason, request.stage, signature)


def approve(id: str, by: str | None) -> None:
    _vote(id, by, "approve")
    while by is None and Approval.objects.get(id=id).status == "pending":
        _vote(id, None, "approve")


def reject(id: str, by: str | None, reason: str) -> None:
    _vote(id, by, "reject", reason)


def request_changes(id: str, by: str | None, comment: str) -> None:
    _vote(id, by, "request_changes", comment)


def edit(id: str, by: str | None, changes: dict[str, Any]) -> None:
    request = tables.APPROVALS.of(Approval.objects.get(id=id))
    editor = _person(by, request.audience)
    edits.propose(editor, request.id, request.digest, changes, REASON)


def answer(id: str, by: str | None, value: object) -> None:
    question = tables.QUESTIONS.of(Question.objects.get(id=id))
    questions.answer(_person(by, tuple(questions.audience(question))), question.id, value)


def resolve(id: UUID, verdict: f.Verdict, result: object) -> None:
    attempt = len(Intent.objects.get(id=id).attempts)
    actions.resolve(COMMAND_LINE, id, attempt, verdict, REASON, result)


def start(agent: str, input: Any) -> str:
    return str(actions.start(COMMAND_LINE, agent, input)[0])


def deliver(agent: str, key: str, name: str, value: object, input: Any) -> str:
    return str(actions.deliver(COMMAND_LINE, agent, key, name, value, input=input)[0])


def signal(id: str, name: str, value: object) -> None:
    actions.signal(COMMAND_LINE, UUID(id), name, value)


def interrupt(id: str, message: str) -> None:
    actions.interrupt(COMMAND_LINE, UUID(id), message)


def cancel(id: str) -> None:
    actions.cancel(COMMAND_LINE, UUID(id))


def kill(id: str) -> None:
    actions.kill(COMMAND_LINE, UUID(id))


def resume(id: str) -> None:
    actions.resume(COMMAND_LINE, UUID(id))


def retry(id: str) -> str:
    return str(actions.retry(COMMAND_LINE, UUID(id)))


def raise_budget(id: str, limits: dict[str, Any]) -> None:
    actions.raise_budget(COMMAND_LINE, UUID(id), **limits)


def fork(id: str, seq: int) -> str:
    return str(actions.fork(COMMAND_LINE, UUID(id), seq))
