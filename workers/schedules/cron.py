"""When a schedule ticks. Every time that goes in or comes out is an instant in UTC."""

import difflib
import functools
import re
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from cronsim import CronSim, CronSimError

from ledger.errors import Invalid

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM = "Give minute, hour, day of the month, month and day of the week, such as 30 9 * * MON-FRI."
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_RANGE = re.compile(r"(\w+)-(\w+)(?:/(0*[1-9][0-9]*))?")
_LONGEST = 400
_SOME_DAY = datetime(2000, 1, 1, tzinfo=UTC)


def read(typed: str) -> str:
    """Check a cron expression, and return it in its usual spelling."""
    tidy = " ".join(typed.strip().strip("\"'`").split()).replace("\N{EN DASH}", "-")
    expression = _SHORTHANDS.get(tidy.lower(), tidy.upper())
    try:
        if len(expression) > _LONGEST:
            raise CronSimError(f"It is longer than {_LONGEST} characters")
        if (fields := len(expression.split())) != 5:
            raise CronSimError(f"It has {fields} field{'s' * (fields != 1)}, not 5")
        if not expression.isascii():
            raise CronSimError("It has a character that is not ASCII")
        next(CronSim(_unwrapped(expression), _SOME_DAY))
    except (CronSimError, StopIteration) as error:
        cause = str(error) or "It never ticks"
        message = f"{typed[:60]!r} is no cron expression. {cause}. {_FORM}"
        raise Invalid("invalid_cron", message) from None
    return expression


def _unwrapped(expression: str) -> str:
    """cronsim refuses a range that passes the end of the week or the year, so list its members.

    Other fields do not wrap, since the hours 9-5 are more likely to be a slip for 9-17.
    """
    *others, months, days = expression.split()
    for term in ",".join(others).split(","):
        ends = re.match(r"([0-9]+)-([0-9]+)", term)
        if ends and int(ends[1]) > int(ends[2]):
            raise CronSimError(
                f"The range {ends[0]} runs backwards. Hours go from 0 to 23, and a range that "
                "passes midnight is written as two, such as 22-23,0-6"
            )
    months = ",".join(_members(term, _MONTHS, range(1, 13)) for term in months.split(","))
    days = ",".join(_members(term, _DAYS, range(8)) for term in days.split(","))
    return " ".join([*others, months, days])


def _members(term: str, names: tuple[str, ...], numbers: range) -> str:
    """FRI-MON as FRI,SAT,SUN,MON. Anything but a range that wraps is left for cronsim to judge."""
    if (match := _RANGE.fullmatch(term)) is None:
        return term
    places = {name: place for place, name in enumerate(names)}
    places |= {str(number): place for place, number in enumerate(numbers)}  # Day 7 is Sunday too.
    first, last = (places.get(end.lstrip("0") or "0") for end in match.group(1, 2))
    if first is None or last is None or first <= last:
        return term
    return ",".join((names[first:] + names[: last + 1])[:: int(match[3] or 1)])


@functools.cache
def zones() -> dict[str, str]:
    """Time zones by lower-case name. EST and its like are left out, as they have no summer time."""
    named = (name for name in zoneinfo.available_timezones() if "/" in name or name == "UTC")
    return {name.lower(): name for name in sorted(named)}


def read_zone(typed: str) -> str:
    wanted = "_".join(typed.lower().split())[:100]
    if wanted in zones():
        return zones()[wanted]
    cities = [name for name in zones() if name.endswith(f"/{wanted}")]
    close = cities or difflib.get_close_matches(wanted, zones(), 1, 0.8)
    hint = (
        f"Did you mean {zones()[close[0]]}?" if close else "Use one such as Europe/Paris, or UTC."
    )
    raise Invalid("invalid_zone", f"{typed[:60]!r} does not name a time zone. {hint}")


def ticks(expression: str, zone: str, after: datetime) -> Iterator[datetime]:
    for local in CronSim(_unwrapped(expression), after.astimezone(zoneinfo.ZoneInfo(zone))):
        # From inside a repeated hour, cronsim can answer with a time in that hour's first pass.
        if (tick := local.astimezone(UTC)) > after:
            yield (after := tick)


def latest_tick(expression: str, zone: str, until: datetime) -> datetime:
    """The last tick at or before that time."""
    # Going backwards, cronsim treats a change of the clocks differently. So it only finds a start.
    start = (until - timedelta(hours=3)).astimezone(zoneinfo.ZoneInfo(zone))
    earlier = next(CronSim(_unwrapped(expression), start, reverse=True)).astimezone(UTC)
    return max(takewhile(until.__ge__, ticks(expression, zone, earlier)), default=earlier)


def in_words(expression: str) -> str:
    return CronSim(_unwrapped(expression), _SOME_DAY).explain()


def on_the_clock(tick: datetime, zone: str) -> str:
    local = tick.astimezone(zoneinfo.ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M %Z}"
