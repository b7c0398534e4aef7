"""Puts a stored value into words for people who do not read code: exact, whole, and labelled.

Nothing is rounded or left out. A value has a note, such as "text" or "date", wherever its words
alone could be taken for a value of another type. `values.py` turns the result into HTML.
"""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Literal
from uuid import UUID

from counterfoil import codec

_DEEPEST = 6  # Each level is indented, so anything deeper is written on one line, in the raw form.
_MOST_ZEROS = 30  # A number that would need more zeros than this keeps its exponent.
_NAME = re.compile(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*")
_NOT_PLAINLY_TEXT = re.compile(
    r"\W{0,3}\d.{0,60}|yes|no|true|false|none|null|nan|-?inf(inity)?|secret|empty( \w+)?", re.I
)
_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"))

Form = Literal["text", "number", "word", "absent", "code", "list", "table"]


@dataclass(frozen=True, slots=True)
class Readable:
    """One value. A list or a table has `entries`, and any other form has `words`."""

    form: Form
    words: str = ""
    note: str = ""
    entries: tuple["Entry", ...] = ()

    def noting(self, note: str) -> "Readable":
        return replace(self, note=", ".join(filter(None, (self.note, note))))


@dataclass(frozen=True, slots=True)
class Entry:
    """`name` is exact. If it `is_identifier`, such as order_total, a page may respell it."""

    name: str
    value: Readable
    is_identifier: bool = False

    @property
    def label(self) -> str:
        return self.name.replace("_", " ") if self.is_identifier else self.name


def of(node: codec.Node, depth: int = 0) -> Readable:
    match node:
        case str():
            return _text(node)
        case None:
            return Readable("absent", "None")
        case bool():
            return Readable("word", "Yes" if node else "No")
        case int() | float() | Decimal():
            return _number(node)
        case codec.Timestamp():
            return _timestamp(node)
        case date():
            return Readable("word", _day(node), "date")
        case timedelta():
            return Readable("word", _duration(node), "duration")
        case UUID():
            return Readable("code", str(node), "UUID")
        case bytes():
            size = "1 byte" if len(node) == 1 else f"{len(node):,} bytes"
            return Readable("code", node.hex(" "), f"{size}, in hexadecimal")
        case codec.Secret():
            return Readable("absent", "Secret")
    if depth >= _DEEPEST:
        return Readable("code", codec.one_line(node), "raw form")
    return _compound(node, depth + 1)


def _compound(node: codec.Node, depth: int) -> Readable:
    match node:
        case codec.Items(tag, items):
            entries = tuple(Entry(str(n), of(item, depth)) for n, item in enumerate(items, 1))
            note = "in no order" if tag.endswith("set") and items[1:] else ""
            return (
                Readable("list", "", note, entries) if items else Readable("absent", "Empty list")
            )
        case codec.Pairs(pairs):
            # The outermost keys name arguments. Deeper ones may be data, so they stay as they are.
            return _table([(key, of(item, depth)) for key, item in pairs], are_names=depth == 1)
        case codec.EnumMember(cls, name, value):
            return of(value, depth).noting(".".join(filter(None, (_class(cls), name))))
        case codec.Wrapped(state=state) if not state:
            return of(node.value, depth).noting(_class(node.cls))
        case codec.Wrapped():
            rows = [("value", of(node.value, depth)), *_attributes(node.state, depth)]
            return _table(rows, are_names=True).noting(_class(node.cls))
    assert isinstance(node, codec.Struct)
    rows = []
    for key, item in (*node.fields.items(), *node.extra.pairs):
        # A tool can tell an unset field from one given its default, so an approver must too.
        is_unset = isinstance(key, str) and key in node.unset
        rows.append((key, of(item, depth).noting("not set, so the default" if is_unset else "")))
    rows += _attributes(node.state or {}, depth)
    return _table(rows, are_names=True).noting(_class(node.cls))


_Row = tuple[codec.Node, Readable]


def _attributes(state: dict[str, codec.Node], depth: int) -> list[_Row]:
    return [(name, of(item, depth).noting("attribute")) for name, item in state.items()]


def _table(rows: list[_Row], *, are_names: bool) -> Readable:
    if not rows:
        return Readable("absent", "Empty")
    names = [key for key, _ in rows if isinstance(key, str) and key and key == key.strip()]
    if len(names) < len(rows):  # Only the raw form tells the key 1 from "1", and "a" from "a ".
        entries = (Entry(codec.one_line(key), value) for key, value in rows)
        return Readable("table", entries=tuple(entries))
    # A name is respelt only if it cannot then be mistaken for another one.
    others = {name.replace("_", " ").lower() for name in names if not _NAME.fullmatch(name)}
    entries = (
        Entry(name, value, are_names and _is_identifier(name, others))
        for name, (_, value) in zip(names, rows, strict=True)
    )
    return Readable("table", entries=tuple(entries))


def _is_identifier(name: str, others: set[str]) -> bool:
    return bool(_NAME.fullmatch(name)) and name.replace("_", " ") not in others


def _class(name: str) -> str:
    return name.rpartition(":")[2]


def _text(words: str) -> Readable:
    if not words:
        return Readable("absent", "Empty text")
    value = Readable("text", words, "text" if _NOT_PLAINLY_TEXT.fullmatch(words.strip()) else "")
    for end, character in (("starts", words[0]), ("ends", words[-1])):
        if blank := {" ": "a space", "\t": "a tab", "\n": "a line break"}.get(character):
            value = value.noting(f"{end} with {blank}")
    return value


def _number(number: int | float | Decimal) -> Readable:
    if isinstance(number, int):
        return Readable("number", codec.one_line(number))
    exact = Decimal(repr(number)) if isinstance(number, float) else number
    is_short = exact.is_finite() and abs(int(exact.as_tuple().exponent)) <= _MOST_ZEROS
    return Readable("number", f"{exact:f}") if is_short else Readable("word", str(exact), "number")


def _day(day: date) -> str:
    return f"{day.day} {day:%B} {day.year}"


def _timestamp(stamp: codec.Timestamp) -> Readable:
    moment = stamp.value
    clock = moment.time() if isinstance(moment, datetime) else moment.replace(tzinfo=None)
    words = clock.isoformat("auto" if clock.second or clock.microsecond else "minutes")
    offset = moment.isoformat().rpartition("T")[2].removeprefix(clock.isoformat())
    if offset:
        words += " UTC" if offset == "+00:00" else f" UTC{offset}"
    if isinstance(moment, datetime):
        words = f"{_day(moment)}, {words}"
    value = Readable("word", words, stamp.zone or ("" if offset else "no time zone"))
    return value.noting("the later of two such times" if moment.fold else "")


def _duration(length: timedelta) -> str:
    size = abs(length)
    rest, parts = size.days * 86_400 + size.seconds, []
    for seconds, unit in _UNITS:
        count, rest = divmod(rest, seconds)
        parts += [(str(count), unit)] if count else []
    if rest or size.microseconds or not parts:
        parts.append((f"{rest}.{size.microseconds:06}".rstrip("0").rstrip("."), "second"))
    words = " ".join(f"{count} {unit}{'' if count == '1' else 's'}" for count, unit in parts)
    return f"minus {words}" if length.days < 0 else words
