"""Base classes and fields for the pages' Django forms.

A view parses a form with `page.read(SomeForm)`, and gives `page.form(SomeForm)` to its template.
There `{{ form }}` writes every field that has a label, and `{{ form.name.as_field_group }}` one of
them. A field with no label is for a value that the template sends itself, such as a hidden id.

A form only parses. The action that the view then calls checks the rules, so that a page, the REST
API and a command refuse the same things in the same words. A form's first error is raised as
`Invalid`, which the page shows like any other refusal.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import QueryDict
from django.utils.html import format_html

from console.http.pages import text
from ledger.errors import Invalid

VERBATIM: dict[str, Any] = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}
"""Attributes for a control that takes a name or a code, which a browser must not correct."""


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class PageForm(forms.Form):
    """A form that is posted. `choices` gives fields their options, as names or as pairs."""

    def __init__(
        self, *args: Any, choices: Mapping[str, Iterable[Any]] | None = None, **options: Any
    ) -> None:
        super().__init__(*args, **{"auto_id": "%s", **options})
        for name, given in (choices or {}).items():
            widget = self.fields[name].widget
            pairs = (each if isinstance(each, tuple) else (each, each) for each in given)
            widget.choices = [*widget.choices, *pairs]

    def read(self) -> dict[str, Any]:
        """Return the cleaned values, or raise the first error."""
        for errors in self.errors.as_data().values():
            raise Invalid(errors[0].code or "invalid_field", errors[0].messages[0])
        return self.cleaned_data


class QueryForm(PageForm):
    """A query string. Blank parameters are left out of the result.

    An unknown or repeated parameter is refused, because ignoring it would show the wrong rows.
    """

    def __init__(self, query: QueryDict, **options: Any) -> None:
        super().__init__({name: query.get(name, "").strip() for name in query}, **options)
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


def labelled(label: str, hint: str = "") -> str:
    """Write a field's label, with a quieter hint after it."""
    words = format_html("<bdi>{}</bdi>", text.prose(label))
    return format_html('{} <span class="meta">{}</span>', words, hint) if hint else words


class SuggestingInput(forms.TextInput):
    """A text box that suggests its `choices`, and accepts other text too."""

    template_name = "forms/suggesting.html"
    choices: Collection[tuple[str, str]] = ()

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        attrs = {**attrs, "list": f"{attrs['id']}-choices"}
        return super().get_context(name, value, attrs) | {"choices": self.choices}


class RadioCards(forms.RadioSelect):
    """Radio buttons that each have a sentence. Make their labels with `card`."""

    template_name = "forms/cards.html"
    unavailable: Collection[str] = ()

    def create_option(self, name: str, value: Any, *args: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **options)
        if value in self.unavailable:
            option["attrs"] |= {"disabled": True, "checked": False}
        return option


def card(title: str, sentence: str) -> str:
    return format_html("<span><strong>{}</strong>{}</span>", title, sentence)


class TextField(forms.CharField):
    """Text, exactly as typed apart from the CRLF that browsers send for a line break.

    Other keywords are attributes of the control. So `required` is only for the browser: the action
    decides whether the text may be empty.
    """

    def __init__(
        self,
        label: str | None = None,
        hint: str = "",
        *,
        widget: Any = None,
        strip: bool = False,
        empty_value: str | None = "",
        **attrs: Any,
    ) -> None:
        super().__init__(
            label=label and labelled(label, hint),
            widget=widget or (forms.Textarea if "rows" in attrs else forms.TextInput),
            required=False,
            strip=strip,
            empty_value=empty_value,
        )
        self.widget.attrs |= {"dir": "auto", **attrs}
        self.validators.clear()  # The action decides about a NUL, as it does for the API.

    def to_python(self, value: Any) -> str | None:
        return super().to_python(value and value.replace("\r\n", "\n"))


def select(label: str, blank: str | None = None, **options: Any) -> TextField:
    """A drop-down list. `blank` is the wording of a first option that sends nothing."""
    return TextField(label, widget=forms.Select(choices=[("", blank)] if blank else []), **options)


class ListField(forms.Field):
    """Every value that was sent under one name, such as the ticked rows of a list."""

    widget = forms.MultipleHiddenInput

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)


def reason_field(hint: str = "kept in the ledger", label: str = "Reason") -> TextField:
    return TextField(label, hint, rows=2, required=True)


class ReasonForm(PageForm):
    reason = TextField("Reason", "optional, kept in the ledger", rows=2)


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
