"""A JSON Schema as a typed HTML form, and what was typed into it as JSON.

    fields = schema_forms.SchemaForm(schema, request.POST, name="input")
    if fields.is_sent:
        value = fields.read()  # Or raises Invalid, with each fault shown beside its field.

    <form method="post">{% include "schema_forms/form.html" with fields=fields %} ... </form>

Render the same form again after a refusal, and it holds all that was typed. A POST that only asks
for another row of a list is not `is_sent`, so render the page again. A part of the schema that has
no field of its own gets a box for JSON, so every value that the schema allows can be entered.
"""

from typing import Any

from django.http import QueryDict

from console.http.pages.schema_forms.building import FieldBuilder
from console.http.pages.schema_forms.fields import ABSENT
from ledger.errors import Invalid


class SchemaForm:
    """`name` is the prefix of every control's name, and the label if the schema is one value."""

    def __init__(self, schema: dict[str, Any], data: QueryDict, name: str = "input") -> None:
        builder = FieldBuilder(schema, data)
        self.root = builder.field(schema, name, name.capitalize(), required=True)
        self.has_rows = builder.has_rows
        self.is_sent = bool(data) and "add_row" not in data

    def read(self) -> Any:
        value = self.root.read()
        if faults := self.root.faults():
            more = f" And {len(faults) - 1} more, marked below." if faults[1:] else ""
            raise Invalid("invalid_form", faults[0] + more)
        return None if value is ABSENT else value
