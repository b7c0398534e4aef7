"""JSON Schemas of signatures, so that a server with none of the user's code can check input."""

import inspect
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NotRequired, cast

from counterfoil._arguments import NamedCall
from counterfoil._errors import DefinitionError, InvalidInput

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def _adapter(hint: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # Slow to import, and most processes never get here.

    return TypeAdapter(hint)


def _json_schema(adapter: "TypeAdapter[Any]") -> dict[str, Any]:
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> dict[str, Any]:
            """pydantic lets any text pass for a decimal. `x-decimal` holds it to the number's."""
            number, text = super().decimal_schema(schema)["anyOf"]
            return {"anyOf": [number, {**text, "x-decimal": number}]}

    return adapter.json_schema(schema_generator=Generator)


def _resolve(function: Callable[..., Any], annotation: Any) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    names = getattr(inspect.unwrap(function), "__globals__", {})
    hint = typing.get_type_hints(holder, names, include_extras=True)["hint"]
    _json_schema(_adapter(hint))
    return hint


class Schema:
    """A function's hints. With `strict`, a hint that JSON cannot express is an error."""

    def __init__(self, owner: str, call: NamedCall, *, strict: bool) -> None:
        self._owner = owner
        self._call = call
        self._strict = strict

    def _hint(self, name: str, annotation: Any, *, strict: bool) -> Any:
        try:
            return _resolve(self._call.function, annotation)
        except Exception as error:
            if not strict:
                return Any
            cause = str(error).partition("\n")[0]
            raise DefinitionError(
                f"{self._owner}: input cannot be checked against the type of {name!r} ({cause}). "
                "Use a type that pydantic can read from JSON, defined at module level."
            ) from error

    @cached_property
    def _hints(self) -> dict[str, Any]:
        hints: dict[str, Any] = {}
        for name in self._call.names:
            parameter = self._call.signature.parameters[name]
            hint = self._hint(name, parameter.annotation, strict=self._strict)
            if parameter.kind is parameter.VAR_POSITIONAL:
                hint = tuple[hint, ...]  # type: ignore[valid-type]
            hints[name] = hint
        return hints

    @cached_property
    def _arguments(self) -> "TypeAdapter[Any]":
        from typing_extensions import TypedDict

        fields: dict[str, Any] = {
            name: hint if name in self._call.required else NotRequired[hint]
            for name, hint in self._hints.items()
        }
        arguments = cast(Any, TypedDict)("Arguments", fields)
        arguments.__pydantic_config__ = {"extra": "allow" if self._call.rest else "forbid"}
        return _adapter(arguments)

    @cached_property
    def _result(self) -> "TypeAdapter[Any]":
        return _adapter(self._hint("return", self._call.signature.return_annotation, strict=False))

    def document(self) -> dict[str, Any]:
        return {"arguments": _json_schema(self._arguments), "result": _json_schema(self._result)}

    def read_arguments(self, plain: object) -> dict[str, Any]:
        arguments: dict[str, Any] = _read(self._owner, self._arguments, plain)
        return arguments

    def read_changes(self, plain: Mapping[str, object]) -> dict[str, Any]:
        """Some of the arguments, each read by itself, so that the others need not be JSON."""
        changes = {}
        for name, value in plain.items():
            if name not in self._hints and not self._call.rest:
                raise InvalidInput(f"{self._owner} has no argument {name!r}.")
            changes[name] = _read(self._owner, _adapter(self._hints.get(name, Any)), value, name)
        return changes

    def read_result(self, plain: object) -> Any:
        return _read(self._owner, self._result, plain)


class Form:
    """The shape of an answer: a type, which also reads it, or a bare JSON Schema."""

    def __init__(self, shape: Any) -> None:
        try:
            self._adapter = None if isinstance(shape, dict) else _adapter(shape)
            self.schema: dict[str, Any] = _json_schema(self._adapter) if self._adapter else shape
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise DefinitionError(
                f"cf.ask() cannot make a form of {shape!r} ({cause}). Use a type that pydantic can "
                "read from JSON, such as a dataclass or a Literal, or a JSON Schema."
            ) from error

    def read(self, plain: object) -> Any:
        return _read("The form", self._adapter, plain) if self._adapter else plain


def _read(owner: str, adapter: "TypeAdapter[Any]", plain: object, *at: str) -> Any:
    from pydantic import ValidationError

    try:
        return adapter.validate_python(plain, strict=False)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, (*at, *fault['loc']))) or 'the value'}: {fault['msg']}"
            for fault in error.errors()
        )
        raise InvalidInput(f"{owner} cannot take this: {faults}.") from None
