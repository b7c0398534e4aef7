"""The filters and tags that every template has."""

import functools
from collections.abc import Mapping

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from approvals.policy import wording
from console.calls.sentences import HANDOVERS
from console.http.pages import text, times
from console.tasks.sentences.lifecycle import BLOCKS, CAUSES
from workers.engine import budgets

register = template.Library()

_TIMES = (times.relative, times.age, times.until, times.time_of_day, times.exact)
for _filter in (text.prose, text.code, *_TIMES):
    register.filter(_filter.__name__, _filter)

for _wording in (wording.ruling, wording.stage, wording.cap, wording.trip, wording.duration):
    register.filter(f"{_wording.__name__}_in_words", _wording)
register.filter("outcome_in_words", wording.outcome)
register.filter("scope_in_words", wording.scope)

# A solid fill ("urgent") is kept for what needs a person now.
_STATUSES = {
    "queued": ("quiet", "ring"),
    "ready": ("quiet", "ring"),
    "running": ("busy", "play"),
    "in_flight": ("busy", "play"),
    "checking": ("busy", "search"),
    "slow": ("warn", "clock"),
    "waiting": ("warn", "clock"),
    "pending": ("warn", "clock"),
    "awaiting_approval": ("warn", "clock"),
    "paused": ("quiet", "pause"),
    "approval": ("urgent ask", "person"),
    "question": ("urgent ask", "question"),
    "not_undone": ("urgent bad", "alert"),
    "partly_done": ("warn", "alert"),
    "overdue": ("warn", "clock"),
    "retrying": ("warn", "clock"),
    "backlog": ("warn", "clock"),
    "skipping": ("warn", "clock"),
    "returned": ("warn", "pen"),
    "done": ("good", "check"),
    "refused": ("bad", "cross"),
    "could_still_land": ("warn", "alert"),
    "answered": ("good", "check"),
    "in_doubt": ("urgent warn", "question"),
    "no_worker": ("urgent warn", "alert"),
    "blocked": ("urgent bad", "alert"),
    "alarm": ("urgent bad", "alert"),
    "alive": ("good", "check"),
    "active": ("good", "clock"),
    "sending": ("busy", "send"),
    "idle": ("quiet", "check"),
    "silent": ("bad", "alert"),
    "stopped": ("bad", "stop"),
    "sealed": ("good", "lock"),
    "conflict": ("urgent bad", "alert"),
    "check_failed": ("urgent bad", "alert"),
    "allow": ("good", "check"),
    "ask": ("warn", "person"),
    "deny": ("bad", "cross"),
    "stop": ("bad", "stop"),
    "passed": ("good", "check"),
    "completed": ("good", "check"),
    "succeeded": ("good", "check"),
    "approved": ("good", "check"),
    "failed": ("bad", "cross"),
    "rejected": ("bad", "cross"),
    "killed": ("bad", "stop"),
    "cancelled": ("quiet", "stop"),
}
_LABELS = {"returned": "Sent back", "inbox": "Waiting for you"}


@register.filter
def label(word: str) -> str:
    return _LABELS.get(word) or word.replace("_", " ").capitalize()


@register.filter
def handover(why: str | None) -> str:
    return HANDOVERS.get(why, "")


@register.filter
def cause(why: str | None) -> str:
    return CAUSES.get(why, "")


@register.filter
def block_reason(why: str | None) -> str:
    return BLOCKS.get(why, "")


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
    """In a template, `.items` would find a key of that name first."""
    return list(mapping.items())


@register.filter
def get(mapping: Mapping[object, object], key: object) -> object:
    return mapping.get(key)


@register.filter
def grouped(number: int) -> str:
    return f"{number:,}"


@register.filter
def money(nanos: int) -> str:
    return f"{budgets.money(nanos):,f}"


@register.filter
def clip(words: object, most: int) -> str:
    """Unlike `truncatechars`, it counts combining marks, of which one letter can have thousands."""
    whole = str(words)
    return whole if len(whole) <= most else f"{whole[: most - 1]}…"


@register.filter
def short(id: object) -> str:
    return str(id)[:8]


@register.simple_tag
def copyable(value: object, shown: str = "") -> SafeString:
    html = '<button type="button" class="copy" data-copy="{0}" title="Copy {0}">{1}{2}</button>'
    return format_html(html, value, format_html("<code>{}</code>", shown or value), icon("copy"))
