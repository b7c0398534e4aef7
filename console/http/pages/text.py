"""Untrusted text as HTML in which nothing is markup, nothing is hidden and nothing is reordered."""

import re

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from console.http.pages import lookalikes
from counterfoil.codec import invisible, reveal

_HIDDEN = re.compile(rf"(?:(?![\n\t]){invisible().pattern})+")
_CODE_POINT = r"\\u(?:[0-9a-f]{4}|\{[0-9a-f]+\})"
# This matches every escape, so that the second half of an escaped backslash never starts one.
_ESCAPE = re.compile(rf"(?P<hidden>(?:{_CODE_POINT})++)|(?P<space>\\[nrt])|\\.")
_STRING = re.compile(r'("(?:[^"\\\n]++|\\.)*+")')
_MARK = '<mark class="unseen" title="Invisible or direction-changing">{}</mark>'
_LOOKALIKE = '<mark class="lookalike" title="{}, among letters of another script">{}</mark>'


def prose(words: object) -> SafeString:
    """Escape text, keep its line breaks, and mark invisible characters and look-alike letters."""
    escaped = _mark_lookalikes(escape(str(words).replace("\r\n", "\n")))
    return mark_safe(_HIDDEN.sub(lambda run: _MARK.format(reveal(run[0])), escaped))


def code(rendered: str) -> SafeString:
    """Mark up the codec's rendering. Strings are isolated, so right-to-left ones stay in order."""
    pieces = []
    for index, piece in enumerate(_STRING.split(rendered)):
        marked = _ESCAPE.sub(_mark, escape(piece))
        isolate = index % 2 and not piece.isascii()
        pieces.append(f'<bdi dir="ltr">{marked}</bdi>' if isolate else marked)
    return mark_safe("".join(pieces))


def hidden_in(words: str) -> int:
    """How many invisible characters `prose` marks in the text."""
    return sum(map(len, _HIDDEN.findall(words.replace("\r\n", "\n"))))


def _mark_lookalikes(escaped: str) -> str:
    pieces, end = [], 0
    for found in lookalikes.find(escaped):
        pieces += [escaped[end : found.position], _LOOKALIKE.format(found.name, found.letter)]
        end = found.position + 1
    return "".join([*pieces, escaped[end:]])


def _mark(match: re.Match[str]) -> str:
    if match["hidden"]:
        return _MARK.format(match[0])
    if match["space"]:
        line_break = "<br>" if match[0] == r"\n" else ""
        return f'<span class="escape">{match[0]}</span>{line_break}'
    return match[0]
