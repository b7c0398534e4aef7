"""Stored payloads, prepared for `shared/value.html`.

A payload may be withheld, erased, damaged or too large to come with its page. The template then
says so in its place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.urls import reverse

from console.http.pages import text
from counterfoil import UnreadableValue, codec
from ledger.access.actors import Actor
from ledger.models import Question, Task
from ledger.viewing import timeline

INLINE_BYTES = 16 * 1024  # A larger part is loaded when the reader asks for it.

_PROSE_PARTS = ("reason", "detail", "error", "summary", "explanation", "finding", "text")
_OBJECT_PARTS = (
    "input",
    "arguments",
    "recorded",
    "requested",
    "result",
    "before",
    "changes",
    "state",
)
_GIST = 160
_PREVIEW_BYTES = 4 * 1024
_PASSAGE = 120  # Longer text, or text with a line break, is hard to read in quotes.


@dataclass(frozen=True)
class ValueField:
    name: str
    rendered: str
    differs: bool = False


@dataclass(frozen=True)
class Value:
    """A readable part is shown as prose (`words`), as a table (`fields`), or `rendered` whole."""

    task: UUID
    part: timeline.Payload
    words: str | None = None
    trace: str = ""
    fields: tuple[ValueField, ...] = ()
    rendered: str = ""

    @property
    def url(self) -> str:
        return reverse("part", args=[self.task, self.part.commitment])

    @property
    def hidden(self) -> int:
        """The number of invisible or direction-changing characters in it."""
        in_fields = (piece for field in self.fields for piece in (field.name, field.rendered))
        return sum(map(text.hidden_in, (self.rendered, *in_fields)))

    @property
    def passages(self) -> list[tuple[str, str]]:
        """Each long text in it, at any depth, with its path."""
        return list(_passages(codec.plain(self.part.content), "")) if self.part.content else []

    @property
    def gist(self) -> str:
        """The start of the value on one line, for a timeline."""
        named = ", ".join(f"{field.name}: {field.rendered[:_GIST]}" for field in self.fields)
        line = " ".join(row.strip(" ") for row in (named or self.rendered[: _GIST * 4]).split("\n"))
        return line if len(line) <= _GIST else f"{line[:_GIST]}…"


def present(task: UUID, name: str, part: timeline.Payload) -> Value:
    """Prepare a part. Its `name` in the event decides in which form it is shown."""
    value = Value(task, part)
    if part.content is None:
        return value
    try:
        if name in _PROSE_PARTS and (prose := _words(codec.plain(part.content))):
            return replace(value, words=prose[0], trace=prose[1])
        if name == "question" and (prose := _words(codec.plain(part.content).get("question"))):
            return replace(value, words=prose[0])
        if name == "answer":
            given = codec.plain(part.content)["value"]
            inner = replace(part, content=codec.encode(given))
            return present(task, "text" if isinstance(given, str) else "result", inner)
        if name in _OBJECT_PARTS and (fields := _fields(part.content)):
            return replace(value, fields=fields)
        return replace(value, rendered=codec.render(part.content))
    except UnreadableValue:
        return Value(task, replace(part, state="damaged"))


def load(
    actor: Actor, task: UUID, largest: int = INLINE_BYTES, /, **commitments: str | None
) -> dict[str, Value]:
    """Load parts by their commitments, in one query. A name with no commitment is left out."""
    payloads = timeline.Payloads(actor, [(task, c) for c in commitments.values()], largest)
    return {n: present(task, n, payloads.get(task, c)) for n, c in commitments.items() if c}


def previews(
    actor: Actor, parts: Sequence[tuple[UUID, str, str | None]], largest: int = _PREVIEW_BYTES
) -> list[Value | None]:
    """Load parts of many tasks, each given as its task, name and commitment, in one query."""
    payloads = timeline.Payloads(actor, [(task, c) for task, _, c in parts], largest)
    return [present(task, name, payloads.get(task, c)) if c else None for task, name, c in parts]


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


def contrast(value: Value, other: Value | None) -> Value:
    """Flag the fields of `value` that are missing or different in `other`."""
    if other is None or other.part.state != "shown":
        return value
    return replace(
        value, fields=tuple(replace(f, differs=f not in other.fields) for f in value.fields)
    )


def _words(plain: Any) -> tuple[str, str] | None:
    """Return the text and any traceback of a string, a list of lines or a recorded error."""
    match plain:
        case str():
            return plain, ""
        case [str(), *_] if all(isinstance(line, str) for line in plain):
            return "\n".join(plain), ""
        case {"type": str(kind), "message": str(message), "traceback": str(trace)}:
            return f"{kind}: {message}".removesuffix(": "), trace
    return None


def _fields(content: bytes) -> tuple[ValueField, ...]:
    try:
        return tuple(ValueField(*pair) for pair in codec.render_fields(content))
    except UnreadableValue:
        return ()


def _passages(plain: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(plain, str) and (len(plain) > _PASSAGE or "\n" in plain):
        yield path, plain
    elif isinstance(plain, dict | list):
        for key, item in plain.items() if isinstance(plain, dict) else enumerate(plain):
            yield from _passages(item, f"{path}.{key}" if path else str(key))
