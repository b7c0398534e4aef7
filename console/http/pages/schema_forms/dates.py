"""Dates and times in any ordinary local notation. One that has two readings is refused."""

import contextlib
import functools
import gettext
import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import django

from console.http.pages.schema_forms.notation import BadInput, quoted, tidy

_MONTHS = [f"{date(2000, month, 1):%B}" for month in range(1, 13)]
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_LANGUAGES = ("de", "es", "fr", "it", "nl", "pt")
_LONGEST = 100

_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)[.日일]?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er)\b|\b(of|de|del)\b")
_CLOCK = r"(\d\d?)(?:[:h](\d\d)(?::(\d\d)(?:[.,](\d{1,6}))?)?)? ?(?:([ap])\.? ?m\.?)?"
_MOMENT = re.compile(
    r"(?P<day>.+?)(?:,? (?:at )?|(?<=\d)T)(?P<clock>\d\d?(?:[:h]\d\d[\d:.,]*)?(?: ?[ap]\.? ?m\.?)?)"
    r"(?<!\s\d)(?<!\s\d\d) ?(?P<zone>Z|(?:UTC|GMT)? ?[-+]\d\d?(?::?[0-5]\d)?|[A-Z][\w/+-]+)?",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"(?:Z|UTC|GMT)? ?(?:([-+])(\d\d?)(?::?(\d\d))?)?", re.IGNORECASE)


def read_date(typed: str) -> date:
    text = re.sub(r"[ T]00?:00(:00)?$", "", tidy(typed)).lower()  # As a spreadsheet writes a day.
    if len(text) > _LONGEST:
        raise _no_date(typed)
    if found := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        return _day(typed, *found.groups())
    if not (found := _YEAR_LAST.fullmatch(text)):
        return _with_month_name(typed, text)
    first, mark, second, year = found.groups()
    if mark == "." or int(first) > 12 or int(first) == int(second):  # Points mean day first.
        return _day(typed, year, second, first)
    month_first = _day(typed, year, first, second)
    if int(second) > 12:
        return month_first
    readings = " or ".join(map(_in_words, (_day(typed, year, second, first), month_first)))
    raise BadInput(f"{quoted(typed)} can be read in two ways. Write {readings}.")


def read_time(typed: str) -> time:
    found = re.fullmatch(_CLOCK, tidy(typed).lower())
    if found and (found[2] or found[5]) and not (found[5] and not 1 <= int(found[1]) <= 12):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[5]:
            hour = hour % 12 + 12 * (found[5] == "p")
        with contextlib.suppress(ValueError):
            return time(hour, minute, second, int((found[4] or "").ljust(6, "0")))
    raise BadInput(f"{quoted(typed)} is not a time. Write it like 17:30 or 5:30 pm.")


def read_moment(typed: str, zone: str = "") -> datetime:
    """Parse a date with a time. `zone`, the browser's, applies unless the text names another."""
    text = tidy(typed)
    found = _MOMENT.fullmatch(text) if len(text) <= _LONGEST else None
    if not found:
        message = f"{quoted(typed)} is not a date with a time. Write it like 31 Dec 2026 17:30 UTC."
        raise BadInput(message)
    day, clock = read_date(found["day"]), read_time(found["clock"])
    moment = datetime.combine(day, clock, _zone(typed, found["zone"] or zone))
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise BadInput(
            f"The clocks change at {quoted(typed)}, so that time comes twice or not at all. "
            "Add its offset from UTC, such as +01:00."
        )
    return moment


def _zone(typed: str, name: str) -> tzinfo:
    with contextlib.suppress(ValueError, ZoneInfoNotFoundError, OSError):
        if name and (offset := _OFFSET.fullmatch(name)):
            size = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
            return timezone(-size if offset[1] == "-" else size)
        if "/" in name:  # An abbreviation such as CST stands for several zones.
            return ZoneInfo(name)
    raise BadInput(
        f"{quoted(typed)} does not say in which time zone. Add UTC, an offset such as +01:00, "
        "or a name such as Europe/Paris."
    )


def _with_month_name(typed: str, text: str) -> date:
    words = re.findall(r"\d+|[^\W\d]+", _FILLER.sub(" ", text))
    weekday = words.pop(0)[:3] if len(words) == 4 and words[0].startswith(_WEEKDAYS) else None
    numbers = [word for word in words if word.isdecimal()]
    if len(words) != 3 or len(numbers) != 2:
        raise _no_date(typed)
    [name] = (word for word in words if word not in numbers)
    months = {n for known, n in _month_names() if len(name) > 2 and known.startswith(name)}
    if len(months) != 1:
        raise _no_date(typed)
    day, year = sorted(numbers, key=len)
    found = _day(typed, year, str(months.pop()), day)
    if weekday not in (None, _WEEKDAYS[found.weekday()]):
        raise BadInput(f"{_in_words(found)} is a {found:%A}. Correct the weekday or the date.")
    return found


@functools.cache
def _month_names() -> set[tuple[str, int]]:
    folder = Path(django.__file__).parent / "conf" / "locale"
    catalogs = [gettext.translation("django", folder, [language]) for language in _LANGUAGES]
    return {
        (catalog.gettext(name).lower(), number)
        for catalog in (gettext.NullTranslations(), *catalogs)
        for number, name in enumerate(_MONTHS, 1)
    }


def _day(typed: str, year: str, month: str, day: str) -> date:
    if len(year) != 4:
        raise BadInput(f"{quoted(typed)} does not give the whole year. Write all four digits.")
    try:
        return date(int(year), int(month), int(day))
    except (ValueError, OverflowError):
        message = f"{quoted(typed)} is not a day in the calendar. Write it like 31 Dec 2026."
        raise BadInput(message) from None


def _in_words(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _no_date(typed: str) -> BadInput:
    return BadInput(f"{quoted(typed)} is not a date. Write it like 31 Dec 2026 or 2026-12-31.")
