"""Questions that agents put to people, each answered in a form made from its schema."""

from typing import get_args
from uuid import UUID

from django.http import HttpResponse

from approvals import questions
from console.http.pages import actors, attention, listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view, why_not
from console.http.pages.schema_forms import SchemaForm
from console.questions import complaints
from console.timeline import history
from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import May
from ledger.format.state import QuestionState, QuestionStatus
from ledger.models import Question, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions, timeline

_INBOX = (May.ANSWER, questions.inbox)
_LIST = listing.Listing(
    Question, "questions/list.html", get_args(QuestionStatus), "pending", _INBOX
)


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    return _LIST.respond(page)


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    actor, row = page.actor, page.actor.get(Question, id)
    task = actor.get(Task, row.task)
    if page.is_post:
        actor.require(May.ANSWER, row.agent)
    fields = _fields(page, task, row) if page.is_post else None

    def answer() -> Done | None:
        if not (fields and fields.is_sent):
            return None
        questions.answer(actor, id, fields.read())
        # Stay here, where the answer is shown as it was read. The next question is a link away.
        given = actor.get(Question, id).answer
        return Done("You answered the question.", page.request.path, task.id, ("answer", given))

    if done := page.submit(answer):
        return done
    row = actor.get(Question, id)
    question = tables.QUESTIONS.of(row)
    overdue = question.expires_at and question.expires_at <= clock.now()
    status = "expired" if overdue and question.status == "pending" else question.status
    is_own = question.answered_by == actor.id
    known = {"status": status, "next": is_own and attention.next_url(page, "question", row)}

    def describe() -> Context:
        is_open = status == "pending" and actor.may(May.ANSWER, row.agent)
        form = fields or (_fields(page, task, row) if is_open else None)
        shown = {"fields": form, "complaints": complaints.of(actor, task, row)}
        return _describe(page, task, question) | known | shown

    undecidable = attention.without_decider(page, [page.board.find("question", str(id))])
    return page.live("questions/detail.html", (task.seq, known, undecidable), describe)


def _fields(page: PageRequest, task: Task, row: Question) -> SchemaForm:
    """If it is asked again, the form has the earlier answer, and each complaint by its field."""
    schema = codec.decode(timeline.part(page.actor, task, row.schema))
    earlier = complaints.earlier_answer(page.actor, task, row)
    fields = SchemaForm(schema, page.request.POST, "answer", value=earlier)
    if not fields.is_sent:
        for complaint in complaints.of(page.actor, task, row):
            fields.complain("answer", complaint.path, complaint.message)
    return fields


def _describe(page: PageRequest, task: Task, question: QuestionState) -> Context:
    actor, called = page.actor, accounts.names((*question.to, *question.escalate_to))
    named = {"question": question.arguments, "answer": question.answer}
    parts = values.load(actor, task.id, codec.MAX_BYTES, **named)
    return {
        "asked": question,
        "task": task,
        "case": descriptions.cases_of(actor, [task.id]).get(task.id),
        **actors.requesters(task),
        "words": parts["question"],
        "answer": parts.get("answer"),
        "answerer": actors.names([question.answered_by]).get(question.answered_by or ""),
        "to": [called[name].removeprefix("group:") for name in question.to],
        "escalate_to": [called[name].removeprefix("group:") for name in question.escalate_to],
        "cannot_answer": why_not(lambda: questions.check_answerer(actor, question)),
        "entry": attention.entry_for(page, question.id, "question"),
        **history.lead_up(actor, task, question.seq),
    }
