"""Cuts text into the words by which a task is found. It needs no database and no keys.

Stored text and a query go through the same steps, so that "#1008", "PR-2" and "pr2" meet however
either was typed. A *term* is a word, or two neighbouring words with a space between them. Pairs
keep "re_7" from matching a task that has "re_8" and, somewhere else, a 7.
"""

import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any

import regex

LONGEST_VALUE = 100
MOST_VALUES = 200
"""Of one input, or one call's arguments or result, taking the least deeply nested first."""
_MOST_VISITED = 5000
_START_OF_TEXT = 2000
"""How many characters of a text in a call are looked through for ids."""

_IGNORED = regex.compile(r"[\u0300-\u036f\p{Cf}]")  # Accents, and invisible characters.
_UUID = regex.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
# These scripts put no spaces between words, so each of their characters counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+")
_LETTERS_AND_NUMBER = regex.compile(r"(\D+)(\d+)|(\d+)(\D+)")

_NAME_OF_ID = regex.compile(r"(?:(?i:(?:^|[\W_])(?:ids?|ref|reference|number|code))|Ids?|ID)$")
_RUN = regex.compile(r"""[^\s"',;()\[\]{}<>]+""")
_DIGIT = regex.compile(r"\d")
_AMOUNT_OR_TIME = regex.compile(r"\W*(?:\d{1,2}|\d+\.\d+|\d{4}-\d\d-\d\d(?:T.*)?|\d\d:\d\d.*)\W*")
_WITHHELD = "[secret]"


@dataclass
class Terms:
    words: set[str] = field(default_factory=set)
    terms: set[str] = field(default_factory=set)


def of_texts(texts: Iterable[str]) -> Terms:
    """Every term by which these texts can be found."""
    found = Terms()
    for text in texts:
        words = split(text.replace(_WITHHELD, " "))
        found.words.update(words)
        found.terms.update(words, map(" ".join, pairwise(words)))
    return found


def of_query(query: str) -> Terms:
    """The terms that a task must have. Words with no space between them must be neighbours."""
    found = Terms()
    for words in map(split, query.split()):
        found.words.update(words)
        found.terms.update(words if len(words) == 1 else map(" ".join, pairwise(words)))
    return found


def split(text: str) -> list[str]:
    """The words of the text, without letter case, accents or a number's leading zeros."""
    if text.isascii():
        text = text.lower()
    else:
        decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", _IGNORED.sub("", decomposed))
    words = []
    for word in _WORD.findall(_UUID.sub(lambda id: id[0].replace("-", ""), text)):
        halves = _LETTERS_AND_NUMBER.fullmatch(word)
        for part in filter(None, halves.groups()) if halves else [word]:
            words.append(_number(part) if part.isdecimal() else part)
    return words


def _number(digits: str) -> str:
    if not digits.isascii():
        digits = "".join(str(unicodedata.decimal(digit)) for digit in digits)
    return digits.lstrip("0") or "0"


def short_values(input: Any) -> Iterator[str]:
    """Each short value after its field's name, so that "ticket 42" finds {"ticket": 42}."""
    short = (
        f"{name[:LONGEST_VALUE]} {value}"
        for name, value in _leaves(input)
        if len(str(value)) <= LONGEST_VALUE and value != _WITHHELD
    )
    return islice(short, MOST_VALUES)


def ids(payload: Any) -> Iterator[str]:
    """What looks like an id in a call's arguments or result, by its field's name or a digit."""

    def candidates() -> Iterator[str]:
        for name, value in _leaves(payload):
            if _NAME_OF_ID.search(name[-LONGEST_VALUE:]) or (not name and isinstance(value, int)):
                yield str(value)
            elif isinstance(value, str):
                runs = filter(_DIGIT.search, _RUN.findall(value[:_START_OF_TEXT]))
                yield from (run for run in runs if not _AMOUNT_OR_TIME.fullmatch(run))

    return islice((id for id in candidates() if len(id) <= LONGEST_VALUE), MOST_VALUES)


def _leaves(value: Any) -> Iterator[tuple[str, str | int | float]]:
    """The texts and numbers in a plain value, each with the name of the field that holds it."""
    queue = deque([("", value)])
    for _ in range(_MOST_VISITED):
        if not queue:
            return
        name, value = queue.popleft()
        if isinstance(value, dict):
            queue.extend(islice(value.items(), _MOST_VISITED))
        elif isinstance(value, list):
            queue.extend((name, item) for item in value[:MOST_VALUES])
        elif value is not None and not isinstance(value, bool):
            yield name, value
