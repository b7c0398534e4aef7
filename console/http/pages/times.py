"""Times as HTML. `console.js` updates them in the viewer's zone, and must use the same wording."""

from datetime import UTC, datetime

from django.utils.html import format_html
from django.utils.safestring import SafeString

from ledger.store import clock


def span(seconds: float) -> str:
    whole = int(abs(seconds))
    for limit, size, unit in ((60, 1, "s"), (3600, 60, "min"), (172_800, 3600, "h")):
        if whole < limit:
            return f"{whole // size}\N{NO-BREAK SPACE}{unit}"
    whole += 43_200 if seconds < 0 else 0  # Round a future time, so a new 30-day limit reads 30.
    return f"{whole // 86_400}\N{NO-BREAK SPACE}days"


def relative(moment: datetime) -> SafeString:
    """Write a time relative to now, such as "3 min ago" or "in 20 s"."""
    seconds = (clock.now() - moment).total_seconds()
    words = f"{span(seconds)} ago" if seconds >= 0 else f"in {span(seconds)}"
    return _element(moment, "relative", "just now" if abs(seconds) < 1 else words)


def age(moment: datetime) -> SafeString:
    return _element(moment, "age", span((clock.now() - moment).total_seconds()))


def until(start: datetime, end: datetime) -> str:
    return length((end - start).total_seconds())


def length(seconds: float) -> str:
    return span(seconds) if seconds >= 1 else f"{seconds * 1000:.0f}\N{NO-BREAK SPACE}ms"


def time_of_day(moment: datetime) -> SafeString:
    return _element(moment, "clock", f"{moment.astimezone(UTC):%H:%M:%S}")


def exact(moment: datetime) -> SafeString:
    return _element(moment, "exact", _utc(moment))


def _utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _element(moment: datetime, style: str, words: str) -> SafeString:
    iso = moment.astimezone(UTC).isoformat(timespec="milliseconds")
    html = '<time datetime="{}" title="{}" data-style="{}">{}</time>'
    return format_html(html, iso, _utc(moment), style, words)
