"""A framework's tool as the ledger needs to know it: a name, and the arguments a model gives."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Annotated, Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from counterfoil._errors import NotExecuted

_ANY_ARGUMENTS = (Parameter("arguments", Parameter.VAR_KEYWORD),)


@dataclass(frozen=True)
class Shape:
    name: str
    parameters: tuple[Parameter, ...] = _ANY_ARGUMENTS
    function: Callable[..., Any] | None = None
    """The author's own, if the tool has one."""
    timeout: float | None = None
    """One that the framework was given."""

    def stand_in(self) -> Callable[..., Any]:
        """A function with this signature. The real one needs a framework's run to call it."""

        def described(**arguments: Any) -> Any:
            raise NotExecuted(f"This only describes {self.name}, which a guarded agent must call.")

        returns = _hints(self.function).get("return", Any)
        described.__signature__ = Signature(self.parameters, return_annotation=returns)  # type: ignore[attr-defined]
        described.__module__ = getattr(self.function, "__module__", __name__)
        return described


def of_function(function: Callable[..., Any], *, takes_context: bool) -> tuple[Parameter, ...]:
    hints = _hints(function)
    given = list(inspect.signature(function).parameters.values())[takes_context:]
    return tuple(_by_name(parameter, hints.get(parameter.name, Any)) for parameter in given)


def of_model(model: object) -> tuple[Parameter, ...]:
    """Of a pydantic model. Any other schema is left for its tool to check."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return _ANY_ARGUMENTS
    try:
        fields = tuple(
            _field(name, field.annotation, field) for name, field in model.model_fields.items()
        )
    except ValueError:  # A field is named as no parameter can be, such as "from".
        return _ANY_ARGUMENTS
    return fields + (_ANY_ARGUMENTS if model.model_config.get("extra") == "allow" else ())


def _hints(function: Callable[..., Any] | None) -> dict[str, Any]:
    try:
        return typing.get_type_hints(function, include_extras=True)
    except Exception:
        return {}


def _by_name(parameter: Parameter, hint: Any) -> Parameter:
    if parameter.kind is Parameter.VAR_KEYWORD:
        return parameter.replace(annotation=hint)
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return Parameter(parameter.name, Parameter.KEYWORD_ONLY, annotation=list[hint])
    if isinstance(parameter.default, FieldInfo):
        return _field(parameter.name, hint, parameter.default)
    return parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=hint)


def _field(name: str, hint: Any, field: FieldInfo) -> Parameter:
    """Its constraints are kept, so that they hold for an approver's edit too."""
    constrained = Annotated[hint, *field.metadata] if field.metadata else hint
    default = Parameter.empty if field.is_required() else field.default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=constrained, default=default)
