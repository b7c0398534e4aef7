"""The kinds of field. Each holds what was typed into it, reads that, and keeps its own fault."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from console.http.pages.schema_forms.notation import Unreadable, quoted
from counterfoil import UnreadableValue
from ledger import schemas
from ledger.errors import Invalid

ABSENT = object()
"""What an optional field that was left empty reads as."""

Reader = Callable[[str], Any]


@dataclass(kw_only=True)
class Field:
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
        raise NotImplementedError

    def parse(self) -> Any:
        raise NotImplementedError

    def children(self) -> list["Field"]:
        return []

    def read(self) -> Any:
        if self.is_blank and not self.is_needed:
            return None if self.required else ABSENT
        try:
            value = self.parse()
            if not self.faults():
                schemas.check(self.schema, value, "invalid_form", "")
        except (Unreadable, UnreadableValue, Invalid) as error:
            self.error = re.sub(r"^: |Decimal\('(.*?)'\)", r"\1", str(error))
            return ABSENT
        return value

    def faults(self) -> list[str]:
        own = [f"{self.label}: {self.error}"] if self.error else []
        return own + [fault for child in self.children() for fault in child.faults()]


@dataclass(kw_only=True)
class Box(Field):
    """One value, typed. With no `rows` it takes one line."""

    TEMPLATE = "schema_forms/_box.html"

    typed: str
    reader: Reader
    hint: str = ""
    rows: int = 0
    shape: str = ""
    """For a box of JSON, a sketch of what it takes."""

    @property
    def is_blank(self) -> bool:
        return not self.typed.strip()

    def parse(self) -> Any:
        if self.is_blank:
            raise Unreadable("Fill this in.")
        return self.reader(self.typed)


@dataclass(kw_only=True)
class Lines(Box):
    """A list with one value on each line."""

    def parse(self) -> list[Any]:
        values = []
        for number, line in enumerate(self.typed.split("\n"), 1):
            try:
                values += [self.reader(line.strip())] if line.strip() else []
            except Unreadable as error:
                raise Unreadable(f"Line {number}: {error}") from None
        return values


@dataclass(frozen=True)
class Option:
    key: str
    label: str
    value: Any


@dataclass(kw_only=True)
class Choice(Field):
    TEMPLATE = "schema_forms/_choice.html"

    options: list[Option]
    chosen: list[str]
    many: bool = False

    @property
    def is_blank(self) -> bool:
        return not self.chosen

    def parse(self) -> Any:
        values = {option.key: option.value for option in self.options}
        if unknown := [key for key in self.chosen if key not in values]:
            raise Unreadable(f"{quoted(unknown[0])} is not among the choices. Choose again.")
        if self.many:
            return [values[key] for key in self.chosen]
        if len(self.chosen) != 1:
            raise Unreadable("Choose one.")
        return values[self.chosen[0]]


@dataclass(kw_only=True)
class Group(Field):
    TEMPLATE = "schema_forms/_group.html"

    members: dict[str, Field]

    @property
    def is_blank(self) -> bool:
        return all(member.is_blank for member in self.children())

    def children(self) -> list[Field]:
        return list(self.members.values())

    def parse(self) -> dict[str, Any]:
        values = {name: member.read() for name, member in self.members.items()}
        return {name: value for name, value in values.items() if value is not ABSENT}


@dataclass(kw_only=True)
class Rows(Field):
    """A list of objects. A row that is left empty is no part of it."""

    TEMPLATE = "schema_forms/_rows.html"

    rows: list[Field] = field(default_factory=list)
    can_grow: bool = True

    @property
    def is_blank(self) -> bool:
        return all(row.is_blank for row in self.rows)

    def children(self) -> list[Field]:
        return self.rows

    def parse(self) -> list[Any]:
        return [row.read() for row in self.rows if not row.is_blank]
