"""The filters and tags that every template has."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from approvals.policy import wording
from approvals.policy.controls import Stop
from console.http.pages import text, times, values, versions
from ledger.format import plurals
from workers.engine import budgets

register = template.Library()

_TIMES = (times.relative, times.age, times.until, times.time_of_day, times.exact)
for _filter in (text.prose, text.code, values.number, values.error, values.labelled_json, *_TIMES):
    register.filter(_filter.__name__, _filter)

for _wording in (wording.ruling, wording.stage, wording.cap, wording.trip, wording.duration):
    register.filter(f"{_wording.__name__}_in_words", _wording)
for _phrase in (wording.name, wording.observation, wording.would_have):
    register.filter(f"{_phrase.__name__}_in_words", _phrase)
register.filter("version", versions.of)
register.filter("outcome_in_words", wording.outcome)
register.filter("scope_in_words", wording.scope)


@register.filter
def scopes_in_words(stops: Iterable[Stop]) -> list[str]:
    """What the stops cover. Two stops on the same calls are named once."""
    return list(dict.fromkeys(wording.scope(stop.agent, stop.tool) for stop in stops))


# The statuses that have each tone and icon. A solid fill ("urgent") means that a person must act.
_BADGES = {
    ("quiet", "check"): ["idle"],
    ("quiet", "pause"): ["paused"],
    ("quiet", "ring"): ["queued", "ready"],
    ("quiet", "search"): ["observing"],
    ("quiet", "stop"): ["cancelled"],
    ("busy", "play"): ["running", "in_flight"],
    ("busy", "search"): ["checking"],
    ("busy", "send"): ["sending"],
    ("good", "check"): [
        "done",
        "answered",
        "explained",
        "matched",
        "alive",
        "allow",
        "passed",
        "completed",
        "succeeded",
        "approved",
    ],
    ("good", "clock"): ["active"],
    ("good", "lock"): ["sealed"],
    ("warn", "alert"): ["partly_done", "could_still_land", "reversed", "unexplained"],
    ("warn", "clock"): [
        "slow",
        "waiting",
        "pending",
        "awaiting_approval",
        "overdue",
        "retrying",
        "backlog",
        "skipping",
    ],
    ("warn", "pen"): ["returned"],
    ("warn", "person"): ["ask"],
    ("bad", "alert"): ["silent"],
    ("bad", "cross"): ["refused", "deny", "failed", "rejected"],
    ("bad", "stop"): ["stopped", "stop", "killed"],
    ("urgent ask", "person"): ["approval"],
    ("urgent ask", "question"): ["question"],
    ("urgent bad", "alert"): ["not_undone", "blocked", "alarm", "conflict", "check_failed"],
    ("urgent warn", "alert"): ["no_worker", "restored"],
    ("urgent warn", "question"): ["in_doubt"],
}
_STATUSES = {status: look for look, statuses in _BADGES.items() for status in statuses}
_LABELS = {"returned": "Sent back", "inbox": "Waiting for you"}


@register.filter
def label(word: str) -> str:
    return _LABELS.get(word) or word.replace("_", " ").capitalize()


@register.simple_tag
@functools.cache
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
@functools.lru_cache
def badge(status: str, words: str = "") -> SafeString:
    tone, picture = _STATUSES.get(status, ("quiet", "dash"))
    return format_html(
        '<span class="badge {}">{}{}</span>', tone, icon(picture), words or label(status)
    )


@register.filter
def pairs(mapping: Mapping[str, object]) -> list[tuple[str, object]]:
    """Use this in place of `.items`, which a template would resolve to a key named "items"."""
    return list(mapping.items())


@register.filter
def get(mapping: Mapping[object, object], key: object) -> object:
    return mapping.get(key)


@register.filter
def in_favour(votes: Sequence[Mapping[str, object]]) -> int:
    return sum(bool(vote["approve"]) for vote in votes)


@register.filter
def grouped(number: int) -> str:
    return f"{number:,}"


@register.filter
def counted(number: int | str, nouns: str) -> str:
    """Such as "1 event". `nouns` is the singular, and after a comma any irregular plural."""
    return plurals.counted(int(number), *nouns.split(","))


@register.filter
def money(nanos: int) -> str:
    return f"{budgets.money(nanos):,f}"


@register.filter
def clip(words: object, most: int) -> str:
    """Truncate. `truncatechars` ignores combining marks, and one letter can have thousands."""
    whole = str(words)
    return whole if len(whole) <= most else f"{whole[: most - 1]}…"


@register.filter
def short(id: object) -> str:
    return str(id)[:8]


@register.simple_tag
def copyable(value: object, shown: str = "") -> SafeString:
    html = '<button type="button" class="copy" data-copy="{0}" title="Copy {0}">{1}{2}</button>'
    return format_html(html, value, format_html("<code>{}</code>", shown or value), icon("copy"))
