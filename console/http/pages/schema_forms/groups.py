"""Fields that hold other fields: an object, and a list of rows. Each has a form of its own."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.forms.utils import ErrorDict
from django.http import QueryDict

from console.http.pages.forms import PageForm
from console.http.pages.schema_forms.fields import ABSENT, FieldSpec, TypedField
from ledger.errors import Invalid


class TypedForm(PageForm):
    """A form that has typed fields. It shows no error until it has been read.

    So an optional group that is left empty is not marked, nor is a form that only asked for a row.
    """

    def __init__(self, data: QueryDict | None = None, **options: Any) -> None:
        super().__init__(data or None, **options)
        self._errors, self.cleaned_data = ErrorDict(), {}

    @property
    def is_sent(self) -> bool:
        return self.is_bound and "add_row" not in self.data

    @property
    def has_rows(self) -> bool:
        groups = [field for field in self.fields.values() if isinstance(field, TypedGroup)]
        return any(isinstance(group, TypedRows) or group.form.has_rows for group in groups)

    def read(self) -> Any:
        self.full_clean()
        if faults := self.faults():
            more = f" And {len(faults) - 1} more, marked below." if faults[1:] else ""
            raise Invalid("invalid_form", faults[0] + more)
        return super().read()

    def faults(self) -> list[str]:
        """List the typed fields' errors, each after its field's title."""
        found = []
        for name, field in self.fields.items():
            if isinstance(field, TypedField):
                found += [f"{field.spec.title}: {error}" for error in self.errors.get(name, ())]
            if isinstance(field, TypedGroup):
                found += field.form.faults()
        return found

    def complain(self, name: str, path: Sequence[str], message: str) -> None:
        """Show a message beside the field that `path` leads to from `name`, or the nearest one."""
        field = self.fields[name]
        if path and isinstance(field, TypedGroup) and path[0] in field.members:
            field.form.complain(field.members[path[0]].spec.name, path[1:], message)
        else:
            self.add_error(name, message)


class TypedGroup(TypedField):
    """`members` are by key, or for a list, by index from 0."""

    def __init__(self, spec: FieldSpec, members: dict[str, TypedField], data: QueryDict) -> None:
        self.members, self.form = members, TypedForm(data)
        self.form.fields = {member.spec.name: member for member in members.values()}
        super().__init__(spec)
        self.template_name = "forms/group.html"

    def is_blank(self, sent: Any) -> bool:
        return all(member.is_blank(self._sent(member)) for member in self.members.values())

    def is_unchanged(self, sent: Any) -> bool:
        return all(member.is_unchanged(self._sent(member)) for member in self.members.values())

    def when_blank(self) -> Any:
        return self.parse(None)

    def _sent(self, member: TypedField) -> Any:
        return self.form[member.spec.name].data

    def _values(self, keys: Sequence[str]) -> dict[str, Any]:
        values, is_valid = {}, True
        for key in keys:
            member = self.members[key]
            try:
                values[key] = member.clean(self._sent(member))
            except forms.ValidationError as error:
                self.form.add_error(member.spec.name, error)
                is_valid = False
        if not is_valid:
            raise forms.ValidationError([])  # The messages are beside the members.
        return values


class TypedObject(TypedGroup):
    def show(self, value: Any) -> Any:
        return value if isinstance(value, dict) and value.keys() <= self.members.keys() else None

    def parse(self, sent: Any) -> dict[str, Any]:
        values = self._values(list(self.members))
        return {key: value for key, value in values.items() if value is not ABSENT}


class TypedRows(TypedGroup):
    """A list of objects, dates or times. Rows that are left empty are omitted."""

    can_grow = False

    def show(self, value: Any) -> Any:
        return value if isinstance(value, list) and len(value) <= len(self.members) else None

    def parse(self, sent: Any) -> list[Any]:
        kept = [
            key
            for key, row in self.members.items()
            if not row.is_blank(self._sent(row))
            or (row.spec.value is not ABSENT and row.is_unchanged(self._sent(row)))
        ]
        return list(self._values(kept).values())
