"""Reads references, amounts and days as people write them. What is ambiguous is refused."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from ledger import numbers
from ledger.statements.tables import text_of, unreadable

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_WHOLE = re.compile(r"(\d+)\.0+")
_ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+\d\d")
# A number, with any sign, brackets, currency symbol or code, or mark such as CR around it.
# A code must end at its word's end. Otherwise a long text in capitals takes years to rule out.
_CODE = r"[A-Z]{2,3}(?![A-Z])|R\$|kr\.?|zł|Kč"
_BESIDE = rf"(?:[\s+\-\u2212\u2013()'$\xa2-\xa5\u20a0-\u20cf]|{_CODE})*"
_AMOUNT = re.compile(rf"({_BESIDE})([.,]?\d(?:[\d.,'\u2019\s]*\d)?)({_BESIDE})")
_EXPONENT = re.compile(r"[+-]?[0-9]([.,][0-9]+)?[Ee][+-]?[0-9]{1,2}")
_NEGATIVE = re.compile(r"[-\u2212\u2013(]|DR")
_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_NINES = str.maketrans("012345678", "9" * 9)
# A spreadsheet stores a date as a count of days, with the time as its fraction. These are the
# counts for 1954 to 2119. Workbooks from old Macs count from the second epoch.
_SERIAL = re.compile(r"([2-7][0-9]{4})([.,][0-9]+)?")
_EPOCHS = date(1899, 12, 30), date(1904, 1, 1)
_DEFAULTS = datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC)


def reference(value: object) -> str:
    """The form in which references are compared. Letter case counts, except in a UUID."""
    text = unicodedata.normalize("NFC", text_of(value))
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text.lower() if _UUID.fullmatch(text) else text


def require_not_rounded(text: str, row: int) -> None:
    if _ROUNDED.fullmatch(text):
        raise unreadable(
            f"Row {row} has the reference {text}, which a spreadsheet has rounded. Use the "
            "provider's own file, or format that column as text before you fill it."
        )


class AmountColumn:
    """Reads a column of amounts. Its other cells say whether 1,250 has a decimal comma."""

    def __init__(self, cells: Iterable[object], decimal_mark: str = "") -> None:
        parts = (_AMOUNT.fullmatch(_plain(cell)) for cell in cells if isinstance(cell, str))
        marks = {_decimal_mark(shape) for shape in {_shape(part[2]) for part in parts if part}}
        marks.discard("")
        self._mark = decimal_mark or (marks.pop() if len(marks) == 1 else "")

    def read(self, cell: object, row: int) -> Decimal:
        if isinstance(cell, int | float) and not isinstance(cell, bool):
            return Decimal(text_of(cell))
        if _EXPONENT.fullmatch(text := _plain(cell)):
            return Decimal(text.replace(",", "."))
        parts = _AMOUNT.fullmatch(text)
        if not parts or not (places := _places(_shape(parts[2]))):
            raise unreadable(
                f"Row {row} has {repr(text[:40]) if text else 'nothing'} as its amount, which is "
                "not a number. Correct it, or filter out rows of that kind."
            )
        if len(places) > 1 and not self._mark:
            raise unreadable(
                f"Row {row} has the amount {text}, and nothing in the column shows whether that "
                "has thousands or decimals. Say which decimal mark the file uses."
            )
        after = max(places) if len(places) == 1 or self._mark in parts[2] else 0
        sign = "-" if _NEGATIVE.search(parts[1] + parts[3]) else ""
        return Decimal(f"{sign}{''.join(filter(str.isdecimal, parts[2]))}E-{after}")


def _plain(cell: object) -> str:
    text = text_of(cell)
    return text if text.isascii() else text.translate(_FULL_WIDTH_TO_ASCII)


def _shape(digits: str) -> str:
    """Numbers of one shape are read alike, so the slow parser sees each shape only once."""
    shape = digits.translate(_NINES)
    return f"0{shape[1:]}" if digits.startswith(("0.", "0,")) else shape


@functools.lru_cache(maxsize=1024)
def _places(shape: str) -> frozenset[int]:
    """How many decimal places a number of this shape has, in each notation that can read it."""
    return frozenset(-int(number.as_tuple().exponent) for number in numbers.readings(shape))


def _decimal_mark(shape: str) -> str:
    """The decimal mark that a number of this shape proves its file to have, if any."""
    if len(places := _places(shape)) != 1:
        return ""
    if after := max(places):
        return shape[-after - 1]
    return "," if "." in shape else "." if "," in shape else ""


class DayColumn:
    """Reads a column of dates. Its other cells say whether 01/02 has the day first.

    Serial numbers count from the usual epoch, unless only the other puts any of them in the period.
    """

    def __init__(
        self, cells: Collection[object], start: datetime | None = None, end: datetime | None = None
    ) -> None:
        serials = {days for cell in cells if (days := _serial(cell))}
        first, last = start.date() if start else date.min, end.date() if end else date.max
        fitting = (e for e in _EPOCHS if any(first <= e + days <= last for days in serials))
        self._epoch = next(fitting, _EPOCHS[0])
        starts = (re.match(r"\s*(\d\d?)[./-](\d\d?)[./-]", str(cell)) for cell in cells)
        pairs = {(int(start[1]), int(start[2])) for start in starts if start}
        has_day_first = {first > 12 for first, second in pairs if max(first, second) > 12}
        self._orders = has_day_first if len(has_day_first) == 1 else {True, False}

    def readings(self, cell: object, row: int) -> set[date]:
        from dateutil import parser

        if isinstance(cell, date):
            return {cell.date() if isinstance(cell, datetime) else cell}
        if days := _serial(cell):
            return {self._epoch + days}
        text = text_of(cell)
        with contextlib.suppress(ValueError):
            return {datetime.fromisoformat(text.removesuffix(" UTC")).date()}
        # The parser takes a missing year or day from `default`, so two of those must agree.
        with contextlib.suppress(ValueError, OverflowError):
            found = set()
            for day_first in {False} if text[:4].isdecimal() else self._orders:
                [day] = {
                    parser.parse(text, default=default, dayfirst=day_first, ignoretz=True).date()
                    for default in _DEFAULTS
                }
                found.add(day)
            return found
        message = f"Row {row} has {text[:40]!r} as its date. Write dates as 2026-03-31."
        raise unreadable(message)


def _serial(cell: object) -> timedelta | None:
    serial = _SERIAL.fullmatch(text_of(cell))
    return timedelta(days=int(serial[1])) if serial else None
