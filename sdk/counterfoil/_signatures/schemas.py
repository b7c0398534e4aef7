"""JSON Schemas of signatures, so that a server with none of the user's code can check input."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NotRequired, cast

from counterfoil import codec
from counterfoil._errors import DefinitionError, InvalidInput
from counterfoil._signatures import core_schemas, edits, type_hints
from counterfoil._signatures.arguments import NamedCall
from counterfoil.codec.tree import WITHHELD

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@dataclass(frozen=True)
class _Hint:
    type: Any = Any
    is_given: bool = True
    fault: str | None = None  # Why the hint that was given cannot be used.


class Schema:
    """A function's hints. With `strict`, a hint that JSON cannot express is an error.

    `receiver` names a method's `self` or `cls`, which is never read from JSON.
    """

    def __init__(
        self, owner: str, call: NamedCall, *, strict: bool, receiver: str | None = None
    ) -> None:
        self._owner = owner
        self._call = call
        self._strict = strict
        self._receiver = receiver

    def _hint(self, annotation: Any) -> _Hint:
        if annotation is inspect.Parameter.empty:
            return _Hint(is_given=False)
        try:
            return _Hint(type_hints.resolve(self._call.function, annotation))
        except Exception as error:
            return _Hint(fault=_first_line(error))

    @cached_property
    def _parameters(self) -> dict[str, _Hint]:
        hints = {}
        for name in self._call.names:
            if name == self._receiver:
                continue
            parameter = self._call.signature.parameters[name]
            hint = self._hint(parameter.annotation)
            if hint.fault and self._strict:
                raise DefinitionError(
                    f"{self._owner}: input cannot be checked against the type of {name!r} "
                    f"({hint.fault}). Use a type that pydantic can read from JSON, defined at "
                    "module level."
                )
            if parameter.kind is parameter.VAR_POSITIONAL:
                hint = _Hint(cast(Any, tuple)[hint.type, ...], hint.is_given, hint.fault)
            hints[name] = hint
        return hints

    @cached_property
    def _arguments(self) -> "TypeAdapter[Any]":
        from typing_extensions import TypedDict

        fields: dict[str, Any] = {
            name: hint.type if name in self._call.required else NotRequired[hint.type]
            for name, hint in self._parameters.items()
        }
        arguments = cast(Any, TypedDict)("Arguments", fields)
        arguments.__pydantic_config__ = {"extra": "allow" if self._call.rest else "forbid"}
        return type_hints.adapter(arguments)

    @cached_property
    def validators(self) -> core_schemas.Arguments:
        return core_schemas.Arguments(self._arguments.core_schema)

    @cached_property
    def _returns(self) -> _Hint:
        return self._hint(self._call.signature.return_annotation)

    @cached_property
    def _result(self) -> "TypeAdapter[Any]":
        return type_hints.adapter(self._returns.type)

    @cached_property
    def result_is_repeatable(self) -> bool:
        return core_schemas.is_repeatable(self._result)

    @cached_property
    def document(self) -> dict[str, Any]:
        """A remote task sends this with each call, so it is built once. Do not change it."""
        return {
            "arguments": type_hints.json_schema(self._arguments),
            "result": type_hints.json_schema(self._result),
        }

    def read_arguments(
        self, given: object, *, keep: Collection[str] = (), trust_all: bool = False
    ) -> dict[str, Any]:
        """Validate arguments, except those in `keep` and any instances of models.

        With `trust_all`, they are the agent's own: no validator runs on one that has its type.
        """
        validator = self.validators.validator(keep, trust_all=trust_all)
        by_name = True if trust_all or keep else None
        arguments: dict[str, Any] = _read(self._owner, validator, given, by_name=by_name)
        return arguments

    def read_arguments_in_full(self, given: object) -> dict[str, Any]:
        """Run every validator, even on instances of models."""
        arguments: dict[str, Any] = _read(self._owner, self._arguments, given)
        return arguments

    def read_changes(
        self, changes: Mapping[str, object], current: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Validate an approver's changes one by one, so other arguments need not be JSON."""
        return {name: self._read_change(name, value, current) for name, value in changes.items()}

    def _read_change(self, name: str, value: object, current: Mapping[str, Any]) -> Any:
        if name in current and repr(codec.plain(codec.encode(current[name]))) == repr(value):
            return current[name]
        # The approver saw a placeholder wherever the argument repeats one of the task's secrets.
        shown = codec.plain(codec.encode(current.get(name)))
        if repr(value).count(repr(WITHHELD)) > repr(shown).count(repr(WITHHELD)):
            raise InvalidInput(f"This edit would lose a secret that is inside {name}.")
        if name in self._parameters:
            hint = self._parameters[name]
        elif self._call.rest and name != self._receiver:
            hint = self._hint(self._call.signature.parameters[self._call.rest].annotation)
        else:
            raise InvalidInput(f"{self._owner} has no argument {name!r} that can be edited.")
        if name not in current and not hint.fault:
            return _read(self._owner, type_hints.adapter(hint.type), value, name)
        if hint.is_given and not hint.fault:
            return self._read_edit(name, type_hints.adapter(hint.type), value, current[name])
        why = f"the type hint of {name} cannot be used ({hint.fault})"
        why = why if hint.fault else f"{name} has no type hint"
        try:
            adapter = type_hints.adapter(type_hints.like(current[name]))
            return self._read_edit(name, adapter, value, current[name])
        except InvalidInput as error:
            raise InvalidInput(f"{error} It must keep its type and shape, as {why}.") from None
        except Exception:
            raise InvalidInput(f"{self._owner} cannot check this edit, as {why}.") from None

    def _read_edit(self, name: str, adapter: "TypeAdapter[Any]", value: object, old: Any) -> Any:
        new = _read(self._owner, adapter, value, name, by_name=True)
        return edits.keep_untouched(
            old, new, lambda plain: _read(self._owner, adapter, plain, by_name=True)
        )

    def read_result(self, plain: object, *, was_accepted: bool = False) -> Any:
        """Validate a result that a person typed. If it `was_accepted`, the agent had it before."""
        if self._returns.fault and not was_accepted:
            raise InvalidInput(
                f"{self._owner}: the result that a person gave cannot be checked against the "
                f"return type ({self._returns.fault}). Use a type that pydantic can read from "
                "JSON, defined at module level."
            )
        return _read(self._owner, self._result, plain)


class AnswerSchema:
    """The shape of an answer: a type, which also reads it, or a bare JSON Schema."""

    def __init__(self, shape: Any) -> None:
        try:
            self._adapter = None if isinstance(shape, dict) else type_hints.adapter(shape)
            self.schema: dict[str, Any] = (
                type_hints.json_schema(self._adapter) if self._adapter else shape
            )
        except Exception as error:
            raise DefinitionError(
                f"cf.ask() cannot make a form of {shape!r} ({_first_line(error)}). Use a type that "
                "pydantic can read from JSON, such as a dataclass or a Literal, or a JSON Schema."
            ) from error
        self.is_repeatable = not self._adapter or core_schemas.is_repeatable(self._adapter)

    def read(self, plain: object) -> Any:
        return _read("The form", self._adapter, plain) if self._adapter else plain


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _read(owner: str, validator: Any, plain: object, *at: str, by_name: bool | None = None) -> Any:
    from pydantic import ValidationError

    try:
        return validator.validate_python(plain, strict=False, by_name=by_name)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, (*at, *fault['loc']))) or 'the value'}: {fault['msg']}"
            for fault in error.errors()
        )
        raise InvalidInput(f"{owner} cannot take this: {faults}.") from None
