"""An approver's edit, with one field for each argument.

A field is filled with text that a browser sends back unaltered, and counts as changed only if other
text comes back. So an argument that nobody touched keeps its stored bytes.
"""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from approvals.requests import edits, votes
from console.approvals.views import requests
from console.http.pages.page import Done, PageRequest, page_view
from counterfoil import UnreadableValue, codec
from ledger.access.actors import May
from ledger.errors import Invalid
from ledger.models import Approval, Task
from ledger.store import tables
from ledger.viewing import timeline

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,3})?", re.ASCII)
_UNTYPABLE = re.compile(rf"(?![\n\t]){codec.invisible().pattern}")
_MOST_ROWS = 16

Kind = Literal["text", "crlf_text", "escaped_text", "decimal", "number", "json", "bytes"]
_HINTS: dict[Kind, str] = {
    "text": "text",
    "crlf_text": "text; its line breaks stay CRLF",
    "escaped_text": "text in JSON quotes, so that its invisible characters show",
    "decimal": "a decimal number",
    "number": "a number",
    "json": "JSON",
    "bytes": "bytes, which cannot be edited here",
}


@dataclass(frozen=True)
class Field:
    key: str
    name: str
    kind: Kind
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

    def _refusal(self, why: str) -> Invalid:
        return Invalid("invalid_edit", f"{self.name}: {why}")


@page_view(form=True)
def edit(page: PageRequest, id: UUID) -> HttpResponse:
    if page.request.method == "POST":
        row = votes.admit(page.actor, id, "edit")
    else:
        row = page.actor.get(Approval, id)
        page.actor.require(May.APPROVE, row.agent)
    task = page.actor.get(Task, row.task)
    fields = _fields(page, timeline.part(page.actor, task, row.arguments))

    def propose() -> Done:
        changes = {field.name: field.read() for field in fields if field.is_changed}
        edits.propose(page.actor, id, page.field("digest"), changes, page.field("reason"))
        return Done(f"You edited {row.tool}.", reverse("approval", args=[id]))

    if done := page.submit(propose):
        return done
    state = tables.load(task.id, row.intent)
    approval = state.approvals[id]
    barred = requests.bar(page.actor, state.task, approval, approve=False)
    context = {"approval": approval, "task": task, "fields": fields, "cannot_edit": barred}
    return page.render("approvals/edit.html", context)


def _fields(page: PageRequest, stored: bytes) -> list[Field]:
    exact, fields = codec.structure(stored), []
    for number, (name, plain) in enumerate(codec.plain(stored).items(), 1):
        key, (kind, prefilled) = f"argument {number}", _prefill(plain, exact.get(name))
        typed = page.field(key) if key in page.request.POST else prefilled
        fields.append(Field(key, name, kind, prefilled, typed))
    return fields


def _prefill(plain: object, exact: object) -> tuple[Kind, str]:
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
