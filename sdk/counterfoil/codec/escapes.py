"""Escapes invisible characters, so that text cannot hide anything from the person reading it."""

import functools
import re
from typing import Final

# Python calls these printable, but they draw nothing: the letters and marks that are
# Default_Ignorable_Code_Point, then blanks and placeholders.
_BLANK = (
    r"\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0"
    r"\u2800\ufffc\U00013441\U00013442\U00016fe4\U0001d159"
)
# From here on there are only tags, variation selectors, private use and unassigned code points.
_PLANE_4 = 0x40000


def _unprintable() -> str:
    """Controls, formats, separators but U+0020, surrogates, private use and unassigned."""
    printable = bytes(map(str.isprintable, map(chr, range(_PLANE_4))))
    runs = [run.span() for run in re.finditer(rb"\x00+", printable)] + [(_PLANE_4, 0x110000)]
    return "".join(rf"\U{start:08x}-\U{end - 1:08x}" for start, end in runs)


@functools.cache
def invisible() -> re.Pattern[str]:
    """Build the pattern on first use, as that is slow. The lookahead makes ASCII fast."""
    return re.compile(f"(?![ -~])[{_BLANK}{_unprintable()}]")


SURROGATE: Final = re.compile(r"[\ud800-\udfff]")

_SHORT_ESCAPES = (("\\", r"\\"), ('"', r"\""), ("\n", r"\n"), ("\r", r"\r"), ("\t", r"\t"))


def code_point(match: re.Match[str]) -> str:
    """The escape of one character. Braces keep U+10000 and up apart from surrogate pairs."""
    point = ord(match[0])
    return rf"\u{point:04x}" if point <= 0xFFFF else rf"\u{{{point:x}}}"


def reveal(text: str) -> str:
    """Escape invisible characters, leaving quotes and backslashes alone."""
    return invisible().sub(code_point, text)


def escape(text: str) -> str:
    """Like `reveal`, but different texts never give the same result."""
    for character, escaped in _SHORT_ESCAPES:
        text = text.replace(character, escaped)
    return reveal(text)


def quote(text: str) -> str:
    return f'"{escape(text)}"'


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
