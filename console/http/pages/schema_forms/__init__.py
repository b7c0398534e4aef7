"""A JSON Schema as a typed HTML form, and what was typed into it as JSON.

    fields = schema_forms.Form(schema, request.POST, name="input")
    if fields.is_sent:
        value = fields.read()  # Or raises Invalid, with each fault shown beside its field.

    <form method="post">{% include "schema_forms/form.html" with fields=fields %} ... </form>

Show the same `Form` again after a refusal, and it holds all that was typed. A POST that only asks
for another row of a list is not `is_sent`: show the page again. Whatever has no field of its own
gets a box for JSON, so any value that the schema allows can be given.
"""

from typing import Any

from django.http import QueryDict

from console.http.pages.schema_forms.building import Builder
from console.http.pages.schema_forms.fields import ABSENT
from ledger.errors import Invalid

__all__ = ["Form"]


class Form:
    """`name` begins the name of each control, and labels a schema that is a single value."""

    def __init__(self, schema: dict[str, Any], data: QueryDict, name: str = "input") -> None:
        builder = Builder(schema, data)
        self.root = builder.field(schema, name, name.capitalize(), required=True)
        self.has_rows = builder.has_rows
        self.is_sent = bool(data) and "add_row" not in data

    def read(self) -> Any:
        value = self.root.read()
        if faults := self.root.faults():
            more = f" And {len(faults) - 1} more, marked below." if faults[1:] else ""
            raise Invalid("invalid_form", faults[0] + more)
        return None if value is ABSENT else value
