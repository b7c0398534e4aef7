"""Finds secrets in text, and keeps secret arguments out of errors and summaries."""

import base64
import contextlib
import html
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from counterfoil import codec
from counterfoil._errors import UnreadableValue
from counterfoil.protocol import (
    Described,
    IncompatibleState,
    NotSent,
    Raised,
    ReadbackResult,
    Verified,
)

T = TypeVar("T")

_MIN_LENGTH = 4
"""Blanking anything shorter would garble the message, and show what was blanked."""
_DISTINCTIVE = 8
"""A shorter secret counts only as a whole word, since a longer word may hold it by chance."""
_FRAGMENT = 12

_ESCAPE = re.compile(
    r"(?:%[0-9A-Fa-f]{2})+|(?:\\u[0-9A-Fa-f]{4})+|(?:\\x[0-9A-Fa-f]{2})+"
    r"|\\[\\/\"'nrt]|&#?\w{2,8};"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{6,}={0,2}")
_ID_OR_TIME = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\d(?:[T ][\d:.,]{5,})?"
)

_TEXTS: dict[type, tuple[str, ...]] = {
    Raised: ("message", "traceback"),
    Described: ("description",),
    Verified: ("finding",),
    NotSent: ("error",),
    IncompatibleState: ("error",),
    ReadbackResult: ("detail",),
}

declared: frozenset[tuple[str, str]] = frozenset()
"""Each secret argument in this process, with the name of its tool or step."""


def declare(tool: str, arguments: Collection[str]) -> None:
    """Note that a model which asks for a tool or a step of this name may give it secrets."""
    global declared
    declared |= {(tool, argument) for argument in arguments}


def scrubbed(report: T, arguments: bytes, names: Collection[str]) -> T:
    """The report, with the secrets among these arguments blanked in each of its texts."""
    if not (type(report) in _TEXTS or isinstance(report, str)):
        return report
    if not ((held := codec.secrets(arguments)) or names):
        return report
    views = [codec.plain(arguments)]
    with contextlib.suppress(UnreadableValue):
        views.append(codec.decode(arguments))
    secrets = {form for named in views for name in names for form in _forms(named.get(name))}
    return cast(T, _blank(report, SecretMatcher(secrets | set(_forms(held)))))


def _forms(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _forms(inner)
    elif isinstance(value, bytes) and len(value) >= _MIN_LENGTH:
        yield from (repr(value)[2:-1], value.decode(errors="replace"))
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)


def _blank(value: Any, search: "SecretMatcher") -> Any:
    if isinstance(value, str):
        return search.blank(value)
    if fields := _TEXTS.get(type(value)):
        return replace(value, **{name: _blank(getattr(value, name), search) for name in fields})
    return value


class SecretMatcher:
    """Finds secrets as they are, and as a URL, a form, JSON, Python, HTML or base64 spells them."""

    def __init__(self, secrets: Collection[str], *, some_are_prose: bool = False) -> None:
        """With `some_are_prose`, a secret with spaces must match whole: its words are common."""
        self._some_are_prose = some_are_prose
        self._whole = {secret for secret in secrets if len(secret) >= _MIN_LENGTH - 1}
        # A form writes a space as a plus, so the two count as one character throughout.
        spelt = {
            secret.replace("+", " ") for secret in secrets if len(secret.strip()) >= _MIN_LENGTH
        }
        self._long = [secret for secret in spelt if len(secret) >= _DISTINCTIVE]
        self._short = [secret for secret in spelt if len(secret) < _DISTINCTIVE]

    def is_in(self, text: str) -> bool:
        return text in self._whole or any(self._spans(text, fragments=False))

    def blank(self, text: str) -> str:
        """Blank each secret, and any long fragment of one, since messages are often truncated."""
        hidden = bytearray(len(text))
        for start, end in self._spans(text, fragments=True):
            hidden[start:end] = b"\1" * (end - start)
        runs = re.finditer(rb"\0+|\x01+", hidden)
        return "".join("[secret]" if run[0][0] else text[run.start() : run.end()] for run in runs)

    def _spans(self, text: str, *, fragments: bool) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each secret, and with `fragments` of each long part of one."""
        places: Sequence[int] = range(len(text) + 1)
        for _ in range(3):  # A URL may be quoted in another URL, and that in JSON.
            for start, end in self._plain_spans(text, fragments=fragments):
                yield places[start], places[end]
            for run in _BASE64.finditer(text):
                if any(self._plain_spans(_from_base64(run[0]), fragments=False)):
                    yield places[run.start()], places[run.end()]
            if not _ESCAPE.search(text):
                return
            text, places = _unescaped(text, places)

    def _plain_spans(self, text: str, *, fragments: bool) -> Iterator[tuple[int, int]]:
        text = text.replace("+", " ")
        for secret in self._long:
            is_prose = self._some_are_prose and " " in secret
            size = min(len(secret), _FRAGMENT) if fragments and not is_prose else len(secret)
            for fragment in {secret[at : at + size] for at in range(len(secret) - size + 1)}:
                yield from _occurrences(fragment, text)
        for secret in self._short:
            for start, end in _occurrences(secret, text):
                if _stands_alone(text, start, end):
                    yield start, end


def _occurrences(secret: str, text: str) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := text.find(secret, start + 1)) >= 0:
        yield start, start + len(secret)


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Whether the match is a whole word, and not part of a longer number, an id or a date."""
    if text[start - 1 : start].isalnum() or text[end : end + 1].isalnum():
        return False
    if text[start:end].isdigit() and (
        re.fullmatch(r"\d\.", text[max(start - 2, 0) : start])
        or re.match(r"\.\d", text[end : end + 2])
    ):
        return False  # It is one side of a decimal point.
    around = _ID_OR_TIME.finditer(text, max(start - 36, 0), end + 36)
    return not any(match.start() <= start and end <= match.end() for match in around)


def _from_base64(run: str) -> str:
    """Decode it as base64, or return nothing if the result is not text."""
    with contextlib.suppress(ValueError):
        return base64.urlsafe_b64decode(f"{run}==").decode()
    return ""


def _unescaped(text: str, places: Sequence[int]) -> tuple[str, list[int]]:
    """The text with one layer of escapes read, and where each character was in the original."""
    pieces: list[str] = []
    new_places: list[int] = []
    end = 0
    for escape in _ESCAPE.finditer(text):
        meant = _meaning(escape[0])
        pieces += [text[end : escape.start()], meant]
        new_places += places[end : escape.start()]
        # One run of escapes can stand for several characters, which then share out its length.
        new_places += (
            places[escape.start() + n * len(escape[0]) // len(meant)] for n in range(len(meant))
        )
        end = escape.end()
    return "".join([*pieces, text[end:]]), [*new_places, *places[end:]]


def _meaning(escape: str) -> str:
    if escape.startswith("&"):
        return html.unescape(escape)
    if escape.startswith(("%", "\\x", "\\u")):
        coded = bytes.fromhex(re.sub(r"%|\\[xu]", "", escape))
        return coded.decode("utf-16-be" if escape[1] == "u" else "utf-8", errors="replace")
    return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])
