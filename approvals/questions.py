"""Questions that agents put to people: who may answer, and what an answer must be."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal
from uuid import UUID

from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet

from counterfoil import codec
from ledger import schemas
from ledger.access import accounts
from ledger.access.actors import Actor, May, agent_filter
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.format import facts as f
from ledger.format.state import QuestionState
from ledger.models import Question
from ledger.store import clock, reading, row_checks, writer
from ledger.store.draft import TaskDraft, text


def ask(
    draft: TaskDraft, id: UUID, address: str, arguments: bytes, options: Mapping[str, Any]
) -> None:
    def after(name: str) -> datetime | None:
        return None if options[name] is None else draft.at + timedelta(seconds=options[name])

    schemas.check_schema(options["schema"], "The form of cf.ask()")
    asked = f.QuestionAsked(
        address=address,
        name="ask",
        question=id,
        to=_audience(options["to"]),
        expires_at=after("expires"),
        escalate_at=after("escalate_after"),
        escalate_to=_audience(options["escalate_to"]),
    )
    schema = codec.encode(options["schema"])
    draft.add(asked, arguments=arguments, schema=schema, complaint=text(options["complaint"]))


def _audience(names: Iterable[object]) -> tuple[str, ...]:
    """Look up groups and accounts. A question for a misspelt name would wait for ever."""
    found = []
    for name in map(str, names):
        if name.isprintable() and (group := Group.objects.filter(name__iexact=name).first()):
            found.append(f"group:{group.name}")
        elif (account := accounts.named(name)) and account.is_active:
            found.append(f"user:{account.id}")
        else:
            message = f"cf.ask() cannot reach {name[:100]!r}: no group or account has that name."
            raise Invalid("unknown_account", f"{message} Ask an admin to add it.")
    return tuple(dict.fromkeys(found))


def _names(actor: Actor) -> list[str]:
    return [actor.id, *(f"group:{group}" for group in actor.groups)]


def pending(now: datetime) -> QuerySet[Question]:
    return Question.objects.filter(status="pending").exclude(expires_at__lte=now)


def addressed_to(actor: Actor) -> Q:
    """The same test as `is_asked`, without the role check, as a database condition."""
    asked = Q(to=[]) | Q(to__has_any_keys=_names(actor))
    return asked | Q(escalated=True, escalate_to__has_any_keys=_names(actor))


def inbox(actor: Actor) -> QuerySet[Question]:
    """The open questions that this actor can answer now."""
    return pending(clock.now()).filter(agent_filter(actor.agents(May.ANSWER)), addressed_to(actor))


def is_asked(actor: Actor, question: QuestionState) -> bool:
    named = not question.audience or not set(_names(actor)).isdisjoint(question.audience)
    return named and actor.may(May.ANSWER, question.agent)


def check_answerer(actor: Actor, question: QuestionState) -> None:
    actor.require(May.ANSWER, question.agent)
    if not is_asked(actor, question):
        raise Forbidden("not_asked", f"This question is for {' or '.join(audience(question))}.")


def audience(question: QuestionState) -> list[str]:
    called = accounts.names(question.audience)
    return [called[name].removeprefix("group:") for name in question.audience]


def answer(actor: Actor, id: UUID, value: object) -> None:
    """Record the answer, which must be JSON that fits the question's schema."""
    row = actor.get(Question, id)
    actor.require(May.ANSWER, row.agent)

    def decide(draft: TaskDraft) -> None:
        question = draft.state.questions.get(id)
        if question is None or _is_past(question.expires_at, draft):
            status = "expired" if question else Question.objects.get(id=id).status
            message = f"This question is already {status}. Nothing was changed."
            raise Conflict("already_answered", message)
        row_checks.require_request(question, draft.after.seq)
        expire_or_escalate(draft, id)
        check_answerer(actor, draft.state.questions[id])
        schema = codec.decode(reading.part(row.task, question.schema))
        schemas.check(schema, value, "invalid_answer", "The answer does not fit the form")
        given = {"value": value, "by": accounts.names([actor.id])[actor.id], "at": draft.at}
        answered = f.QuestionAnswered(address=question.address, name="ask", question=id)
        draft.add(answered, ref=question.seq, result=schemas.encode(given, "invalid_answer"))

    writer.append(writer.FromTables(row.task), actor.id, decide)


def expire_or_escalate(draft: TaskDraft, id: UUID) -> None:
    """Expire or escalate the question, if it is time to."""
    question = draft.state.questions.get(id)
    if question is None or question.status != "pending":
        return
    if _is_past(question.expires_at, draft):
        close(draft, question, "expired")
    elif _is_past(question.escalate_at, draft):
        draft.add(f.QuestionEscalated(question=id), ref=question.seq)


def close(draft: TaskDraft, question: QuestionState, why: Literal["expired", "withdrawn"]) -> None:
    if question.status == "pending":
        closed = f.QuestionClosed(
            address=question.address, name="ask", question=question.id, why=why
        )
        draft.add(closed, ref=question.seq)


def _is_past(moment: datetime | None, draft: TaskDraft) -> bool:
    return moment is not None and moment <= draft.at
