"""Stored payloads, as every page shows them: whole in `shared/value.html`, or as a `gist`.

A value is put into words by `readable.py`, and its raw form is one click away. A payload may be
withheld, erased, damaged or too large to come with its page. The template then says so.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from console.http.pages import error_types, lookalikes, readable, text
from console.http.pages.readable import Entry, Readable
from counterfoil import UnreadableValue, UnstorableValue, codec
from ledger.access.actors import Actor
from ledger.format.events import SYSTEM
from ledger.models import Question, Task
from ledger.viewing import timeline

INLINE_BYTES = 16 * 1024  # A larger part is loaded when the reader asks for it.

_MAY_QUOTE_ERRORS = ("reason", "detail", "error", "finding")
_PROSE_PARTS = (*_MAY_QUOTE_ERRORS, "summary", "explanation", "text")
_GIST = 160
_PREVIEW_BYTES = 4 * 1024
_ERROR_BYTES = 64 * 1024  # Room for the longest message and traceback that the SDK records.
_LONG_NUMBER = re.compile(r"(-?\d{1,3}?)((?:\d{3})+)(\.\d+)?")
_GROUPED_FROM = 5  # Digits. A year or a ticket's number reads better in one piece.


@dataclass(frozen=True)
class Value:
    """A part that can be read is shown as prose (`words`), or else as a `readable` value."""

    task: UUID
    part: timeline.Payload
    words: str | None = None
    error_type: str = ""
    """The classes of an error and of those that it quotes. Pages tell them quietly, at the end."""
    trace: str = ""
    readable: Readable | None = None
    differing: frozenset[str] = frozenset()
    """The names of the fields to flag as different from those of another value."""

    @property
    def url(self) -> str:
        return reverse("part", args=[self.task, self.part.commitment])

    @property
    def fields(self) -> tuple[Entry, ...]:
        """Its labelled values, if it has any, such as a call's arguments."""
        return self.readable.entries if self.readable and self.readable.form == "table" else ()

    @property
    def html(self) -> SafeString:
        assert self.readable
        return mark_safe(_html(self.readable, self.differing))

    @property
    def type_note(self) -> SafeString:
        return mark_safe(_note(self.error_type))

    @property
    def gist(self) -> SafeString:
        """The start of the value on one line, as HTML, for a list or a timeline."""
        if self.readable is None:
            start = text.prose(codec.shorten(self.words or "", _GIST))
            return format_html("{}{}", start, self.type_note)
        pieces, room = [], _GIST
        for is_label, words in _line(self.readable):
            shown = text.prose(codec.shorten(words, room).replace("\r\n", " ").replace("\n", " "))
            tag = '<span class="key">{}</span>' if is_label else "<bdi>{}</bdi>"
            pieces.append(format_html(tag, shown))
            room -= len(words)
            if room <= 0:
                pieces.append(mark_safe("" if room else "…"))
                break
        return mark_safe("".join(pieces))

    @property
    def raw(self) -> str | None:
        """The value as the codec writes it, or None if that is too long to come with the page."""
        content = self.part.content or b"null"
        has_own_page = self.task != SYSTEM
        return None if has_own_page and len(content) > INLINE_BYTES else codec.render(content)

    @property
    def raw_fields(self) -> dict[str, str]:
        """Each field in the raw form, where no two values look alike. A lone value is named ""."""

        def by_name(node: codec.Node) -> dict[str, str]:
            if not (isinstance(node, codec.Pairs) and self.fields):
                return {"": codec.one_line(node)}
            both = zip(self.fields, node.pairs, strict=True)
            return {field.name: codec.one_line(item) for field, (_, item) in both}

        return codec.read(self.part.content or b"null", by_name)

    @property
    def hidden(self) -> int:
        """The number of invisible or direction-changing characters in it."""
        return sum(map(text.hidden_in, _texts(self.readable)))

    @property
    def lookalikes(self) -> list[lookalikes.Lookalike]:
        return [found for words in _texts(self.readable) for found in lookalikes.find(words)]


def present(task: UUID, name: str, part: timeline.Payload) -> Value:
    """Prepare a part. Its `name` in the event decides in which form it is shown."""
    value = Value(task, part)
    if part.content is None:
        return value
    try:
        if name in _PROSE_PARTS and (prose := _words(codec.plain(part.content))):
            words, own_type, trace = prose
            words, quoted = (
                error_types.set_apart(words) if name in _MAY_QUOTE_ERRORS else (words, [])
            )
            return replace(value, words=words, error_type=_listed(own_type, *quoted), trace=trace)
        if name == "question" and (prose := _words(codec.plain(part.content).get("question"))):
            return replace(value, words=prose[0])
        if name == "answer":
            given = codec.plain(part.content)["value"]
            inner = replace(part, content=codec.encode(given))
            return present(task, "text" if isinstance(given, str) else "result", inner)
        return replace(value, readable=codec.read(part.content, readable.of))
    except UnreadableValue:
        return Value(task, replace(part, state="damaged"))


def load(
    actor: Actor, task: UUID, largest: int = INLINE_BYTES, /, **commitments: str | None
) -> dict[str, Value]:
    """Load parts by their commitments, in one query. A name with no commitment is left out."""
    found = previews(actor, [(task, *named) for named in commitments.items()], largest)
    return {name: value for name, value in zip(commitments, found, strict=True) if value}


def previews(
    actor: Actor, parts: Sequence[tuple[UUID, str, str | None]], largest: int = _PREVIEW_BYTES
) -> list[Value | None]:
    """Load parts of many tasks, each given as its task, name and commitment, in one query."""
    payloads = timeline.Payloads(actor, [(task, c) for task, _, c in parts], largest)
    errors = [(task, payloads.get(task, c)) for task, name, c in parts if c and name == "error"]
    long = long_errors(actor, errors)
    return [
        present(task, name, long.get((task, c)) or payloads.get(task, c)) if c else None
        for task, name, c in parts
    ]


def long_errors(
    actor: Actor, errors: Iterable[tuple[UUID, timeline.Payload]]
) -> dict[tuple[UUID, str], timeline.Payload]:
    """Load the errors that were left out for their size, since a traceback must not hide words."""
    places = [(task, part.commitment) for task, part in errors if part.state == "large"]
    if not places:
        return {}
    payloads = timeline.Payloads(actor, places, _ERROR_BYTES)
    return {place: payloads.get(*place) for place in places}


def add_previews(actor: Actor, rows: Sequence[Any]) -> None:
    """Give each row a `preview`: a task's input, a question's words, or what a call does."""
    for row, preview in zip(rows, previews(actor, list(map(_preview_part, rows))), strict=True):
        row.preview = preview


def _preview_part(row: Any) -> tuple[UUID, str, str | None]:
    if isinstance(row, Task):
        return row.id, "input", row.input
    if isinstance(row, Question):
        return row.task, "question", row.arguments
    if row.summary:
        return row.task, "summary", row.summary
    return row.task, "arguments", row.arguments


def number(amount: Decimal) -> SafeString:
    """Write a figure that is not a payload, such as a cap's total, as amounts in payloads are."""
    return mark_safe(_html(readable.of(amount)))


def error(sentence: str) -> SafeString:
    """Write an error that is not a payload, such as a webhook's, as errors in payloads are."""
    words, types = error_types.set_apart(sentence)
    return mark_safe(text.prose(words) + _note(_listed(*types)))


def labelled_json(words: str) -> SafeString | None:
    """Write text that is a JSON object or list, such as a model's tool call, as labelled values."""
    if not words.lstrip().startswith(("{", "[")):
        return None
    try:
        content = codec.encode(codec.parse_json(words))
        return mark_safe(_html(codec.read(content, readable.of)))
    except (UnreadableValue, UnstorableValue):  # A model may write broken JSON. It stays text.
        return None


def contrast(value: Value, other: Value | None) -> Value:
    """Flag the fields of `value` that are missing or different in `other`."""
    if other is None or other.part.state != "shown":
        return value
    theirs = other.raw_fields
    differing = (name for name, raw in value.raw_fields.items() if theirs.get(name) != raw)
    return replace(value, differing=frozenset(differing))


def as_lines(value: Readable, indent: str = "") -> str:
    """Write all of a value as plain text, with a line for each entry, for comparing."""
    words = " ".join(filter(None, (value.words, value.note and f"({value.note})")))
    rows = (f"{indent}{e.label}: {as_lines(e.value, indent + '  ')}" for e in value.entries)
    lines = "\n".join([words, *rows])
    return lines if indent or words else lines.removeprefix("\n")


def _words(plain: Any) -> tuple[str, str, str] | None:
    """Return the text of a string, a list of lines or an error, and an error's type and trace."""
    match plain:
        case str():
            return plain, "", ""
        case [str(), *_] if all(isinstance(line, str) for line in plain):
            return "\n".join(plain), "", ""
        case {"type": str(kind), "message": str(message), "traceback": str(trace)}:
            return message if message.strip() else "An error with no message", kind, trace
    return None


def _listed(*types: str) -> str:
    return ", ".join(dict.fromkeys(filter(None, types)))


def _note(words: str) -> str:
    return f' <span class="type">{text.prose(words)}</span>' if words else ""


def _html(value: Readable, differing: frozenset[str] = frozenset()) -> str:
    note = _note(value.note)
    if value.form == "list":
        items = "".join(f"<li>{_html(entry.value)}</li>" for entry in value.entries)
        return f'{note} <ol class="listed">{items}</ol>'
    if value.form == "table":
        rows = "".join(_row(entry, entry.name in differing) for entry in value.entries)
        return f'{note} <dl class="fields">{rows}</dl>'
    words = _in_thousands(value.words) if value.form == "number" else text.prose(value.words)
    return f'<bdi class="as-{value.form}">{words}</bdi>{note}'


def _row(entry: Entry, differs: bool) -> str:
    row, tag = (' class="differs"', ' <span class="tag">differs</span>') if differs else ("", "")
    named = ' class="named"' if entry.is_identifier else ""
    label = f"<dt{named}>{text.prose(entry.label)}{tag}</dt>"
    return f"<div{row}>{label} <dd>{_html(entry.value)}</dd></div> "


def _in_thousands(number: str) -> str:
    """Set the thousands apart by space alone. A comma or a point means other things elsewhere."""
    found = _LONG_NUMBER.fullmatch(number)
    if not found or len(found[1].lstrip("-") + found[2]) < _GROUPED_FROM:
        return number
    groups = re.sub(r"\d{3}", r'<span class="thousand">\g<0></span>', found[2])
    return found[1] + groups + (found[3] or "")


def _line(value: Readable, is_inner: bool = False) -> Iterator[tuple[bool, str]]:
    """Yield the pieces of a one-line summary, each with whether it is a label or punctuation."""
    if not value.entries:
        # A line has no room for notes, so text that would need one is quoted.
        yield False, f"“{value.words}”" if value.form == "text" and value.note else value.words
        return
    if is_inner:
        yield True, "("
    for index, entry in enumerate(value.entries):
        separator = ", " if index else ""
        yield True, f"{separator}{entry.label}: " if value.form == "table" else separator
        yield from _line(entry.value, is_inner=True)
    if is_inner:
        yield True, ")"


def _texts(value: Readable | None) -> Iterator[str]:
    if value:
        yield from (value.words, value.note)
        for entry in value.entries:
            yield entry.name
            yield from _texts(entry.value)
