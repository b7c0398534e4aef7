"""A task's events as lines of a timeline. The number of queries does not grow with the lines."""

import functools
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from django.urls import reverse
from django.utils.html import format_html

from console.http.pages import text, values
from console.tasks import conversations
from console.timeline import differences, sentences
from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.format import records
from ledger.format.events import Event
from ledger.models import Intent, Task
from ledger.store import cases
from ledger.viewing import timeline

PAGE = 100
LARGEST = 4 * 1024
_CONTEXT = 10
"""How many events come before the one that a link leads to."""
_WORDS = ("reason", "error", "detail", "finding", "text")
_HEADLINE = (*_WORDS, "value", "result", "arguments", "input", "state")
_EMPTY = (b"null", b"[]", b"{}")
_OF_A_CALL = (
    "seq",
    "tool",
    "status",
    "flagged",
    "arguments",
    "compensation",
    "created_at",
    "status_at",
)
_ECHOES = ("vote", "changes", "verdict", "refused", "attempts_spent")
"""An intent that ends for one of these has the reason of the event just before."""


@dataclass(frozen=True)
class Line:
    seq: int
    sentence: str
    tone: str
    icon: str
    event: Event | None = None
    who: str = ""
    parts: dict[str, values.Value] = field(default_factory=dict)
    links: list[tuple[str, str]] = field(default_factory=list)
    changes: list[differences.Difference] = field(default_factory=list)
    call: Intent | None = None

    is_unit = False

    @property
    def facts(self) -> f.Facts | None:
        return self.event.facts if self.event else None

    @property
    def remark(self) -> str:
        """A model's reply or a case, in words."""
        name = "result" if isinstance(self.facts, f.ModelReplied) else "case"
        if name not in self.parts or (content := self.parts[name].part.content) is None:
            return ""
        if name == "result":
            return conversations.gist(codec.plain(content))
        case = cases.Case.of(content)
        return " · ".join(filter(None, (case.stage and f"Stage: {case.stage}", case.name)))

    @property
    def at(self) -> datetime | None:
        return self.event.header.at if self.event else None

    @property
    def headline(self) -> values.Value | None:
        """The part that is worth a glance without opening the event."""
        facts = self.facts
        if self.changes or (
            isinstance(facts, f.IntentRejected | f.IntentFailed) and facts.why in _ECHOES
        ):
            return None
        if isinstance(facts, f.ChildStarted | f.MessagePublished):
            return self.parts.get("arguments")
        if isinstance(facts, f.SignalAwaited | f.ChildrenAwaited):
            return None
        value = next((self.parts[name] for name in _HEADLINE if name in self.parts), None)
        return None if value and value.part.content in _EMPTY else value

    @property
    def has_damaged_part(self) -> bool:
        return any(value.part.state == "damaged" for value in self.parts.values())

    @property
    def raw(self) -> dict[str, str]:
        both = {"Header": self.event.header, "Facts": self.event.facts} if self.event else {}
        return {k: json.dumps(records.plain(v), indent=2) for k, v in both.items()}


def stretch(actor: Actor, task: Task, after: int, limit: int = PAGE) -> list[Line]:
    return lines(actor, task, timeline.read(actor, task, after, limit, LARGEST))


def of_intent(actor: Actor, task: Task, intent: Intent, types: Collection[str] = ()) -> list[Line]:
    """Its latest events, and any damage among them. A late outcome may come far down the task."""
    return lines(actor, task, timeline.of_intent(actor, task, intent, types, PAGE, LARGEST))


def link(task: UUID, seq: int, shown: Collection[int] = ()) -> str:
    """To an event in the timeline, without leaving the page if it is among those `shown`."""
    if seq in shown:
        return f"#event-{seq}"
    return f"{_task_page(task)}?after={max(seq - 1 - _CONTEXT, 0)}#event-{seq}"


@functools.lru_cache
def _task_page(task: UUID) -> str:
    return reverse("task", args=[task])


def who(actors: Iterable[str]) -> dict[str, str]:
    """Each actor's name as HTML, fit to begin a sentence."""
    return {actor: _name(actor, name) for actor, name in accounts.names(actors).items()}


def requesters(task: Task) -> dict[str, str | None]:
    """Who started the task, and whom it runs for."""
    names = who(filter(None, (task.starter, task.on_behalf_of)))
    return {"starter": names[task.starter], "runs_for": names.get(task.on_behalf_of or "")}


def _name(actor: str, name: str) -> str:
    kind, _, id = actor.partition(":")
    if kind == "user":
        return format_html('<bdi class="who">{}</bdi>', text.prose(name))
    if kind in ("task", "schedule"):
        return format_html("{} <code>{}</code>", kind.capitalize(), id[:8])
    if id:
        process, dot, child = id.partition(".")
        called = "Remote process" if kind == "remote" else kind.capitalize()
        short = f"{called} {process[:4]}{dot}{child}"
        return format_html('<span title="{}">{}</span>', actor, short)
    return format_html("The {}", name)


def _intent(entry: timeline.Entry) -> UUID | None:
    facts = entry.event.facts if entry.event else None
    return facts.intent if isinstance(facts, f.IntentFacts) else None


def lines(actor: Actor, task: Task, entries: list[timeline.Entry]) -> list[Line]:
    names = who({entry.event.header.actor for entry in entries if entry.event})
    intents = Intent.objects.filter(task=task.id, id__in={_intent(entry) for entry in entries})
    calls: dict[UUID | None, Intent] = {intent.id: intent for intent in intents.only(*_OF_A_CALL)}
    shown = {entry.seq for entry in entries}
    found = [_line(task, entry, names, calls.get(_intent(entry)), shown) for entry in entries]
    revisions = {
        index: entry.event.facts
        for index, entry in enumerate(entries)
        if entry.event and isinstance(entry.event.facts, f.IntentRevised)
    }
    changes = differences.of_revisions(actor, task, list(revisions.values()))
    for index, facts in revisions.items():
        found[index] = replace(
            found[index], changes=changes.get((facts.intent, facts.revision), [])
        )
    return _with_takeovers(found)


def _with_takeovers(found: list[Line]) -> list[Line]:
    lost = False
    for index, line in enumerate(found):
        if lost and isinstance(line.facts, f.TaskClaimed):
            words = format_html("{} took over the task.", line.who)
            found[index] = replace(line, sentence=words, tone="plain", icon="play")
        if isinstance(line.facts, f.TaskClaimed | f.LeaseLost):
            lost = isinstance(line.facts, f.LeaseLost)
    return found


def _line(
    task: Task,
    entry: timeline.Entry,
    names: dict[str, str],
    call: Intent | None,
    shown: Collection[int],
) -> Line:
    if (event := entry.event) is None:
        detail = str(entry.damage).partition(": ")[2]
        return Line(entry.seq, f"Event {entry.seq} cannot be trusted: {detail}", "damaged", "alert")
    say, name = sentences.choose(event.facts), names[event.header.actor]
    return Line(
        entry.seq,
        sentences.write(event.facts, name, call.tool if call else "a tool"),
        say.tone,
        say.icon,
        event,
        name,
        {name: values.present(task.id, name, part) for name, part in entry.parts.items()},
        _links(event.facts) + _leads(task, event, call, shown),
        call=call,
    )


def _leads(
    task: Task, event: Event, call: Intent | None, shown: Collection[int]
) -> list[tuple[str, str]]:
    """Links to what lies behind it. That a call's later events follow its first needs none."""
    facts, seq, cause = event.facts, event.header.seq, event.header.ref
    if isinstance(facts, f.ModelReplied):
        return [("Conversation", reverse("conversation", args=[task.id, seq]))]
    if isinstance(facts, f.CallInherited) and task.source:
        return [("View it there", link(task.source, facts.source_seq))]
    if cause and cause != (call and call.seq):
        return [(f"Cause: event {cause}", link(task.id, cause, shown))]
    return []


def _links(facts: f.Facts) -> list[tuple[str, str]]:
    match facts:
        case f.ApprovalRequested() | f.VoteCast():
            return [("View request", reverse("approval", args=[facts.approval]))]
        case (
            f.IntentCreated()
            | f.AttemptDoubted()
            | f.IntentConflicted()
            | f.IntentResolved()
            | f.IntentVerified(passed=False)
        ):
            return [("View call", reverse("intent", args=[facts.intent]))]
        case f.QuestionAsked() | f.QuestionAnswered():
            return [("View question", reverse("question", args=[facts.question]))]
        case f.CallDeduplicated() | f.CallRefused() if facts.first_task:
            return [("View the first task", reverse("task", args=[facts.first_task]))]
    return []
