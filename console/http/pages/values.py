"""Parts of the record, made ready to show. One that is not shown says why not."""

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

INLINE_BYTES = 16 * 1024
"""A larger part is loaded when it is asked for."""

_WORDS = ("reason", "detail", "error", "summary", "explanation", "finding", "text")
_BY_NAME = ("input", "arguments", "recorded", "requested", "result", "before", "changes", "state")
_GIST = 160
_PREVIEW_BYTES = 4 * 1024
_PASSAGE = 120
"""Text that is longer than this, or has a line break, is hard to read in quotes."""


@dataclass(frozen=True)
class Field:
    name: str
    rendered: str
    differs: bool = False

    @property
    def hidden(self) -> int:
        return text.hidden_in(self.name) + text.hidden_in(self.rendered)


@dataclass(frozen=True)
class Value:
    """A part that is shown has `words`, or else `fields`, or else is `rendered` whole."""

    task: UUID
    part: timeline.Payload
    words: str | None = None
    trace: str = ""
    fields: tuple[Field, ...] = ()
    rendered: str = ""

    @property
    def url(self) -> str:
        return reverse("part", args=[self.task, self.part.commitment])

    @property
    def hidden(self) -> int:
        return sum(field.hidden for field in self.fields) + text.hidden_in(self.rendered)

    @property
    def passages(self) -> list[tuple[str, str]]:
        """Each long text in it, at any depth, with its path."""
        return list(_passages(codec.plain(self.part.content), "")) if self.part.content else []

    @property
    def gist(self) -> str:
        """The start of it on one line, for a timeline."""
        named = ", ".join(f"{field.name}: {field.rendered[:_GIST]}" for field in self.fields)
        line = " ".join(row.strip(" ") for row in (named or self.rendered[: _GIST * 4]).split("\n"))
        return line if len(line) <= _GIST else f"{line[:_GIST]}…"


def present(task: UUID, name: str, part: timeline.Payload) -> Value:
    """`name` is the one that the event gives the part, and says how it is best read."""
    value = Value(task, part)
    if part.content is None:
        return value
    try:
        if name in _WORDS and (said := _words(codec.plain(part.content))):
            return replace(value, words=said[0], trace=said[1])
        if name == "question" and (said := _words(codec.plain(part.content).get("question"))):
            return replace(value, words=said[0])
        if name == "answer":
            given = codec.plain(part.content)["value"]
            inner = replace(part, content=codec.encode(given))
            return present(task, "text" if isinstance(given, str) else "result", inner)
        if name in _BY_NAME and (fields := _fields(part.content)):
            return replace(value, fields=fields)
        return replace(value, rendered=codec.render(part.content))
    except UnreadableValue:
        return Value(task, replace(part, state="damaged"))


def load(
    actor: Actor, task: UUID, largest: int = INLINE_BYTES, /, **commitments: str | None
) -> dict[str, Value]:
    """Parts that the query tables point to, by name. A name with no part is left out."""
    payloads = timeline.Payloads(actor, [(task, c) for c in commitments.values()], largest)
    return {n: present(task, n, payloads.get(task, c)) for n, c in commitments.items() if c}


def add_previews(actor: Actor, rows: Sequence[Any]) -> None:
    """Give each row a `preview`: a task's input, a question's words, or what a call does."""
    named = [
        ("input", row.id, row.input)
        if isinstance(row, Task)
        else ("question", row.task, row.arguments)
        if isinstance(row, Question)
        else ("summary", row.task, row.summary)
        if row.summary
        else ("arguments", row.task, row.arguments)
        for row in rows
    ]
    payloads = timeline.Payloads(actor, [(task, c) for _, task, c in named], _PREVIEW_BYTES)
    for row, (name, task, commitment) in zip(rows, named, strict=True):
        row.preview = commitment and present(task, name, payloads.get(task, commitment))


def contrast(value: Value, other: Value | None) -> Value:
    """The value, with the fields flagged that the other lacks or has otherwise."""
    if other is None or other.part.state != "shown":
        return value
    return replace(
        value, fields=tuple(replace(f, differs=f not in other.fields) for f in value.fields)
    )


def _words(plain: Any) -> tuple[str, str] | None:
    match plain:
        case str():
            return plain, ""
        case [str(), *_] if all(isinstance(line, str) for line in plain):
            return "\n".join(plain), ""
        case {"type": str(kind), "message": str(message), "traceback": str(trace)}:
            return f"{kind}: {message}".removesuffix(": "), trace
    return None


def _fields(content: bytes) -> tuple[Field, ...]:
    try:
        return tuple(Field(*pair) for pair in codec.render_fields(content))
    except UnreadableValue:
        return ()


def _passages(plain: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(plain, str) and (len(plain) > _PASSAGE or "\n" in plain):
        yield path, plain
    elif isinstance(plain, dict | list):
        for key, item in plain.items() if isinstance(plain, dict) else enumerate(plain):
            yield from _passages(item, f"{path}.{key}" if path else str(key))
