"""Writes the sentence for an event. Each feature registers the sentences of its own event types.

A sentence may name any of its event's facts, `{who}` for the actor and `{tool}` for its intent's
tool. A count's noun is written as in "{days} day(s)". A sentence holds no payload, so every reader
of a timeline gets the same one.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from console.http.pages import text, times
from ledger.format import facts as f
from ledger.format import records
from ledger.format.plurals import counted
from workers.engine import budgets

_ORIGINS = {
    "child": "as a child of task {0}",
    "topic": "for a message that task {0} published to {2}",
    "fork": "as a fork of task {0} from event {1}",
}
_COUNT = re.compile(r"\{(\w+)\} ([a-z ]+)\(s\)")
Tone = Literal["quiet", "plain", "busy", "good", "warn", "bad"]


@dataclass(frozen=True)
class Say:
    words: str
    tone: Tone = "plain"
    icon: str = "dot"


@dataclass(frozen=True)
class By:
    """Chooses by one fact's value, or by whether it is set if the keys are True and False."""

    fact: str
    choices: Mapping[Any, "Say | By"]


Sentences = dict[type[f.Facts], Say | By]
SENTENCES: Sentences = {}  # `console.urls` fills this with the sentences of every feature.


def each(fact: str, phrases: Mapping[str | None, str], words: str, tone: Tone, icon: str) -> By:
    """Make a sentence for each value of a fact, by putting its phrase in place of the "…"."""
    return By(fact, {k: Say(words.replace("…", v), tone, icon) for k, v in phrases.items()})


def by(fact: str, **choices: Say | By) -> By:
    return By(fact, choices)


def if_set(*, otherwise: Say | By, **cases: Say | By) -> Say | By:
    """Choose the sentence of the first named fact that is set."""
    for fact, sentence in reversed(cases.items()):
        otherwise = By(fact, {True: sentence, False: otherwise})
    return otherwise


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
    words = _COUNT.sub(lambda count: counted(named[count[1]], count[2]), choose(facts).words)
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
    if name in ("task", "child", "fork", "source", "to", "behind") and isinstance(value, UUID):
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
