"""A task's events as lines of a timeline. The number of queries does not grow with the lines."""

import functools
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from django.urls import reverse
from django.utils.html import format_html

from console.http.pages import actors, values
from console.timeline import conversations, differences, sentences
from counterfoil import codec
from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.format import records
from ledger.format.events import Event
from ledger.models import Intent, Task
from ledger.store import cases
from ledger.viewing import timeline

PAGE = 100
LARGEST = 4 * 1024  # The bytes of a payload that a timeline loads.
_EVENTS_BEFORE = 10  # How many events are shown before the one that a link or a page is about.
_PROSE = ("reason", "error", "detail", "finding", "text")
_HEADLINE = (*_PROSE, "value", "result", "arguments", "input", "state", "diff")
_NO_HEADLINE = (f.SignalAwaited, f.ChildrenAwaited, f.ConversationRecorded)
_EMPTY = (b"null", b"[]", b"{}")
# A call that ends for one of these causes repeats the reason of the event just before.
_ECHOED = ("vote", "changes", "verdict", "refused", "attempts_spent")


@dataclass(frozen=True)
class EventLine:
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

    @property
    def facts(self) -> f.Facts | None:
        return self.event.facts if self.event else None

    @property
    def remark(self) -> str:
        """A summary of a model's reply, or of a changed case."""
        name = "result" if isinstance(self.facts, f.ModelReplied) else "case"
        if name not in self.parts or (content := self.parts[name].part.content) is None:
            return ""
        if name == "result":
            return conversations.gist(codec.plain(content))
        case = cases.Case.of(content)
        label = case.title or (case.key and f"Key: {case.key}")
        return " · ".join(filter(None, (case.stage and f"Stage: {case.stage}", label)))

    @property
    def at(self) -> datetime | None:
        return self.event.header.at if self.event else None

    @property
    def headline(self) -> values.Value | None:
        """The part that is worth a glance without opening the event."""
        facts = self.facts
        if self.changes or isinstance(facts, _NO_HEADLINE):
            return None
        if isinstance(facts, f.IntentRejected | f.IntentFailed) and facts.why in _ECHOED:
            return None
        if isinstance(facts, f.ChildStarted | f.MessagePublished):
            return self.parts.get("arguments")
        value = next((self.parts[name] for name in _HEADLINE if name in self.parts), None)
        if value and isinstance(facts, f.QuestionAsked | f.QuestionAnswered):
            name = "question" if isinstance(facts, f.QuestionAsked) else "answer"
            return values.present(value.task, name, value.part)
        return None if value and value.part.content in _EMPTY else value

    @property
    def has_damaged_part(self) -> bool:
        return any(value.part.state == "damaged" for value in self.parts.values())

    @property
    def raw(self) -> dict[str, str]:
        both = {"Header": self.event.header, "Facts": self.event.facts} if self.event else {}
        return {k: json.dumps(records.plain(v), indent=2) for k, v in both.items()}


def lead_up(actor: Actor, task: Task, seq: int) -> dict[str, object]:
    """Return the context of `timeline/lead_up.html`: the events just before `seq`."""
    after = max(seq - 1 - _EVENTS_BEFORE, 0)
    entries = timeline.read(actor, task, after, seq - 1 - after, LARGEST)
    return {"lines": lines(actor, task, entries), "after": after}


def of_intent(
    actor: Actor, task: Task, intent: Intent, types: Collection[str] = ()
) -> list[EventLine]:
    """Return a call's latest events, and any damaged events among them."""
    return lines(actor, task, timeline.of_intent(actor, task, intent, types, PAGE, LARGEST))


def link(task: UUID, seq: int, shown: Collection[int] = ()) -> str:
    """Link to an event in its timeline, without leaving the page if it is among those `shown`."""
    if seq in shown:
        return f"#event-{seq}"
    return f"{_task_page(task)}?after={max(seq - 1 - _EVENTS_BEFORE, 0)}#event-{seq}"


@functools.lru_cache
def _task_page(task: UUID) -> str:
    return reverse("task", args=[task])


def _intent(entry: timeline.Entry) -> UUID | None:
    facts = entry.event.facts if entry.event else None
    return facts.intent if isinstance(facts, f.IntentFacts) else None


def lines(actor: Actor, task: Task, entries: list[timeline.Entry]) -> list[EventLine]:
    names = actors.names({entry.event.header.actor for entry in entries if entry.event})
    intents = Intent.objects.filter(task=task.id, id__in={_intent(entry) for entry in entries})
    columns = ("seq", "tool", "status", "flagged", "arguments", "compensation", "created_at")
    calls: dict[UUID | None, Intent] = {call.id: call for call in intents.only(*columns)}
    all_facts = (entry.event.facts for entry in entries if entry.event)
    revisions = [facts for facts in all_facts if isinstance(facts, f.IntentRevised)]
    changes = differences.of_revisions(actor, task, revisions)
    shown = {entry.seq for entry in entries}
    found, lease_lost = [], False
    for entry in _with_long_errors(actor, task, entries):
        call = calls.get(_intent(entry))
        line = describe(entry, task.id, names, call.tool if call else "a tool")
        if entry.event:
            line = replace(line, call=call, links=_links(task, entry.event, call, shown))
        match line.facts:
            case None:
                detail = line.sentence.partition(": ")[2]
                line = replace(line, sentence=f"Event {line.seq} cannot be trusted: {detail}")
            case f.IntentRevised(intent=intent, revision=revision):
                line = replace(line, changes=changes.get((intent, revision), []))
            case f.PromptChanged():
                line = replace(line, changes=differences.of_prompt(line.parts.get("diff")))
            case f.LeaseLost():
                lease_lost = True
            case f.TaskClaimed() if lease_lost:
                words = format_html("{} took over the task.", line.who)
                line = replace(line, sentence=words, tone="plain", icon="play")
                lease_lost = False
        found.append(line)
    return found


def _with_long_errors(
    actor: Actor, task: Task, entries: list[timeline.Entry]
) -> Iterator[timeline.Entry]:
    errors = [(task.id, entry.parts["error"]) for entry in entries if "error" in entry.parts]
    long = values.long_errors(actor, errors)
    for entry in entries:
        error = entry.parts.get("error")
        whole = error and long.get((task.id, error.commitment))
        yield replace(entry, parts=entry.parts | {"error": whole}) if whole else entry


def describe(entry: timeline.Entry, task: UUID, names: dict[str, str], tool: str) -> EventLine:
    """Describe one event of a task, or of the system chain. The line has no links."""
    if entry.event is None:
        return EventLine(entry.seq, str(entry.damage), "damaged", "alert")
    facts, who = entry.event.facts, names[entry.event.header.actor]
    say, words = sentences.choose(facts), sentences.write(facts, who, tool)
    parts = {name: values.present(task, name, part) for name, part in entry.parts.items()}
    return EventLine(entry.seq, words, say.tone, say.icon, entry.event, who, parts)


def _links(
    task: Task, event: Event, call: Intent | None, shown: Collection[int]
) -> list[tuple[str, str]]:
    """Link to what an event is about, and to its cause unless that is the start of its call."""
    facts, cause, links = event.facts, event.header.ref, []
    match facts:
        case f.ModelReplied():
            return [("Conversation", reverse("conversation", args=[task.id, event.header.seq]))]
        case f.CallInherited() if task.source:
            return [("View it there", link(task.source, facts.source_seq))]
        case f.ApprovalRequested() | f.VoteCast():
            links = [("View request", reverse("approval", args=[facts.approval]))]
        case (
            f.IntentCreated()
            | f.AttemptDoubted()
            | f.IntentConflicted()
            | f.IntentResolved()
            | f.IntentReversed()
            | f.IntentVerified(passed=False)
        ):
            links = [("View call", reverse("intent", args=[facts.intent]))]
        case f.QuestionAsked() | f.QuestionAnswered():
            links = [("View question", reverse("question", args=[facts.question]))]
        case f.CallDeduplicated() | f.CallRefused() if facts.first_task:
            links = [("View the first task", reverse("task", args=[facts.first_task]))]
    if cause and cause != (call and call.seq):
        links.append((f"Cause: event {cause}", link(task.id, cause, shown)))
    return links
