"""Turns a tool's arguments into its business key: the same text for equal values, always."""

import re
import string
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from counterfoil import codec
from counterfoil._errors import DefinitionError, UnstorableValue
from counterfoil._signatures import methods
from counterfoil._signatures.arguments import NamedCall


def _spell(value: Any) -> str:
    """Write a value so that equal ones, such as 250, 250.0 and Decimal("250.00"), give one key."""
    if isinstance(value, Enum):
        return _spell(value.value)
    if isinstance(value, str | bool | UUID):
        return str(value)
    if isinstance(value, int | float | Decimal):
        number = Decimal(str(value)) if isinstance(value, float) else Decimal(value)
        if number.is_finite() and abs(number.adjusted()) < 1000:
            text = f"{number:f}" if number else "0"
            return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    stored = codec.encode(value)
    if codec.secrets(stored):
        raise ValueError("people see a key, so a secret cannot be in it")
    try:
        # A key that was used under an earlier release must still be spelt as it was then.
        stored = codec.encode_fields_only(value)
    except UnstorableValue:
        if isinstance(text := codec.plain(stored), str):  # A path or a URL, say.
            return text
    return codec.canonical(stored).decode()


class _KeyFormatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return format(value, format_spec) if format_spec else _spell(value)


class BusinessKey:
    def __init__(
        self, tool: str, call: NamedCall, key: str | Callable[..., str], receiver: str | None = None
    ) -> None:
        self._asker = f"The key of tool {tool}"
        self._make: Callable[[Mapping[str, Any]], object]
        if isinstance(key, str):
            self.names = self._fields(key)
            self._make = lambda named: _KeyFormatter().vformat(key, (), named)
        elif callable(methods.unwrapped(key)):
            self._make = hook = methods.Hook(key, receiver)
            self.names = hook.required
        else:
            raise DefinitionError(f"{self._asker} must be a template or a function, not {key!r}.")
        call.must_supply(self.names, self._asker)

    def _fields(self, template: str) -> list[str]:
        try:
            fields = [field for _, field, _, _ in string.Formatter().parse(template)]
        except ValueError as error:
            raise DefinitionError(f"{self._asker} is not a valid template: {error}.") from None
        names = [re.split(r"[.\[]", field)[0] for field in fields if field is not None]
        if not names:
            raise DefinitionError(
                f"{self._asker}, {template!r}, names no argument, so the tool could run only once "
                'ever. Put arguments in braces, as in key="{ticket}".'
            )
        return names

    def __call__(self, named: Mapping[str, Any]) -> str:
        try:
            key = self._make(named)
        except Exception as error:
            raise DefinitionError(
                f"{self._asker} could not be made from its arguments ({error!r}). It did not run."
            ) from error
        if not isinstance(key, str) or not key:
            raise DefinitionError(f"{self._asker} must be some text, not {key!r}. It did not run.")
        return key
