"""Finds letters that pass for those of another script, such as a Cyrillic "a" in a Latin word.

Only scripts that have such letters are compared, so Latin inside Japanese or Thai is left alone.
A word that is wholly in one script is never marked.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import regex

_SCRIPTS = (
    "Latin",
    "Cyrillic",
    "Greek",
    "Armenian",
    "Georgian",
    "Cherokee",
    "Coptic",
    "Lisu",
    "Tifinagh",
    "Canadian_Aboriginal",
)
# Mathematical and full-width letters imitate Latin ones, although Unicode gives them no own script.
_STYLED = r"[\U0001d400-\U0001d7cb\uff21-\uff3a\uff41-\uff5a]"
_LETTER = regex.compile(
    "|".join(
        [f"(?P<Styled>{_STYLED})", *(rf"(?P<{name}>\p{{Script={name}}})" for name in _SCRIPTS)]
    )
)
# Dots and at signs join, so that an address counts as one word.
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}_]++(?:[.@][\p{L}\p{M}\p{N}_]++)*+")
_IN_UNITS = "μΩΔπ"  # These are at home beside Latin letters, and look like none of them.


@dataclass(frozen=True)
class Lookalike:
    """A letter at `position` in a text, in a `word` that is mostly of another script."""

    position: int
    letter: str
    word: str

    @property
    def name(self) -> str:
        """Such as "Cyrillic small letter a"."""
        return unicodedata.name(self.letter, "a letter").capitalize()


def find(text: str) -> Iterator[Lookalike]:
    if text.isascii():
        return
    for word in _WORD.finditer(text):
        if (spelt := word[0]).isascii():
            continue
        places: dict[str | None, list[int]] = {}
        for letter in _LETTER.finditer(spelt):
            if letter[0] not in _IN_UNITS:
                places.setdefault(letter.lastgroup, []).append(letter.start())
        if len(places) > 1:
            del places[max(places, key=lambda script: (len(places[script]), script == "Latin"))]
            for place in sorted(place for own in places.values() for place in own):
                yield Lookalike(word.start() + place, spelt[place], spelt)
