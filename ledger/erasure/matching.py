"""Recognises a data subject, or a value that was passed on, in the text of a stored part."""

import re
import unicodedata
from collections.abc import Iterator

from counterfoil import codec

SHORTEST = 8
"""A shorter text turns up by chance, so it counts only where it is a whole string."""


def text_of(stored: bytes) -> str:
    """The part as normalised text without letter case, which is the form that is searched."""
    return unicodedata.normalize("NFC", stored.decode(errors="replace")).casefold()


def pattern(string: str) -> str:
    """The text that shows this string in a stored part: quoted if it is short."""
    quoted = text_of(codec.encode(string))
    return quoted[1:-1] if len(string) >= SHORTEST else quoted


def patterns(stored: bytes, *, fields: bool) -> set[str]:
    """The texts that show this value in a part, and with `fields`, each long string in it."""
    value = codec.plain(stored)
    found = {pattern(s) for s in _strings(value) if len(s) >= SHORTEST} if fields else set()
    if isinstance(value, str) and value:
        found.add(pattern(value))
    elif len(stored) >= SHORTEST:
        found.add(text_of(stored))
    return found


def is_plain_word(wanted: str) -> bool:
    """Whether it is a word such as a status, and not an address, a number or a sentence."""
    return re.search(r"[\d@\s]", wanted) is None


def occurs(wanted: str, text: str) -> bool:
    """Whether it is there as a whole word: ann@example.org is not in joann@example.org."""
    if wanted not in text:
        return False
    if wanted[0] in '"[{':
        return re.search(f"{re.escape(wanted)}(?!:)", text) is not None  # Not as a field's name.
    before, after = r"(?:(?<![\w@+-])(?<!\w\.)|(?<=\\[nrt]))", r'(?![\w@-]|\.\w|":)'
    as_a_name = "@" in wanted and f'"{wanted}":' in text  # Records are often keyed by address.
    return as_a_name or re.search(before + re.escape(wanted) + after, text) is not None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
