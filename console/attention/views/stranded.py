"""Requests and questions that wait for someone who has no account."""

from collections.abc import Iterable
from uuid import UUID

from approvals import questions
from approvals.requests import votes
from console.http.pages.page import PageRequest
from ledger.models import Approval, Question
from ledger.store import tables
from workers.attention.items import Item
from workers.attention.sources import Kind


def among(page: PageRequest, found: Iterable[Item]) -> list[str]:
    """Their subjects."""
    subjects = []
    for item in found:
        if item.section != "others":
            continue
        if isinstance(item.row, Approval):
            request = tables.APPROVALS.of(item.row)
            able = (votes.may_approve(person, request) for person in page.people)
        elif isinstance(item.row, Question):
            question = tables.QUESTIONS.of(item.row)
            able = (questions.is_asked(person, question) for person in page.people)
        else:
            continue
        if not any(able):
            subjects.append(item.subject)
    return subjects


def includes(page: PageRequest, kind: Kind, id: UUID) -> bool:
    item = page.board.find(kind, str(id))
    return bool(item and among(page, [item]))
