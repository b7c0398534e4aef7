"""The kinds of field. Each holds what was typed into it, parses that, and keeps its own error."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from console.http.pages.schema_forms.notation import BadInput, quoted
from counterfoil import UnreadableValue
from ledger import schemas
from ledger.errors import Invalid

ABSENT = object()  # The value of an optional field that was left empty.
Reader = Callable[[str], Any]


@dataclass(kw_only=True)
class SchemaField:
    TEMPLATE: ClassVar[str]

    name: str
    label: str
    schema: dict[str, Any]
    required: bool
    nullable: bool
    help: str = ""
    default: str = ""
    error: str = ""

    @property
    def is_needed(self) -> bool:
        return self.required and not self.nullable

    @property
    def is_blank(self) -> bool:
        return all(child.is_blank for child in self.children())

    def parse(self) -> Any:
        raise NotImplementedError

    def children(self) -> list["SchemaField"]:
        return []

    def read(self) -> Any:
        if self.is_blank and not self.is_needed:
            return None if self.required else ABSENT
        try:
            value = self.parse()
            if not self.faults():
                schemas.check(self.schema, value, "invalid_form", "")
        except (BadInput, UnreadableValue, Invalid) as error:
            self.error = re.sub(r"^: |Decimal\('(.*?)'\)", r"\1", str(error))
            return ABSENT
        return value

    def faults(self) -> list[str]:
        own = [f"{self.label}: {self.error}"] if self.error else []
        return own + [fault for child in self.children() for fault in child.faults()]


@dataclass(kw_only=True)
class TextInput(SchemaField):
    """One typed value, in a text area of `rows` lines, or in a one-line input if that is 0."""

    TEMPLATE = "schema_forms/_box.html"

    typed: str
    reader: Reader
    hint: str = ""
    rows: int = 0
    shape: str = ""  # For JSON, an example of what is expected.

    @property
    def is_blank(self) -> bool:
        return not self.typed.strip()

    def parse(self) -> Any:
        if self.is_blank:
            raise BadInput("Fill this in.")
        return self.reader(self.typed)


@dataclass(kw_only=True)
class LinesInput(TextInput):
    """A list with one value on each line."""

    def parse(self) -> list[Any]:
        values = []
        for number, line in enumerate(self.typed.split("\n"), 1):
            try:
                values += [self.reader(line.strip())] if line.strip() else []
            except BadInput as error:
                raise BadInput(f"Line {number}: {error}") from None
        return values


@dataclass(frozen=True)
class ChoiceOption:
    key: str
    label: str
    value: Any


@dataclass(kw_only=True)
class ChoiceInput(SchemaField):
    TEMPLATE = "schema_forms/_choice.html"

    options: list[ChoiceOption]
    chosen: list[str]
    many: bool = False

    @property
    def is_blank(self) -> bool:
        return not self.chosen

    def parse(self) -> Any:
        values = {option.key: option.value for option in self.options}
        if unknown := [key for key in self.chosen if key not in values]:
            raise BadInput(f"{quoted(unknown[0])} is not among the choices. Choose again.")
        if self.many:
            return [values[key] for key in self.chosen]
        if len(self.chosen) != 1:
            raise BadInput("Choose one.")
        return values[self.chosen[0]]


@dataclass(kw_only=True)
class ObjectInput(SchemaField):
    TEMPLATE = "schema_forms/_group.html"

    members: dict[str, SchemaField]

    def children(self) -> list[SchemaField]:
        return list(self.members.values())

    def parse(self) -> dict[str, Any]:
        values = {name: member.read() for name, member in self.members.items()}
        return {name: value for name, value in values.items() if value is not ABSENT}


@dataclass(kw_only=True)
class RowsInput(SchemaField):
    """A list of objects. Rows that are left empty are omitted."""

    TEMPLATE = "schema_forms/_rows.html"

    rows: list[SchemaField]
    can_grow: bool

    def children(self) -> list[SchemaField]:
        return self.rows

    def parse(self) -> list[Any]:
        return [row.read() for row in self.rows if not row.is_blank]
