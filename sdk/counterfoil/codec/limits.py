"""The limits on a value, and checks that apply them to JSON before it is parsed.

`json` has no limit on depth or on items, and no hook for a list, so the checks count brackets and
commas. See docs/decisions/json-limits.md.
"""

from array import array
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Final

from counterfoil._errors import UnreadableValue

MAX_BYTES: Final = 16 * 1024 * 1024
MAX_DEPTH: Final = 100
MAX_ITEMS: Final = 1_000_000

TOO_LARGE: Final = f"it is larger than the limit of {MAX_BYTES >> 20} MiB"
TOO_DEEP: Final = f"it nests deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY: Final = f"it has more than the limit of {MAX_ITEMS:,} items"
SHRINK: Final = "Keep large data elsewhere and pass a reference to it."
FLATTEN: Final = "Flatten it."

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
