"""The stored form of values that hold no others. A tagged scalar has exactly one spelling."""

import math
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from json.encoder import encode_basestring as json_string
from typing import Any, Final
from uuid import UUID

from counterfoil.codec.escapes import SURROGATE

MAX_BARE_INT: Final = 2**53
# Decimal digits cost quadratic time, and an interpreter may refuse as few as 641 of them.
_MAX_DECIMAL_BITS = 2000
_DURATION = re.compile(r"(-?)P(\d+)DT(\d+)(?:\.(\d{6}))?S")


@dataclass(frozen=True, slots=True)
class Scalar:
    tag: str
    format: Callable[[Any], str]
    parse: Callable[[str], Any]


def _format_int(value: int) -> str:
    return str(value) if value.bit_length() <= _MAX_DECIMAL_BITS else hex(value)


def _format_duration(value: timedelta) -> str:
    sign, size = "-" if value.days < 0 else "", abs(value)
    fraction = f".{size.microseconds:06}" if size.microseconds else ""
    return f"{sign}P{size.days}DT{size.seconds}{fraction}S"


def _parse_duration(text: str) -> timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError("not a duration")
    size = timedelta(int(match[2]), int(match[3]), int(match[4] or 0))
    return -size if match[1] else size


BY_TYPE: Final[dict[type, Scalar]] = {
    int: Scalar("int", _format_int, lambda text: int(text, 0)),
    float: Scalar("float", repr, float),
    # JSON readers join adjacent surrogates into one character, so these cannot be JSON text.
    str: Scalar(
        "str",
        lambda value: b64encode(value.encode(errors="surrogatepass")).decode(),
        lambda text: b64decode(text).decode(errors="surrogatepass"),
    ),
    bytes: Scalar("bytes", lambda value: b64encode(value).decode(), b64decode),
    # The case of the exponent's letter would otherwise follow the thread's decimal context.
    Decimal: Scalar("decimal", lambda value: str(value).replace("e", "E"), Decimal),
    UUID: Scalar("uuid", str, UUID),
    date: Scalar("date", date.isoformat, date.fromisoformat),
    time: Scalar("time", time.isoformat, time.fromisoformat),
    datetime: Scalar("datetime", datetime.isoformat, datetime.fromisoformat),
    timedelta: Scalar("timedelta", _format_duration, _parse_duration),
}
BY_TAG: Final = {scalar.tag: scalar for scalar in BY_TYPE.values()}


def text_of(value: object) -> str:
    return BY_TYPE[type(value)].format(value)


def int_digits(value: int) -> str:
    """Write an integer in decimal, even past Python's limit. Use hex where that would be slow."""
    return str(Decimal(value)) if value.bit_length() <= 2**16 else hex(value)


def is_unicode(text: str) -> bool:
    return text.isascii() or not SURROGATE.search(text)


def tagged(tag: str, payload: str, attributes: str = "") -> str:
    return f'{{"$":"{tag}"{attributes},"v":{payload}}}'


def write(value: Any) -> str:
    """The stored form of None, a bool, or a value whose exact type is in BY_TYPE."""
    cls = type(value)
    if cls is str and is_unicode(value):
        return json_string(value)
    if (cls is int and abs(value) <= MAX_BARE_INT) or (cls is float and math.isfinite(value)):
        return repr(value)
    if cls is bool:
        return "true" if value else "false"
    if value is None:
        return "null"
    scalar = BY_TYPE[cls]
    return tagged(scalar.tag, f'"{scalar.format(value)}"')


def write_timestamp(value: datetime | time, zone: str | None) -> str:
    """The stored form of a datetime or time, with the two things that ISO 8601 leaves out."""
    attributes = f',"zone":{json_string(zone)}' if zone else ""
    if value.fold:
        attributes += ',"fold":1'
    return tagged(BY_TYPE[type(value)].tag, f'"{value.isoformat()}"', attributes)
