"""Checks what people and services send against the schemas that workers published."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

import regex
from jsonschema import (
    Draft4Validator,
    Draft6Validator,
    Draft7Validator,
    Draft201909Validator,
    Draft202012Validator,
    FormatChecker,
    SchemaError,
    ValidationError,
    validators,
)
from pydantic import TypeAdapter
from referencing import Registry
from referencing.exceptions import Unresolvable

from counterfoil import UnstorableValue, codec
from ledger.errors import Invalid


def _is_readable(adapter: TypeAdapter[Any], value: object) -> bool:
    """Whether pydantic can read a string as this type, as the worker will have to."""
    return not isinstance(value, str) or adapter.validate_python(value) is not None


_FORMATS = FormatChecker(())
_TYPES = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uuid": UUID}
for _name, _type in _TYPES.items():
    _FORMATS.checks(_name, ValueError)(partial(_is_readable, TypeAdapter(_type)))


def _decimal(validator: Any, schema: Any, value: object, _: Any) -> Iterator[ValidationError]:
    if not isinstance(value, str):
        return
    try:
        number = Decimal(value)
    except InvalidOperation:
        number = None
    if number is None or not number.is_finite():
        yield ValidationError(f'{value!r} is not a decimal number such as "1250.50"')
    else:
        yield from validator.descend(number, schema)


def _ref(validator: Any, ref: str, value: object, schema: Any) -> Iterator[ValidationError]:
    """Accept an instance of the referenced class, since it was validated when it was made.

    Its fields may not fit the JSON schema, which uses aliases and describes input before
    validators.
    """
    name = value.class_name if isinstance(value, codec.Instance) else None
    if not (name and re.search(rf"(/|__){re.escape(name)}(_|$)", ref)):
        yield from Draft202012Validator.VALIDATORS["$ref"](validator, ref, value, schema)


def _pattern(validator: Any, pattern: str, value: object, _: Any) -> Iterator[ValidationError]:
    """Schemas from other languages use classes such as `\\p{L}`, which Python's `re` lacks."""
    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=1):
            yield ValidationError(f"{value!r} does not match {pattern!r}")
    except TimeoutError:
        yield ValidationError(f"it takes too long to match against {pattern!r}")


_KEYWORDS = {"x-decimal": _decimal, "$ref": _ref, "pattern": _pattern}
_Validator = validators.extend(Draft202012Validator, _KEYWORDS)  # type: ignore[no-untyped-call]
_BY_DRAFT: dict[object, Any] = {
    draft: validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    for draft in (Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator)
}
_PATTERNS = FormatChecker(())
_PATTERNS.checks("regex", regex.error)(lambda p: not isinstance(p, str) or bool(regex.compile(p)))


def _validator_for(schema: dict[str, Any]) -> Any:
    """The schema of an MCP server's tool may name an earlier draft."""
    named = isinstance(schema.get("$schema"), str)
    return _BY_DRAFT.get(validators.validator_for(schema), _Validator) if named else _Validator


def check(
    schema: dict[str, Any], value: object, code: str, subject: str, secret: Collection[str] = ()
) -> None:
    """Raise `Invalid` unless the value fits. The message never quotes a member that is `secret`."""
    validator = _validator_for(schema)(schema, format_checker=_FORMATS, registry=Registry())
    try:
        faults = [_describe(error, secret) for error in islice(validator.iter_errors(value), 5)]
    except (ArithmeticError, TypeError, ValueError):
        faults = ["a number in it is too large or too exact to be checked"]
    except re.error:
        faults = ["its schema has a pattern for names that cannot be checked"]
    except (Unresolvable, RecursionError):
        faults = ["its schema refers to something that is not in it"]
    if faults:
        raise Invalid(code, f"{subject}: {'; '.join(faults)}.")


def check_schema(schema: dict[str, Any], subject: str) -> None:
    try:
        _validator_for(schema).check_schema(schema, format_checker=_PATTERNS)
    except SchemaError as error:
        message = f"{subject} is not a JSON Schema: {error.message[:300]}."
        raise Invalid("invalid_schema", message) from None
    except (RecursionError, OverflowError):
        message = f"{subject} nests too deeply, or has a pattern that is too large. Simplify it."
        raise Invalid("invalid_schema", message) from None


def _describe(error: ValidationError, secret: Collection[str]) -> str:
    if error.absolute_path and (name := error.absolute_path[0]) in secret:
        return f"{name}, which is secret, does not fit its schema's {error.validator!r}"
    while error.context:  # Of several alternatives, report the one that came closest.
        error = max(error.context, key=lambda e: (len(e.path), e.validator != "type"))
    message = re.sub(r"Decimal\('([^']*)'\)", r"\1", error.message)
    if error.validator in ("exclusiveMinimum", "exclusiveMaximum"):
        side = "more" if error.validator == "exclusiveMinimum" else "less"
        bound = str(error.validator_value).removesuffix(".0")
        message = f"It must be {side} than {bound}, and {error.instance} is not"
    if error.validator == "additionalProperties" and isinstance(error.schema, Mapping):
        message += f" (it takes: {', '.join(error.schema.get('properties', ())) or 'nothing'})"
    if len(message) > 300:
        message = f"{message[:100]} … {message[-200:]}"
    where = ".".join(map(str, error.absolute_path))
    return f"{where[:100]}: {message}" if where else message


def encode(value: object, code: str) -> bytes:
    try:
        return codec.encode(value)
    except UnstorableValue as error:
        raise Invalid(code, str(error)) from None
