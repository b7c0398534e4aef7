"""Questions that agents put to people, and their answers."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import questions
from console.http.api import filters
from console.http.api.inputs import Body
from console.http.api.outputs import Output
from console.http.api.pagination import Page
from console.http.api.payloads import LARGEST_LISTED, Omitted, fields, titles
from console.http.api.viewsets import ApiRouter, ApiViewSet
from counterfoil.codec import MAX_BYTES
from counterfoil.protocol.messages import published_as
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


class QuestionQuery(filters.CallQuery):
    status: QuestionStatus | None = None
    inbox: bool = False
    """Only those that this account can answer now."""


@published_as("Answer")
class AnswerBody(Body):
    value: Any
    """JSON that fits the question's `answer_schema`."""


class QuestionViewSet(ApiViewSet):
    @extend_schema("list_questions", responses=Page[Question])
    def list(self, request: Request, query: QuestionQuery) -> Response:
        """List questions, newest first"""
        matching = filters.matching(self.actor, models.Question, query)
        if query.inbox:
            matching &= questions.inbox(self.actor)
        rows = self.paginate_queryset(matching)
        return self.get_paginated_response(_present(self.actor, rows, LARGEST_LISTED))

    @extend_schema("get_question", responses=Question)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a question, with any answer"""
        row = self.actor.get(models.Question, id)
        return Response(_present(self.actor, [row], MAX_BYTES)[0])

    @extend_schema("answer_question", responses=Question)
    @action(["post"], detail=True)
    def answer(self, request: Request, id: UUID, body: AnswerBody) -> Response:
        """Answer a question

        The first answer counts. The agent gets it with the name of this account.
        """
        questions.answer(self.actor, id, body.value)
        return self.retrieve(request, id)


def _present(actor: Actor, rows: Sequence[models.Question], largest: int) -> list[Question]:
    wanted = [(row.task, part) for row in rows for part in _parts(row).values()]
    payloads = Payloads(actor, wanted, largest)
    task_titles = titles(actor, [row.task for row in rows])
    names = accounts.names(row.answered_by for row in rows if row.answered_by)

    def present(row: models.Question) -> Question:
        given = fields(payloads, row.task, **_parts(row))
        # Both are stored as arguments by name. The reply has only the value.
        for name, key in (("question", "question"), ("answer", "value")):
            given[name] = given[name] and given[name][key]
        return Question.of(
            row,
            title=task_titles.get(row.task),
            audience=tables.QUESTIONS.of(row).audience,
            answered_by_name=names.get(row.answered_by or ""),
            **given,
        )

    return list(map(present, rows))


def _parts(row: models.Question) -> dict[str, str | None]:
    asked = {"question": row.arguments, "answer_schema": row.schema}
    return asked | {"complaint": row.complaint, "answer": row.answer}


router = ApiRouter()
router.register("questions", QuestionViewSet)
