"""Questions that agents put to people, each answered in a form made from its schema."""

from typing import get_args
from uuid import UUID

from django.http import HttpResponse, QueryDict

from approvals import questions
from console.attention import next_item
from console.attention.views import rows, stranded
from console.http.pages import listing, schema_forms, values
from console.http.pages.visit import Context, Done, Visit, page
from console.timeline import history
from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import May
from ledger.errors import Refusal
from ledger.format.state import QuestionState, QuestionStatus
from ledger.models import Question, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions, timeline

_LIST = listing.Listing(
    Question,
    "questions/list.html",
    get_args(QuestionStatus),
    "pending",
    (May.ANSWER, questions.inbox),
)
_LEAD_UP = 10


@page(needs_role=True)
def index(visit: Visit) -> HttpResponse:
    return _LIST.respond(visit)


@page(form=True)
def detail(visit: Visit, id: UUID) -> HttpResponse:
    actor, row = visit.actor, visit.actor.get(Question, id)
    task = actor.get(Task, row.task)
    if visit.request.method == "POST":
        actor.require(May.ANSWER, row.agent)
    fields = _form(visit, task, row, visit.request.POST)

    def answer() -> Done | None:
        if not (fields and fields.is_sent):
            return None
        questions.answer(actor, id, fields.read())
        return next_item.to_next(visit, "You answered the question.", "question", row)

    if done := visit.submit(answer):
        return done
    question = tables.QUESTIONS.of(actor.get(Question, id))
    overdue = question.expires_at and question.expires_at <= clock.now()
    status = "expired" if overdue and question.status == "pending" else question.status

    def describe() -> Context:
        return _describe(visit, task, question) | {"status": status, "fields": fields}

    state = (task.seq, status, stranded.includes(visit, "question", id))
    return visit.live("questions/detail.html", state, describe)


def _form(visit: Visit, task: Task, row: Question, sent: QueryDict) -> schema_forms.Form | None:
    if not (visit.actor.may(May.ANSWER, row.agent) and (sent or row.status == "pending")):
        return None
    schema = codec.decode(timeline.part(visit.actor, task, row.schema))
    return schema_forms.Form(schema, sent, name="answer")


def _describe(visit: Visit, task: Task, question: QuestionState) -> Context:
    actor, after = visit.actor, max(question.seq - 1 - _LEAD_UP, 0)
    called = accounts.names((*question.to, *question.escalate_to))
    parts = values.load(
        actor,
        task.id,
        codec.MAX_BYTES,
        question=question.arguments,
        text=question.complaint,
        answer=question.answer,
    )
    return {
        "asked": question,
        "task": task,
        "case": descriptions.cases_of(actor, [task.id]).get(task.id),
        **history.requesters(task),
        "words": parts["question"],
        "complaint": parts.get("text"),
        "answer": parts.get("answer"),
        "answerer": next(iter(history.who(filter(None, [question.answered_by])).values()), ""),
        "to": [called[name].removeprefix("group:") for name in question.to],
        "escalate_to": [called[name].removeprefix("group:") for name in question.escalate_to],
        "cannot_answer": _bar(visit, question),
        "shown": rows.about(visit, question.id, "question"),
        "lines": history.stretch(actor, task, after, question.seq - 1 - after),
        "after": after,
    }


def _bar(visit: Visit, question: QuestionState) -> str:
    try:
        questions.check_answerer(visit.actor, question)
    except Refusal as refusal:
        return str(refusal)
    return ""
