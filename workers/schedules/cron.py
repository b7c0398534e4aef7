"""When a schedule ticks. Every time that goes in or comes out is an instant in UTC."""

import difflib
import functools
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime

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
_LONGEST = 400
_SOME_DAY = datetime(2000, 1, 1, tzinfo=UTC)


def read(typed: str) -> str:
    """The expression in its usual spelling."""
    tidy = " ".join(typed.strip().strip("\"'`").split()).replace("\N{EN DASH}", "-")
    expression = _SHORTHANDS.get(tidy.lower(), tidy.upper())
    try:
        if len(expression) > _LONGEST:
            raise CronSimError(f"It is longer than {_LONGEST} characters")
        if (fields := len(expression.split())) != 5:
            raise CronSimError(f"It has {fields} field{'s' * (fields != 1)}, not 5")
        if not expression.isascii():
            raise CronSimError("It has a character that is not ASCII")
        next(CronSim(expression, _SOME_DAY))
    except (CronSimError, StopIteration) as error:
        cause = str(error) or "It never ticks"
        message = f"{typed[:60]!r} is no cron expression. {cause}. {_FORM}"
        raise Invalid("invalid_cron", message) from None
    return expression


@functools.cache
def zones() -> dict[str, str]:
    """By their names in lower case. EST and its like are left out, since they keep no summer."""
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
    for local in CronSim(expression, after.astimezone(zoneinfo.ZoneInfo(zone))):
        # From inside a repeated hour, cronsim can answer with a time in that hour's first pass.
        if (tick := local.astimezone(UTC)) > after:
            yield (after := tick)


def in_words(expression: str) -> str:
    return CronSim(expression, _SOME_DAY).explain()


def on_the_clock(tick: datetime, zone: str) -> str:
    local = tick.astimezone(zoneinfo.ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M %Z}"
