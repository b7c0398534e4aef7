"""Counts the brackets and commas in JSON, before the parser spends time and memory on it.

`json` has no limit on depth or on items, and no hook for a list. See docs/decisions/json-limits.md.
"""

from array import array
from collections.abc import Iterator
from itertools import accumulate, chain

from counterfoil._errors import UnreadableValue
from counterfoil.codec.limits import MAX_DEPTH, MAX_ITEMS, SHRINK, TOO_MANY

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_BLOCK = 1 << 16


def is_too_deep(data: bytes) -> bool:
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    steps = (array("b", marks.translate(_STEPS)) for marks in _outside_strings(data, b"[{]}"))
    return MAX_DEPTH + 1 in accumulate(chain.from_iterable(steps))


def has_too_many_items(data: bytes) -> bool:
    """Size alone does not bound memory, since `[],` becomes an object of about 60 bytes."""
    if len(data) <= MAX_ITEMS:
        return False
    return any(n > MAX_ITEMS for n in accumulate(map(len, _outside_strings(data, b"[{,"))))


def check_item_count(data: bytes) -> None:
    """Refuse a stored form from an untrusted sender that would take too much memory to parse."""
    if has_too_many_items(data):
        raise UnreadableValue(f"{TOO_MANY.capitalize()}. {SHRINK}")


def _outside_strings(data: bytes, wanted: bytes) -> Iterator[bytes]:
    """Yield the wanted characters that are not in strings, in blocks to bound the memory used."""
    others = bytes(set(range(256)) - set(wanted + b'"'))
    marks = data.replace(rb"\\", b"").replace(rb"\"", b"").translate(None, others)
    in_string = 0
    for start in range(0, len(marks), _BLOCK):
        pieces = marks[start : start + _BLOCK].replace(b'""', b"").split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
