"""Base classes and fields for the pages' Django forms. A view calls `page.read(SomeForm)`.

A form only parses. The action that the view then calls checks the rules, so that a page, the REST
API and a command refuse the same things in the same words. A form's first error is raised as
`Invalid`, which the page shows like any other refusal. Templates write their own controls, and
refill them from `posted`, which is the POST data.
"""

from collections.abc import Collection
from typing import Any

from django import forms
from django.http import QueryDict

from ledger.errors import Invalid


class PageForm(forms.Form):
    """A form that is posted."""

    def read(self) -> dict[str, Any]:
        """Return the cleaned values, or raise the first error."""
        for errors in self.errors.as_data().values():
            raise Invalid(errors[0].code or "invalid_field", errors[0].messages[0])
        return self.cleaned_data


class QueryForm(PageForm):
    """A query string. Blank parameters are left out of the result.

    An unknown or repeated parameter is refused, because ignoring it would show the wrong rows.
    """

    def __init__(self, query: QueryDict) -> None:
        super().__init__({name: query.get(name, "").strip() for name in query})
        self.query = query

    def read(self) -> dict[str, Any]:
        for name, given in self.query.lists():
            if name not in self.fields:
                known = ", ".join(self.fields)
                message = f"This page has no filter {name[:60]!r}. It takes: {known}."
                raise Invalid("invalid_parameter", message)
            if len(given) > 1:
                message = f"The filter {name} is given twice. Give it once."
                raise Invalid("invalid_parameter", message)
        return {name: value for name, value in super().read().items() if self.data.get(name)}


class TextField(forms.CharField):
    """Optional text, exactly as typed apart from the CRLF that browsers send for a line break."""

    def __init__(self, *, strip: bool = False, empty_value: str | None = "") -> None:
        super().__init__(required=False, strip=strip, empty_value=empty_value)
        self.validators.clear()  # The action decides about a NUL, as it does for the API.

    def to_python(self, value: Any) -> str | None:
        return super().to_python(value and value.replace("\r\n", "\n"))


class ListField(forms.Field):
    """Every value that was sent under one name, such as the ticked rows of a list."""

    widget = forms.MultipleHiddenInput

    def __init__(self) -> None:
        super().__init__(required=False)


class ReasonForm(PageForm):
    reason = TextField()


class _CodedField(forms.Field):
    """Reports every fault with one error code and message, which may quote `{value}`."""

    def __init__(self, code: str, message: str, **options: Any) -> None:
        super().__init__(**options)
        self.code, self.message = code, message

    def clean(self, value: Any) -> Any:
        try:
            return super().clean(value and value.strip())
        except forms.ValidationError:
            message = self.message.format(value=(value or "")[:100])
            raise forms.ValidationError(message, self.code) from None


class IdField(_CodedField, forms.UUIDField):
    """A UUID."""


class NumberField(_CodedField, forms.IntegerField):
    """A whole number, written in digits only."""

    def __init__(self, code: str, message: str, max_value: int = 10**9 - 1, **options: Any) -> None:
        super().__init__(code, message, max_value=max_value, **options)

    def to_python(self, value: Any) -> int | None:
        if value and not value.isdecimal():
            raise forms.ValidationError(self.message)
        return super().to_python(value)


class OneOfField(_CodedField, forms.ChoiceField):
    def __init__(self, code: str, message: str, among: Collection[str], **options: Any) -> None:
        super().__init__(code, message, choices=[(word, word) for word in among], **options)


def choice(noun: str, among: Collection[str], *, required: bool = False) -> OneOfField:
    """A field whose error message lists the choices."""
    listed = ", ".join(among).replace("{", "{{").replace("}", "}}") or "(none yet)"
    message = f"There is no {noun} {{value!r}}. Use: {listed}."
    return OneOfField("invalid_parameter", message, among, required=required)
