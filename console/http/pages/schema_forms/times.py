"""Fields for dates and times. The browser's own inputs read the person's notation, and send ISO."""

import contextlib
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django import forms

from console.http.pages.forms import VERBATIM
from console.http.pages.schema_forms.fields import FieldSpec, TypedField, quoted
from ledger.errors import Invalid
from workers.schedules import cron

_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d+)?)?"


class TypedDate(TypedField):
    is_explained = True

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec, forms.TextInput({"type": "date", "max": "9999-12-31"}))

    def show(self, value: Any) -> str | None:
        return value if _read(date, _DAY, value) else None

    def parse(self, sent: str) -> str:
        if not (day := _read(date, _DAY, sent)):
            raise forms.ValidationError(f"{quoted(sent)} is not a date. Pick one, as 2026-12-31.")
        return str(_with_whole_year(day).isoformat())

    def describe(self, sent: str) -> str:
        return _day_in_words(date.fromisoformat(self.parse(sent)))


class TypedTime(TypedField):
    is_explained = True

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec, forms.TextInput({"type": "time"}))
        self.widget.attrs["step"] = _step(self.initial)

    def show(self, value: Any) -> str | None:
        clock = _read(time, _CLOCK, value)
        return None if clock is None else _to_the_second(clock)

    def parse(self, sent: str) -> str:
        if (clock := _read(time, _CLOCK, sent)) is None:
            raise forms.ValidationError(f"{quoted(sent)} is not a time. Pick one, as 17:30.")
        return str(clock.isoformat())

    def describe(self, sent: str) -> str:
        return f"{sent.strip()} on a 24-hour clock"


class TypedLocalMoment(TypedField):
    """A date and time in no zone. Only a value that had none gets this field."""

    is_explained = True
    hint = "in no time zone"

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec, forms.TextInput({"type": "datetime-local"}))
        self.widget.attrs["step"] = _step(self.initial)

    def show(self, value: Any) -> str | None:
        moment = without_zone(value)
        return _to_the_second(moment) if moment else None

    def parse(self, sent: str) -> str:
        return _local(sent).isoformat()

    def describe(self, sent: str) -> str:
        return _moment_in_words(_local(sent))


class MomentInput(forms.MultiWidget):
    """The browser's date and time input, and a zone that `console.js` fills in with its own."""

    template_name = "forms/moment.html"
    use_fieldset = False

    def __init__(self) -> None:
        zone = {
            "aria-label": "Time zone",
            "placeholder": "Time zone",
            "data-zone": True,
            **VERBATIM,
        }
        local = {"type": "datetime-local", "max": "9999-12-31T23:59"}
        super().__init__({"": forms.TextInput(local), "zone": forms.TextInput(zone)})

    def decompress(self, value: Any) -> list[Any]:
        return [None, None]

    def id_for_label(self, id_: str) -> str:
        return f"{id_}_0"

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return super().value_from_datadict(data, files, name) if name in data else None


class TypedMoment(TypedField):
    """A date and time with its zone. The widget's value is the two texts."""

    is_explained = True

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec, MomentInput())
        self.widget.widgets[0].attrs["step"] = _step(self.initial and self.initial[0])

    def show(self, value: Any) -> list[str] | None:
        moment = _read(datetime, rf"{_DAY}T{_CLOCK}(Z|[-+]\d\d:\d\d)", value)
        if not moment:
            return None
        zone = moment.isoformat()[-6:] if moment.utcoffset() else "UTC"
        return [_to_the_second(moment.replace(tzinfo=None)), zone]

    def is_blank(self, sent: Any) -> bool:
        return not (sent and sent[0].strip())

    def is_unchanged(self, sent: Any) -> bool:
        return sent in (None, self.initial) if self.spec.is_filled else self.is_blank(sent)

    def parse(self, sent: Any) -> str:
        return self._moment(sent).isoformat()

    def describe(self, sent: Any) -> str:
        moment = self._moment(sent)
        words, utc = f"{_moment_in_words(moment)} {moment.tzinfo}", moment.astimezone(UTC)
        if not moment.utcoffset():
            return words
        day = "" if utc.date() == moment.date() else f" on {utc.day} {utc:%B}"
        return f"{words}, which is {_to_the_second(utc.time())} UTC{day}"

    def _moment(self, sent: Any) -> datetime:
        moment = _local(sent[0]).replace(tzinfo=_zone((sent[1] or "").strip()))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            first, second = (moment.replace(fold=fold).isoformat()[-6:] for fold in (0, 1))
            raise forms.ValidationError(
                f"The clocks change then in {moment.tzinfo}, so that time comes twice or not at "
                f"all. In place of the zone, write {first} or {second}."
            )
        try:
            moment.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError("That is past the end of the year 9999 in UTC.") from None
        return moment


def without_zone(value: object) -> datetime | None:
    moment: datetime | None = _read(datetime, rf"{_DAY}T{_CLOCK}", value)
    return moment


def _read(kind: type[date | time], pattern: str, text: object) -> Any:
    """`fromisoformat` alone would also take week numbers, and "14:00-15:00" as a time in a zone."""
    if isinstance(text, str) and re.fullmatch(pattern, text.strip(), re.ASCII):
        with contextlib.suppress(ValueError):
            return kind.fromisoformat(text.strip())
    return None


def _local(sent: str) -> datetime:
    if not (moment := without_zone(sent)):
        message = f"{quoted(sent)} is not one date with a time. Pick one, as 2026-12-31T17:30."
        raise forms.ValidationError(message)
    _with_whole_year(moment)
    return moment


def _with_whole_year(day: date) -> date:
    """A browser takes a year that is typed as 27 for the year 0027."""
    if day.year < 1000:
        raise forms.ValidationError(f"The year is {day.year}. Write all four of its digits.")
    return day


def _zone(name: str) -> tzinfo:
    if not name:
        raise forms.ValidationError("Give its time zone, such as Europe/Paris, UTC or +01:00.")
    if name[0] not in "+-":
        try:
            return ZoneInfo(cron.read_zone(name))
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None
    with contextlib.suppress(ValueError):
        zone = datetime.strptime(name, "%z").tzinfo
        if zone and timedelta(hours=-12) <= (zone.utcoffset(None) or timedelta()) <= timedelta(
            hours=14
        ):
            return zone
    raise forms.ValidationError(f"{quoted(name)} is no offset. Write one from -12:00 to +14:00.")


def _to_the_second(value: datetime | time) -> str:
    return value.isoformat(timespec="seconds" if value.second else "minutes")


def _step(shown: str | None) -> int:
    """An input asks for seconds only if its first value has them."""
    return 1 if shown and shown.count(":") == 2 else 60


def _day_in_words(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B %Y}"


def _moment_in_words(moment: datetime) -> str:
    return f"{_day_in_words(moment)}, {_to_the_second(moment.time())}"
