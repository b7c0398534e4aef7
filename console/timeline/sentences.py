"""How each event reads. A new event type needs one entry in its subject's `SENTENCES`.

A sentence may name any of its event's facts, `{who}` for the actor and `{tool}` for its intent's
tool. It holds no payload, so every reader of a timeline gets the same one.
"""

from datetime import datetime
from uuid import UUID

from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from console.access import sentences as system
from console.approvals import sentences
from console.attention import sentences as attention
from console.audit import sentences as audit
from console.calls import sentences as intents
from console.fleet import sentences as names
from console.http.pages import text, times
from console.policy import sentences as controls
from console.schedules import sentences as schedules
from console.tasks.sentences import lifecycle, messaging
from console.timeline.grammar import By, Say, Sentences
from ledger.format import facts as f
from ledger.format import records
from workers.engine import budgets

_SUBJECTS = (
    attention,
    lifecycle,
    messaging,
    intents,
    sentences,
    system,
    controls,
    schedules,
    audit,
    names,
)
SENTENCES: Sentences = {k: v for subject in _SUBJECTS for k, v in subject.SENTENCES.items()}

_ORIGINS = {
    "child": "as a child of task {0}",
    "topic": "for a message that task {0} published to {2}",
    "fork": "as a fork of task {0} from event {1}",
}


def choose(facts: f.Facts) -> Say:
    entry = SENTENCES[type(facts)]
    while isinstance(entry, By):
        value = getattr(facts, entry.fact)
        entry = entry.choices[bool(value) if True in entry.choices else value]
    return entry


def write(facts: f.Facts, who: str, tool: str) -> SafeString:
    named = {"tool": tool, **records.fields(facts)}
    if isinstance(facts, f.PayloadsOpened):
        few = len(facts.tasks) <= 3
        named["opened"] = _show("tasks", facts.tasks) if few else f"{len(facts.tasks):,} tasks"
    words = choose(facts).words
    shown = {name: _show(name, value) for name, value in named.items() if f"{{{name}" in words}
    return format_html(words, who=who, **shown)


def _show(name: str, value: object) -> object:
    if isinstance(value, datetime):
        return times.time_of_day(value)
    if name == "signal":
        named = format_html('the signal <code class="name">{}</code>', text.prose(value))
        return "an operator's message" if value == f.INTERRUPT else named
    if isinstance(value, f.Origin):
        return format_html(
            _ORIGINS[value.kind], _show("source", value.task), value.seq, value.topic
        )
    if name in ("task", "child", "fork", "source", "to") and isinstance(value, UUID):
        link = '<a class="id" href="{}">{}</a>'
        return format_html(link, reverse("task", args=[value]), str(value)[:8])
    if name == "tasks" and isinstance(value, tuple):
        return format_html_join(", ", "task {}", ([_show("child", id)] for id in value))
    if name == "cost_nanos" and isinstance(value, int):
        return f"{budgets.money(value):,f}"
    if name.endswith(("tokens", "_ms")) and isinstance(value, int):
        return f"{value:,}"
    if name in ("tool", "name", "agent", "topic", "marker"):
        return format_html('<code class="name">{}</code>', text.prose(value))
    if name == "groups" and isinstance(value, tuple):
        return text.prose(" and ".join(value))
    if name == "quorum":
        return "one person" if value == 1 else f"{value} people"
    return value
