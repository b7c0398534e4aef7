"""How each event reads. A new event type needs one entry in its subject's `SENTENCES`.

A sentence may name any of its event's facts, `{who}` for the actor and `{tool}` for its intent's
tool. It holds no payload, so every reader of a timeline gets the same one.
"""

from datetime import datetime

from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.pages import text, times
from console.pages.sentences import approvals, audit, controls, intents, system, tasks
from console.pages.sentences.forms import By, Say, Sentences
from ledger.pure import facts as f

_SUBJECTS = (tasks, intents, approvals, system, controls, audit)
SENTENCES: Sentences = {k: v for subject in _SUBJECTS for k, v in subject.SENTENCES.items()}


def choose(facts: f.Facts) -> Say:
    entry = SENTENCES[type(facts)]
    while isinstance(entry, By):
        value = getattr(facts, entry.fact)
        entry = entry.choices[bool(value) if True in entry.choices else value]
    return entry


def write(facts: f.Facts, who: str, tool: str) -> SafeString:
    named = {"tool": tool, **dict(facts)}
    shown = {name: _show(name, value) for name, value in named.items()}
    return format_html(choose(facts).words, who=who, **shown)


def _show(name: str, value: object) -> object:
    if isinstance(value, datetime):
        return times.time_of_day(value)
    if name in ("tool", "name"):
        return format_html('<code class="name">{}</code>', text.prose(value))
    if name == "groups" and isinstance(value, tuple):
        return text.prose(" and ".join(value))
    if name == "quorum":
        return "one person" if value == 1 else f"{value} people"
    return value
