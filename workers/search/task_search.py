"""Finds tasks by what people know of them. A filter that cannot be read is refused.

Keys and data subjects are payloads, so they find only tasks whose payloads the actor may read.
"""

import re
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from pydantic import BaseModel, ConfigDict, Field

from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE, Actor, May
from ledger.errors import Invalid, not_found
from ledger.exports.requests import period_edge
from ledger.format.state import UNFINISHED
from ledger.models import Account, Approval, Definition, Intent, Question, Signal, Tag, Task
from ledger.store import cases, clock
from workers.actions.starting import derived_id
from workers.engine.intents import business_keys
from workers.names import owners

MOST_STAGES = 200

_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_START_OF_ID = re.compile(r"[0-9a-f]{8,31}")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_MOST_HITS = 1000


class TaskFilter(BaseModel):
    """What narrows a list of tasks, besides their status and agent."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    q: str | None = Field(None, max_length=1000)
    """An id or its first 8 characters, a key, a business key, an idempotency key, a label or a
    data subject. The id of a call, an approval or a question finds its task."""
    key: str | None = None
    subject: str | None = None
    stage: str | None = None
    label: str | None = None
    overdue: bool | None = None
    """Whether it is unfinished and its stage is past due."""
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
    for name in ("q", *kinds, "tool", "starter", "since", "until"):
        text = getattr(wanted, name)
        if text is not None and (not text.strip() or "\0" in text):
            message = f"The filter {name} is blank or has a NUL in it."
            raise Invalid("invalid_parameter", f"{message} Give it text, or leave it out.")
    for kind in kinds:
        if word := getattr(wanted, kind):
            rows = rows.filter(id__in=cases.tagged(kind, word))
    if wanted.key or wanted.subject:
        if not actor.agents(May.READ) | actor.agents(May.START):
            actor.require(May.READ)
        rows = rows.filter(actor.readable())
    if wanted.q:
        rows = rows.filter(_hits(actor, wanted.q))
    if wanted.overdue is not None:
        rows = rows.filter(_overdue() if wanted.overdue else ~_overdue())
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


def stages(rows: QuerySet[Task]) -> list[StageCount]:
    """How many of these tasks are at each stage, the fullest first."""
    tags = Tag.objects.filter(kind="stage", task__in=rows.values("id"))
    late = Q(task__in=Task.objects.filter(_overdue()).values("id"))
    counted = tags.values_list("value").annotate(n=Count("*"), late=Count("kind", filter=late))
    return [StageCount(*row) for row in counted.order_by("-n", "value")[:MOST_STAGES]]


def tools() -> list[str]:
    named = Definition.objects.filter(kind="tool").values_list("name", flat=True)
    return list(named.distinct().order_by("name"))


def task_id(actor: Actor, digits: str) -> UUID:
    """The id that has these hexadecimal digits, or the only task's that starts with them."""
    first, last = _starting_with(digits)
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


def _starting_with(digits: str) -> tuple[UUID, UUID]:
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


def _hits(actor: Actor, pasted: str) -> Q:
    """Match the text as an id, a key, a label or a subject. Each is one index lookup."""
    tidy = _INVISIBLE.sub("", pasted).strip().strip(_QUOTES).strip()
    spellings = {text for text in (pasted, pasted.strip(), tidy) if text}
    labels = [cases.tag("label", text) for text in spellings]
    labelled = Tag.objects.filter(kind="label", value__in=labels)
    tasks = Task.objects.values_list("id", flat=True)
    ids = _by_id("".join(tidy.lower().split()))
    named = Tag.objects.filter(kind="subject", value=cases.tag("subject", tidy))
    for found in (_by_key(spellings), named.values_list("task", flat=True)):
        ids += tasks.filter(actor.readable(), id__in=found)
    # A label may be on most tasks, so it stays a subquery, which lets the scan stop at one page.
    by_label = Q(id__in=labelled.values("task"))
    return Q(id__in=ids) | by_label if labelled.exists() else Q(id__in=ids)


def _by_id(text: str) -> list[UUID]:
    if whole := _ID.search(text):
        first = last = UUID(whole[0])
    elif _START_OF_ID.fullmatch(start := text.removeprefix("#").replace("-", "")):
        first, last = _starting_with(start)
    else:
        return []
    found = Task.objects.filter(id__range=(first, last)).values_list("id", flat=True)
    others = (
        model.objects.filter(id__range=(first, last)).values_list("task")
        for model in (Intent, Approval, Question)
    )
    return list(found.union(*others)[:_MOST_HITS])


def _by_key(spellings: set[str]) -> QuerySet[Tag, UUID]:
    """Keys are stored hashed together with a tool or an account, so each of those is tried."""
    senders = Q(tokens__isnull=False) | Q(user_permissions__codename="service")
    holders = Account.objects.filter(senders).values_list("id", flat=True).distinct()
    sent = [(Actor(f"user:{id}"), key) for id in holders for key in spellings]
    spaces = {*tools(), *owners.key_spaces()}
    business = [business_keys.keyed_hash(space, key) for space in spaces for key in spellings]
    keyed = Tag.objects.filter(kind="key", value__in=[cases.tag("key", key) for key in spellings])
    receipts = [derived_id("signal", *pair) for pair in sent]
    return keyed.values_list("task", flat=True).union(
        Intent.objects.filter(key__in=business).values_list("task"),
        Task.objects.filter(id__in=[derived_id("task", *pair) for pair in sent]).values_list("id"),
        Signal.objects.filter(receipt__in=receipts).values_list("task"),
    )
