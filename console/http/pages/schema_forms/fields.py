"""Django fields for single values. Each turns what was typed into JSON that fits its schema."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

from django import forms
from django.core import signing
from django.utils.html import format_html, format_html_join

from console.http.pages import shapes, text
from console.http.pages.forms import VERBATIM, labelled
from counterfoil import UnreadableValue, codec
from ledger import numbers, schemas
from ledger.errors import Invalid

ABSENT: Any = object()  # No value at all, which is not the same as null.
JsonSchema = dict[str, Any]
SIGNER_SALT = "typed field"

_UNTYPABLE = re.compile(rf"(?![\n\t]){codec.invisible().pattern}")
_SHORT_TEXT = 200
_MOST_LINES = 16
_MOST_RADIO_BUTTONS = 8


@dataclass(frozen=True)
class FieldSpec:
    name: str
    title: str
    schema: JsonSchema
    """The field's own schema with the document's definitions, against which a value is checked."""
    simple: JsonSchema
    """The same with its references followed and null removed."""
    required: bool
    nullable: bool
    value: Any = ABSENT
    """What the field holds at first. Unless it is changed, this very value is the result."""

    @property
    def is_needed(self) -> bool:
        return self.required and not self.nullable

    @property
    def is_filled(self) -> bool:
        return self.value is not ABSENT and self.value is not None


class TypedBoundField(forms.BoundField):
    field: "TypedField"

    @property
    def auto_id(self) -> str:
        return f"field-{self.html_name.replace(' ', '-')}"

    @property
    def reading(self) -> str:
        """Say how the text that was sent has been read."""
        try:
            return self.field.reading(self.data) if self.form.is_bound else ""
        except forms.ValidationError:
            return ""


class TypedField(forms.Field):
    """A subclass has `parse`, for what its widget sends, and `show`, which is the reverse."""

    bound_field_class = TypedBoundField
    hint = ""
    is_explained = False  # Whether the page says how the text was read, as it is typed.

    def __init__(self, spec: FieldSpec, widget: Any = None, example: str = "") -> None:
        self.spec = spec
        hint = " · ".join(filter(None, ["" if spec.is_needed else "optional", self.hint]))
        notes = [text.prose(spec.simple.get("description", ""))]
        if (default := spec.simple.get("default")) not in (None, "", [], {}) and not spec.required:
            notes.append(text.prose(f"If left empty: {in_words(default)[:200]}"))
        if example:
            notes.append(format_html('<pre class="value shape">{}</pre>', text.prose(example)))
        super().__init__(
            required=False,
            widget=widget,
            label=labelled(spec.title, hint),
            help_text=format_html_join("", '<div dir="auto">{}</div>', ([n] for n in notes if n)),
            initial=self.show(spec.value) if spec.is_filled else None,
        )
        if spec.is_needed and not self.widget.use_fieldset:
            self.widget.attrs["aria-required"] = "true"

    @property
    def holds_its_value(self) -> bool:
        """False if the controls cannot show the first value whole, so JSON must be used."""
        return not self.spec.is_filled or self.initial is not None

    @property
    def signed_schema(self) -> str:
        """What the page sends back with the typed text, to learn how it would be read."""
        schema = {k: v for k, v in self.spec.simple.items() if k not in ("description", "default")}
        return signing.Signer(salt=SIGNER_SALT).sign_object(codec.encode(schema).decode())

    def show(self, value: Any) -> Any:
        """Return the widget's value for this JSON value, or None if it has none."""
        raise NotImplementedError

    def parse(self, sent: Any) -> Any:
        raise NotImplementedError

    def describe(self, sent: Any) -> str:
        return ""

    def when_blank(self) -> Any:
        raise forms.ValidationError("Fill this in.")

    def is_blank(self, sent: Any) -> bool:
        return not (sent or "").strip()

    def is_unchanged(self, sent: Any) -> bool:
        if not self.spec.is_filled:
            return self.is_blank(sent)
        return sent is None or sent.replace("\r\n", "\n") == self.initial

    def bound_data(self, data: Any, initial: Any) -> Any:
        return initial if data is None else data

    def clean(self, value: Any) -> Any:
        spec = self.spec
        if spec.value is not ABSENT and self.is_unchanged(value):
            return spec.value
        if self.is_blank(value) and not spec.is_needed:
            return None if spec.required else ABSENT
        return self.checked(self.when_blank() if self.is_blank(value) else self.parse(value))

    def checked(self, value: Any) -> Any:
        try:
            schemas.check(self.spec.schema, value, "invalid_form", "")
        except Invalid as error:
            message = re.sub(r"^: |Decimal\('(.*?)'\)", r"\1", str(error))
            raise forms.ValidationError(message) from None
        return value

    def reading(self, sent: Any) -> str:
        if not self.is_explained or self.is_blank(sent):
            return ""
        self.checked(self.parse(sent))
        return f"Read as {self.describe(sent)}."


class TypedText(TypedField):
    def __init__(self, spec: FieldSpec, *, rows: int = 1, may_be_empty: bool = False) -> None:
        form = spec.simple.get("format", "")
        self._keeps_spaces, self._may_be_empty = form == "password", may_be_empty
        self._has_crlf = isinstance(spec.value, str) and "\r\n" in spec.value
        self._has_lines = not form and spec.simple.get("maxLength", _SHORT_TEXT + 1) > _SHORT_TEXT
        self.hint = {"password": "", "duration": "such as P3D or PT1H30M"}.get(form, str(form))
        line = forms.TextInput({"dir": "auto", "autocomplete": "off"})
        super().__init__(spec, _area(spec.value, rows, dir="auto") if self._has_lines else line)

    def show(self, value: Any) -> str | None:
        if not isinstance(value, str):
            return None
        lines = value.replace("\r\n", "\n")
        is_mixed = self._has_crlf and lines.replace("\n", "\r\n") != value
        if is_mixed or _UNTYPABLE.search(lines) or ("\n" in lines and not self._has_lines):
            return None
        return lines

    def when_blank(self) -> Any:
        return "" if self._may_be_empty else super().when_blank()

    def parse(self, sent: str) -> str:
        """One line loses the spaces at its ends, which nobody sees. Longer text stays as it is."""
        typed = sent.replace("\r\n", "\n")
        if "\n" in typed.strip():
            return typed.replace("\n", "\r\n") if self._has_crlf else typed
        return typed if self._keeps_spaces else typed.strip()

    def describe(self, sent: str) -> str:
        return quoted(sent)


class TypedNumber(TypedField):
    is_explained = True

    def __init__(self, spec: FieldSpec, kind: Literal["whole", "float", "decimal"]) -> None:
        self._kind = kind
        self.hint = "a whole number" if kind == "whole" else "a number"
        super().__init__(spec, forms.TextInput(VERBATIM))

    def show(self, value: Any) -> str | None:
        if isinstance(value, str) and self._kind != "decimal":
            return None
        try:
            number = Decimal(str(value))
        except InvalidOperation:
            return None
        return numbers.write(number) if number.is_finite() and abs(number.adjusted()) < 99 else None

    def parse(self, sent: str) -> Any:
        return self._as_json(self._number(sent))

    def describe(self, sent: str) -> str:
        return numbers.spaced(self._number(sent))

    def _number(self, sent: str) -> Decimal:
        found = numbers.readings(sent)
        if not found:
            example = "1234" if self._kind == "whole" else "1234.50 or -0.5"
            advice = f"Write it like {example}, with no currency or unit."
            raise forms.ValidationError(f"{quoted(sent)} is not {self.hint}. {advice}")
        if len(found) == 1:
            return found[0]
        # Advise only what this field would accept. If it accepts neither, say why not.
        fitting = [number for number in found if self._fits(number)]
        if not fitting:
            self.checked(self._as_json(found[0]))
        advice = " or ".join(numbers.write(number.normalize()) for number in fitting)
        raise forms.ValidationError(
            f"{quoted(sent)} can be read in two ways, since that mark separates thousands in some "
            f"places and decimals in others. Write {advice}."
        )

    def _fits(self, number: Decimal) -> bool:
        try:
            self.checked(self._as_json(number))
        except forms.ValidationError:
            return False
        return True

    def _as_json(self, number: Decimal) -> Any:
        if self._kind != "whole":
            return f"{number:f}" if self._kind == "decimal" else codec.parse_json(f"{number:f}")
        if number != number.to_integral_value():
            raise forms.ValidationError(f"{number:f} is not a whole number.")
        return int(number)


class TypedLines(TypedField):
    """A list of texts or of numbers, with one on each line."""

    def __init__(self, spec: FieldSpec, item: TypedField) -> None:
        self._item, self.is_explained = item, item.is_explained
        self.hint = ", ".join(filter(None, ("one on each line", item.hint)))
        super().__init__(spec, _area(self.show(spec.value), 3, dir="auto"))

    def show(self, value: Any) -> str | None:
        if not isinstance(value, list):
            return None
        lines = [self._item.show(item) for item in value]
        if all(line and line == line.strip() and "\n" not in line for line in lines):
            return "\n".join(lines)
        return None

    def when_blank(self) -> Any:
        return []

    def parse(self, sent: str) -> list[Any]:
        values = []
        for number, line in enumerate(sent.split("\n"), 1):
            try:
                values += [self._item.parse(line)] if line.strip() else []
            except forms.ValidationError as error:
                raise forms.ValidationError(f"Line {number}: {error.messages[0]}") from None
        return values

    def describe(self, sent: str) -> str:
        return "; ".join(self._item.describe(line) for line in sent.split("\n") if line.strip())


class TypedChoice(TypedField):
    """One of some values, or with `many`, a list of them. Each option is a value and its label."""

    def __init__(
        self, spec: FieldSpec, options: list[tuple[Any, str]], *, many: bool = False
    ) -> None:
        self._values, self._many = {option_key(value): value for value, _ in options}, many
        choices = [(option_key(value), labelled(label)) for value, label in options]
        blank = "Leave empty" if spec.required else "Use the default"
        widget: forms.Widget
        if many:
            widget = forms.CheckboxSelectMultiple(choices=choices)
        elif len(choices) > _MOST_RADIO_BUTTONS:
            widget = forms.Select(
                choices=[("", "Choose one" if spec.is_needed else blank), *choices]
            )
        else:
            widget = forms.RadioSelect(
                choices=choices if spec.is_needed else [*choices, ("", blank)]
            )
        super().__init__(spec, widget)

    def show(self, value: Any) -> Any:
        if not self._many:
            return option_key(value) if option_key(value) in self._values else None
        keys = list(map(option_key, value)) if isinstance(value, list) else [""]
        return keys if len(set(keys) & set(self._values)) == len(keys) else None

    def is_blank(self, sent: Any) -> bool:
        return not sent

    def is_unchanged(self, sent: Any) -> bool:
        return set(sent) == set(self.initial or ()) if self._many else super().is_unchanged(sent)

    def when_blank(self) -> Any:
        if self._many:
            return []
        raise forms.ValidationError("Choose one.")

    def parse(self, sent: Any) -> Any:
        for key in sent if self._many else [sent]:
            if key not in self._values:
                raise forms.ValidationError(f"{quoted(key)} is not among the choices.")
        return [self._values[key] for key in sent] if self._many else self._values[sent]


class TypedJson(TypedField):
    """Any value that has no field of its own. Where the type is open, text needs no quotes."""

    def __init__(self, spec: FieldSpec) -> None:
        self.is_explained = "type" not in spec.simple
        self.hint = "text, a number or JSON" if self.is_explained else "JSON"
        if isinstance(spec.value, str):
            self.hint = "text in JSON quotes, so that all of its characters show"
        shown = self.show(spec.value) if spec.is_filled else ""
        sketch = "" if shown or not spec.simple else shapes.sketch(spec.schema)
        super().__init__(spec, _area(shown, 3, **VERBATIM, **{"class": "mono"}), sketch)

    @property
    def signed_schema(self) -> str:
        return signing.Signer(salt=SIGNER_SALT).sign_object("{}")

    def show(self, value: Any) -> str:
        written = json.dumps(value, indent=2, ensure_ascii=False, default=str)
        return _UNTYPABLE.sub(lambda hidden: json.dumps(hidden[0])[1:-1], written)

    def when_blank(self) -> Any:
        advice = ", or write null if there is no value" if self.is_explained else ""
        raise forms.ValidationError(f"Fill this in{advice}.")

    def parse(self, sent: str) -> Any:
        typed = sent.replace("\r\n", "\n").strip()
        is_json = not self.is_explained or typed.startswith(("{", "[", '"'))
        found = [] if is_json else numbers.readings(typed)
        if found and [f"{number:f}" for number in found] != [typed]:
            written = " or ".join(numbers.write(number) for number in found)
            advice = f'Write {written} for a number, or "{typed}" with its quotes for text.'
            raise forms.ValidationError(f"That could be a number or text. {advice}")
        try:
            return codec.parse_json(typed)
        except UnreadableValue as error:
            if is_json:
                raise forms.ValidationError(str(error)) from None
            return typed

    def describe(self, sent: str) -> str:
        match self.parse(sent):
            case str(words):
                return f"the text {quoted(words)}"
            case bool() | None:
                return f"JSON's {sent.strip()}. For text, put it in quotes"
            case dict() | list():
                return "JSON"
        return f"the number {sent.strip()}. For text, put it in quotes"


def _area(value: Any, least: int, **attrs: Any) -> forms.Textarea:
    lines = value.split("\n") if isinstance(value, str) else []
    rows = min(max(sum(len(line) // 80 + 1 for line in lines), least), _MOST_LINES)
    return forms.Textarea({"rows": rows, "class": "growing" if rows == 1 else False, **attrs})


def quoted(typed: str) -> str:
    typed = typed.strip()
    return f'"{typed[:60]}{"…" * (len(typed) > 60)}"'


def option_key(value: Any) -> str:
    """Write an option as ASCII JSON, which a browser sends back unaltered."""
    return json.dumps(value, default=str)


def in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {in_words(item)}" for key, item in value.items())
    return value if isinstance(value, str) and value.strip() else option_key(value)
