"""An approver's vote and edit. Both name the digest and the stage that were shown."""

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from django.http import QueryDict

from console.http.pages.forms import NumberField, PageForm, TextField, reason_field
from console.http.pages.schema_forms.building import FieldBuilder
from console.http.pages.schema_forms.fields import JsonSchema, TypedJson, TypedNumber
from console.http.pages.schema_forms.groups import TypedForm
from counterfoil import codec

_SCHEMAS: dict[type, JsonSchema] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "number"},
    float: {"type": "number"},
    Decimal: {"anyOf": [{"type": "number"}, {"type": "string", "x-decimal": True}]},
    date: {"type": "string", "format": "date"},
    time: {"type": "string", "format": "time"},
    datetime: {"type": "string", "format": "date-time"},
}


class VoteForm(PageForm):
    digest = TextField()
    stage = NumberField("invalid_field", "The form names no stage. Load it again.", required=False)
    reason = TextField("Reason", "needed unless you approve; the agent gets it", rows=2)


class EditForm(TypedForm, VoteForm):
    """It has a typed field for each argument. One that nobody touched keeps its stored bytes.

    The tool's `schema` chooses each field. Where it leaves the type open, the value's type does.
    """

    reason = reason_field("the next approver sees it")

    def __init__(self, data: QueryDict, stored: bytes, schema: JsonSchema) -> None:
        super().__init__(data)
        builder, exact = FieldBuilder(schema, data, is_edit=True), codec.structure(stored)
        self._arguments: dict[str, tuple[str, Callable[[Any], object]]] = {}
        for number, (name, plain) in enumerate(codec.plain(stored).items(), 1):
            key, title = f"argument {number}", name.replace("_", " ").capitalize()
            kind, hinted = type(exact.get(name)), schema.get("properties", {}).get(name, {})
            if kind is bytes or plain == codec.WITHHELD:
                why = "bytes" if kind is bytes else "secret"
                self.fields[key] = TextField(title, f"{why}, so it cannot be edited", disabled=True)
                continue
            field = builder.field(hinted, key, title, required=True, value=plain)
            convert: Callable[[Any], object] = _same
            if isinstance(field, TypedJson) and kind in _SCHEMAS:
                is_open = not field.spec.simple.keys() & {"type", "anyOf"}
                field = builder.field(_SCHEMAS[kind], key, title, required=True, value=plain)
                # The tool's hint will not turn the JSON back into the type that the value had.
                if kind is Decimal:
                    convert = Decimal
                elif is_open and issubclass(kind, date | time):
                    convert = kind.fromisoformat
            elif isinstance(field, TypedNumber) and kind is Decimal:
                convert = _as_number
            self.fields[key], self._arguments[key] = field, (name, convert)
        self.fields["reason"] = self.fields.pop("reason")  # Last on the page.

    def read(self) -> dict[str, Any]:
        sent: dict[str, Any] = super().read()
        changes = {
            name: convert(sent[key])
            for key, (name, convert) in self._arguments.items()
            if repr(sent[key]) != repr(self.fields[key].spec.value)  # type: ignore[attr-defined]
        }
        return sent | {"changes": changes}


def _same(value: object) -> object:
    return value


def _as_number(value: object) -> object:
    """A decimal field gives its digits as text, which the record of the edit would show as text."""
    return Decimal(value) if isinstance(value, str) else value
