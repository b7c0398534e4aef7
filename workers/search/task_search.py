"""Narrows a list of tasks by its filters. A filter that cannot be read is refused.

Keys and data subjects are payloads, so they find only tasks whose payloads the actor may read.
"""

import re
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery
from pydantic import BaseModel, ConfigDict

from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE, Actor, May
from ledger.errors import Invalid, not_found
from ledger.exports.requests import period_edge
from ledger.format.state import UNFINISHED, WaitingFor
from ledger.models import Definition, Intent, Tag, Task
from ledger.store import cases, clock

MOST_STAGES = 200


class TaskFilter(BaseModel):
    """What narrows a list of tasks, besides their status, their agent and a search."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    key: str | None = None
    subject: str | None = None
    stage: str | None = None
    label: str | None = None
    overdue: bool | None = None
    """Whether it is unfinished and its stage is past due."""
    waiting_for: WaitingFor | None = None
    """Only those that are waiting, and show this as the reason."""
    ready: bool | None = None
    """Whether it needs only a worker: it is queued, or its timer has run out."""
    tool: str | None = None
    """Only those that called this tool."""
    starter: str | None = None
    """The name of the account that started it, or an actor as `starter` gives it."""
    source: UUID | None = None
    """Only the children, forks and subscribers' tasks that came of this task."""
    since: str | None = None
    """Started on or after this day in UTC, or this time with its offset."""
    until: str | None = None
    """Started on or before this day in UTC, or before this time."""


@dataclass(frozen=True)
class StageCount:
    name: str
    count: int
    overdue: int


def with_status(rows: QuerySet[Task], status: str) -> QuerySet[Task]:
    return rows.filter(status__in=UNFINISHED if status == "unfinished" else [status])


def narrow(actor: Actor, rows: QuerySet[Task], wanted: TaskFilter) -> QuerySet[Task]:
    kinds: tuple[cases.Kind, ...] = ("key", "subject", "stage", "label")
    for name in (*kinds, "tool", "starter", "since", "until"):
        check_text(name, getattr(wanted, name))
    for kind in kinds:
        if word := getattr(wanted, kind):
            rows = rows.filter(id__in=cases.tagged(kind, word))
    if wanted.key or wanted.subject:
        if not actor.agents(May.READ) | actor.agents(May.START):
            actor.require(May.READ)
        rows = rows.filter(actor.readable())
    if wanted.overdue is not None:
        rows = rows.filter(_overdue() if wanted.overdue else ~_overdue())
    if wanted.waiting_for:
        rows = rows.filter(status="waiting", waiting_for=wanted.waiting_for)
    if wanted.ready is not None:
        ready = Q(ready_at__lte=clock.now())
        rows = rows.filter(ready if wanted.ready else ~ready)
    if wanted.tool:
        rows = rows.filter(Exists(_calls_of(actor, wanted.tool).filter(task=OuterRef("id"))))
    if wanted.starter:
        rows = rows.filter(starter=_starter(actor, wanted.starter))
    if wanted.source:
        rows = rows.filter(source=wanted.source)
    since, until = period_edge(wanted.since, "start"), period_edge(wanted.until, "end")
    if since and until and since >= until:
        raise Invalid("invalid_period", "The period ends before it starts. Swap the two.")
    rows = rows.filter(created_at__gte=since) if since else rows
    return rows.filter(created_at__lt=until) if until else rows


def check_text(name: str, text: str | None) -> None:
    if text is not None and (not text.strip() or "\0" in text):
        message = f"The filter {name} is blank or has a NUL in it."
        raise Invalid("invalid_parameter", f"{message} Give it text, or leave it out.")


def stages(rows: QuerySet[Task]) -> list[StageCount]:
    """How many of these tasks are at each stage, the fullest first."""
    tags = Tag.objects.filter(kind="stage", task__in=rows.values("id"))
    late = Q(task__in=Task.objects.filter(_overdue()).values("id"))
    counted = tags.values_list("value").annotate(n=Count("*"), late=Count("kind", filter=late))
    return [StageCount(*row) for row in counted.order_by("-n", "value")[:MOST_STAGES]]


def unfinished_stages(rows: QuerySet[Task]) -> list[StageCount]:
    """The same as `stages`, for tasks that are a small part of the ledger.

    It looks up each task's stage. Given a join, PostgreSQL reads the stage of every task ever run.
    """
    stage = Subquery(Tag.objects.filter(task=OuterRef("id"), kind="stage").values("value")[:1])
    staged = rows.annotate(name=stage).values_list("name")
    counted = staged.annotate(n=Count("*"), late=Count("id", filter=_overdue()))
    fullest = counted.order_by("-n", "name")[: MOST_STAGES + 1]  # One is for those with no stage.
    return [StageCount(*row) for row in fullest if row[0] is not None][:MOST_STAGES]


def tools() -> list[str]:
    named = Definition.objects.filter(kind="tool").values_list("name", flat=True)
    return list(named.distinct().order_by("name"))


def task_id(actor: Actor, digits: str) -> UUID:
    """The id that has these hexadecimal digits, or the only task's that starts with them."""
    first, last = starting_with(digits)
    if first == last:
        return first
    rows = actor.visible(Task).filter(id__range=(first, last)).order_by("id")
    match list(rows.values_list("id", flat=True)[:5]):
        case []:
            raise not_found("task", digits)
        case [only]:
            return only
        case several:
            ids = ", ".join(map(str, several))
            message = f"Several tasks start with {digits}. Give the whole id: {ids}."
            raise Invalid("invalid_parameter", message)


def starting_with(digits: str) -> tuple[UUID, UUID]:
    return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))


def _overdue() -> Q:
    return Q(ended=None, due_at__lte=clock.now())


def _calls_of(actor: Actor, tool: str) -> QuerySet[Intent]:
    """The tool's calls. An account that sees only some agents knows only the tools they called."""
    calls = actor.visible(Intent).filter(tool=tool.strip())
    if not ((actor.may(May.SEE) and tool.strip() in tools()) or calls.exists()):
        message = f"This account knows of no tool named {tool[:100]!r}. Check its spelling."
        raise Invalid("invalid_parameter", message)
    return calls


def _starter(actor: Actor, name: str) -> str:
    name = name.strip()
    if account := accounts.named(name):
        started = actor.visible(Task).filter(starter=account.actor_id)
        if actor.may(May.SEE) or started.exists():
            return account.actor_id
    if name in (COMMAND_LINE.id, "command line"):
        return COMMAND_LINE.id
    if re.fullmatch(r"[a-z]+:\S+", name):
        return name
    message = f"This account knows of no starter {name[:100]!r}. Give the name that signs in."
    raise Invalid("invalid_parameter", message)
