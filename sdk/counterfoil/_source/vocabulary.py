"""The words that are written in an agent's own source, as opposed to read while it runs."""

import contextlib
import functools
import re
import sys
from collections.abc import Iterator
from types import CodeType

from counterfoil._source import fingerprints
from counterfoil._source.authorship import callers, frame_is_own
from counterfoil.protocol import prompts

# Parsing every file would take seconds in a large project.
_TOKEN = re.compile(
    r"""\#[^\n]*"""
    r"""|(?P<text>(?P<quotes>"{3}|'{3})(?:\\.|.)*?(?P=quotes)"""
    r"""|(?P<quote>["'])(?:\\.|[^\n])*?(?P=quote))"""
    r"""|(?P<name>[^\W\d]\w*)""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\[nrt]")


@functools.cache
def of_module(name: str) -> frozenset[str]:
    """The words of its strings and names, and those of the user's modules that it imports.

    A number outside a string is left out, since any program has some that equal a small id.
    """
    found: set[str] = set()
    with contextlib.suppress(Exception):  # An import hook may raise anything.
        for _, source in fingerprints.sources(name):
            tokens = list(_TOKEN.finditer(source.decode(errors="replace")))
            texts = " ".join(each["text"] for each in tokens if each["text"])
            names = " ".join({each["name"] for each in tokens if each["name"]})
            found |= prompts.words(_ESCAPE.sub(" ", texts))
            found |= {word for word in prompts.words(names) if not word.isdigit()}
    return frozenset(found)


def numbers_of_callers() -> set[str]:
    """The numbers that are written in the user's functions which are making this call."""
    own = (frame for frame in callers(sys._getframe(1)) if frame_is_own(frame))
    return prompts.words([number for frame in own for number in _numbers(frame.f_code)])


def _numbers(constant: object) -> Iterator[int | float]:
    if isinstance(constant, int | float):
        yield constant
    elif isinstance(constant, CodeType | tuple):
        for inner in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _numbers(inner)
