"""Questions that agents put to people, and their answers."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest

from approvals import questions
from console.http.api import lists
from console.http.api.answers import Output
from console.http.api.inputs import Body
from console.http.api.lists import Page
from console.http.api.payloads import LARGEST_LISTED, Omitted, fields, titles
from console.http.api.routing import route
from counterfoil.codec import MAX_BYTES
from ledger import models
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.format.state import QuestionStatus
from ledger.store import tables
from ledger.viewing.timeline import Payloads


class Question(Output):
    id: UUID
    task: UUID
    title: str | None
    """The task's."""
    agent: str
    question: str | None
    answer_schema: Any
    """The JSON Schema that an answer must fit."""
    complaint: str | None
    """Why the agent could not use the answer to the question before, which this one repeats."""
    status: QuestionStatus
    audience: list[str]
    """Who may answer now, each `group:NAME` or `user:ID`. Empty means any approver or operator."""
    escalated: bool
    escalate_to: list[str]
    escalate_at: datetime | None
    expires_at: datetime | None
    answer: Any
    answered_by: str | None
    answered_by_name: str | None
    created_at: datetime
    status_at: datetime
    omitted: Omitted


class QuestionFilters(lists.CallFilters):
    status: QuestionStatus | None = None
    inbox: bool = False
    """Only those that this account can answer now."""


class Answer(Body):
    value: Any
    """JSON that fits the question's `answer_schema`."""


def list_questions(request: HttpRequest, actor: Actor, query: QuestionFilters) -> Page[Question]:
    """List questions, newest first"""
    matching = lists.matching(actor, models.Question, query)
    if query.inbox:
        matching &= questions.inbox(actor)
    rows, next = lists.page(request, matching, query)
    return Page[Question](results=_present(actor, rows, LARGEST_LISTED), next=next)


def get_question(actor: Actor, id: UUID) -> Question:
    """Get a question, with any answer"""
    return _present(actor, [actor.get(models.Question, id)], MAX_BYTES)[0]


def answer_question(actor: Actor, id: UUID, body: Answer) -> Question:
    """Answer a question

    The first answer counts. The agent gets it with the name of this account.
    """
    questions.answer(actor, id, body.value)
    return get_question(actor, id)


def _present(actor: Actor, rows: Sequence[models.Question], largest: int) -> list[Question]:
    wanted = [(row.task, part) for row in rows for part in _parts(row).values()]
    payloads, named = Payloads(actor, wanted, largest), titles(actor, [row.task for row in rows])
    names = accounts.names(row.answered_by for row in rows if row.answered_by)

    def present(row: models.Question) -> Question:
        given = fields(payloads, row.task, **_parts(row))
        for name, key in (("question", "question"), ("answer", "value")):
            given[name] = given[name] and given[name][key]
        return Question.of(
            row,
            title=named.get(row.task),
            audience=tables.QUESTIONS.of(row).audience,
            answered_by_name=names.get(row.answered_by or ""),
            **given,
        )

    return list(map(present, rows))


def _parts(row: models.Question) -> dict[str, str | None]:
    asked = {"question": row.arguments, "answer_schema": row.schema}
    return asked | {"complaint": row.complaint, "answer": row.answer}


urlpatterns = [
    route("questions", get=list_questions),
    route("questions/<id>", get=get_question),
    route("questions/<id>/answer", post=answer_question),
]
