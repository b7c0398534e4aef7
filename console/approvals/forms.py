"""An approver's vote and edit. Both name the digest and the stage that were shown.

The edit form has one field for each argument. A field is filled with text that a browser sends
back unaltered, and counts as changed only if other text comes back. So an argument that nobody
touched keeps its stored bytes.
"""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from django import forms
from django.http import QueryDict

from console.http.pages.forms import NumberField, ReasonForm, TextField
from counterfoil import UnreadableValue, codec

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,3})?", re.ASCII)
_UNTYPABLE = re.compile(rf"(?![\n\t]){codec.invisible().pattern}")
_MOST_ROWS = 16

Notation = Literal["text", "crlf_text", "escaped_text", "decimal", "number", "json", "bytes"]
_HINTS: dict[Notation, str] = {
    "text": "text",
    "crlf_text": "text; its line breaks stay CRLF",
    "escaped_text": "text in JSON quotes, so that its invisible characters show",
    "decimal": "a decimal number",
    "number": "a number",
    "json": "JSON",
    "bytes": "bytes, which cannot be edited here",
}


@dataclass(frozen=True)
class Argument:
    key: str
    name: str
    kind: Notation
    prefilled: str
    typed: str

    @property
    def hint(self) -> str:
        return _HINTS[self.kind]

    @property
    def rows(self) -> int:
        return min(sum(len(line) // 80 + 1 for line in self.typed.split("\n")), _MOST_ROWS)

    @property
    def is_changed(self) -> bool:
        if self.kind in ("text", "crlf_text"):
            return self.typed != self.prefilled
        return self.kind != "bytes" and self.typed.strip() != self.prefilled

    def read(self) -> object:
        if self.kind in ("text", "crlf_text"):
            return self.typed.replace("\n", "\r\n") if self.kind == "crlf_text" else self.typed
        typed = self.typed.strip()
        if self.kind in ("decimal", "number") and typed != "null":
            if not _NUMBER.fullmatch(typed):
                raise self._refusal(
                    f"{codec.describe(typed)} is not a number. Write it like 1250.50, with a "
                    "point and with no separators or currency."
                )
            if self.kind == "decimal":
                return Decimal(typed)
        try:
            return codec.parse_json(typed)
        except UnreadableValue as error:
            raise self._refusal(str(error)) from None

    def _refusal(self, why: str) -> forms.ValidationError:
        return forms.ValidationError(f"{self.name}: {why}", "invalid_edit")


class VoteForm(ReasonForm):
    digest = TextField()
    stage = NumberField("invalid_field", "The form names no stage. Load it again.", required=False)


class EditForm(VoteForm):
    def __init__(self, data: QueryDict, stored: bytes) -> None:
        super().__init__(data)
        exact = codec.structure(stored)
        self.arguments = []
        for number, (name, plain) in enumerate(codec.plain(stored).items(), 1):
            key = f"argument {number}"
            kind, prefilled = _prefill(plain, exact.get(name))
            typed = TextField().clean(data.get(key, prefilled))
            self.arguments.append(Argument(key, name, kind, prefilled, typed))

    def clean(self) -> dict[str, Any]:
        changes = {each.name: each.read() for each in self.arguments if each.is_changed}
        return self.cleaned_data | {"changes": changes}


def _prefill(plain: object, exact: object) -> tuple[Notation, str]:
    if isinstance(exact, bytes):
        return "bytes", ""
    if isinstance(exact, int | float | Decimal) and not isinstance(exact, bool):
        return "decimal" if isinstance(exact, Decimal) else "number", str(plain)
    if not isinstance(plain, str):
        return "json", _json(plain)
    if not _UNTYPABLE.search(plain):
        return "text", plain
    lines = plain.replace("\r\n", "\n")
    if lines.replace("\n", "\r\n") == plain and not _UNTYPABLE.search(lines):
        return "crlf_text", lines
    return "escaped_text", _json(plain)


def _json(plain: object) -> str:
    written = json.dumps(plain, indent=2, ensure_ascii=False)
    return _UNTYPABLE.sub(lambda hidden: json.dumps(hidden[0])[1:-1], written)
