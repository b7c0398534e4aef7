"""Questions that agents put to people, each answered in a form made from its schema."""

from typing import get_args
from uuid import UUID

from django.http import HttpResponse, QueryDict

from approvals import questions
from console.attention import next_item
from console.attention.views import rows, stranded
from console.http.pages import listing, schema_forms, values
from console.http.pages.page import Context, Done, PageRequest, page_view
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


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    return _LIST.respond(page)


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    actor, row = page.actor, page.actor.get(Question, id)
    task = actor.get(Task, row.task)
    if page.request.method == "POST":
        actor.require(May.ANSWER, row.agent)
    fields = _form(page, task, row, page.request.POST)

    def answer() -> Done | None:
        if not (fields and fields.is_sent):
            return None
        questions.answer(actor, id, fields.read())
        return next_item.to_next(page, "You answered the question.", "question", row)

    if done := page.submit(answer):
        return done
    question = tables.QUESTIONS.of(actor.get(Question, id))
    overdue = question.expires_at and question.expires_at <= clock.now()
    status = "expired" if overdue and question.status == "pending" else question.status

    def describe() -> Context:
        return _describe(page, task, question) | {"status": status, "fields": fields}

    state = (task.seq, status, stranded.includes(page, "question", id))
    return page.live("questions/detail.html", state, describe)


def _form(
    page: PageRequest, task: Task, row: Question, sent: QueryDict
) -> schema_forms.Form | None:
    if not (page.actor.may(May.ANSWER, row.agent) and (sent or row.status == "pending")):
        return None
    schema = codec.decode(timeline.part(page.actor, task, row.schema))
    return schema_forms.Form(schema, sent, name="answer")


def _describe(page: PageRequest, task: Task, question: QuestionState) -> Context:
    actor, after = page.actor, max(question.seq - 1 - _LEAD_UP, 0)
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
        "cannot_answer": _bar(page, question),
        "shown": rows.about(page, question.id, "question"),
        "lines": history.stretch(actor, task, after, question.seq - 1 - after),
        "after": after,
    }


def _bar(page: PageRequest, question: QuestionState) -> str:
    try:
        questions.check_answerer(page.actor, question)
    except Refusal as refusal:
        return str(refusal)
    return ""
