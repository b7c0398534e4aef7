"""Describes any object briefly, for error messages and for results that cannot be stored."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from counterfoil.codec.escapes import quote, reveal, shorten
from counterfoil.codec.kinds import Kind, kind_of

_DEPTH_SHOWN = 8
_BRACKETS = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]"}


def describe(value: object, *, limit: int = 2000) -> str:
    """At most `limit` visible characters. Containers are read only as far as they are shown."""
    text = ""
    for piece in _pieces(value, limit, 0):
        text += reveal(piece[: limit + 1])
        if len(text) > limit:
            break
    return shorten(text, limit)


def _pieces(value: object, limit: int, depth: int) -> Iterator[str]:
    try:
        if (contents := _contents(value)) is None:
            yield _leaf(value, limit)
            return
        opening, entries, closing = contents
        yield opening
        for index, entry in enumerate(entries):
            if depth == _DEPTH_SHOWN:
                yield "…"
                break
            yield ", " if index else ""
            for part in entry:
                yield from [part] if type(part) is _Label else _pieces(part, limit, depth + 1)
        yield closing
    except Exception:
        yield object.__repr__(value)


class _Label(str):
    """Punctuation among the values of an entry."""


def _contents(value: Any) -> tuple[str, Iterable[tuple[object, ...]], str] | None:
    """The opening, entries and closing of anything whose own repr could be endless."""
    cls = type(value)
    if (names := _shown_fields(cls)) is not None:
        fields = ((_Label(f"{name}="), getattr(value, name)) for name in names)
        return f"{cls.__name__}(", fields, ")"
    if issubclass(cls, dict):
        return "{", ((key, _Label(": "), item) for key, item in value.items()), "}"
    for base, brackets in _BRACKETS.items():
        if issubclass(cls, base):
            return brackets[0], ((item,) for item in value), brackets[1]
    return None


def _shown_fields(cls: Any) -> Iterable[str] | None:
    match kind_of(cls):
        case Kind.DATACLASS:
            return [field.name for field in dataclasses.fields(cls) if field.repr]
        case Kind.MODEL:
            return [name for name, field in cls.model_fields.items() if field.repr]
        case Kind.NAMEDTUPLE:
            return list(cls._fields)
    return None


def _leaf(value: object, limit: int) -> str:
    if type(value) is str:
        return quote(value[:limit])
    if type(value) is bytes or type(value) is bytearray:
        return repr(value[:limit])
    if type(value) is int and value.bit_length() > 2000:
        return f"<integer of {value.bit_length()} bits>"
    return str.__str__(repr(value))  # A repr may return a subclass with methods of its own.
