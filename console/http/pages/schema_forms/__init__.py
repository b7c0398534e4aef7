"""A JSON Schema as a Django form, and what was typed into it as JSON.

    fields = SchemaForm(schema, request.POST, name="input")
    if fields.is_sent:
        value = fields.read()  # Or raises Invalid, with each fault shown beside its field.

    <form method="post">{{ fields }} ... </form>

Render the same form again after a refusal, and it holds all that was typed. A POST that only asks
for another row of a list is not `is_sent`, so render the page again. A part of the schema that has
no field of its own gets a box for JSON, so every value that the schema allows can be entered.
"""

from typing import Any

from django.http import QueryDict

from console.http.pages.schema_forms.building import MOST_CONTROLS, FieldBuilder
from console.http.pages.schema_forms.fields import ABSENT
from console.http.pages.schema_forms.groups import TypedForm


class SchemaForm(TypedForm):
    """`name` begins every control's name, and `title` or its first word labels a lone value.

    `value` fills the form in. `most_controls` is its share of what one page can send.
    """

    template_name = "forms/schema.html"

    def __init__(
        self,
        schema: dict[str, Any],
        data: QueryDict,
        name: str = "input",
        *,
        title: str = "",
        value: Any = ABSENT,
        most_controls: int = MOST_CONTROLS,
    ) -> None:
        super().__init__(data)
        builder = FieldBuilder(schema, data, most_controls)
        title = title or name.split()[0].capitalize()
        self.name = name
        self.fields[name] = builder.field(schema, name, title, required=True, value=value)

    def get_context(self) -> dict[str, Any]:
        return {"form": self, "field": self[self.name]}

    def read(self) -> Any:
        value = super().read()[self.name]
        return None if value is ABSENT else value
