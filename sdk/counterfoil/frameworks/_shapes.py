"""What the ledger needs to know of a framework's tool: its name and the model's arguments."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Annotated, Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from counterfoil._errors import NotExecuted
from counterfoil._signatures.arguments import NamedCall

_ANY_ARGUMENTS = (Parameter("arguments", Parameter.VAR_KEYWORD),)


@dataclass(frozen=True)
class ToolShape:
    name: str
    parameters: tuple[Parameter, ...] = _ANY_ARGUMENTS
    function: Callable[..., Any] | None = None
    """The function that the tool's author wrote, if there is one."""
    timeout: float | None = None
    other_bodies: tuple[Any, ...] = ()
    """Other functions of the author's that do the tool's work, such as an async version."""
    model: type[BaseModel] | None = None
    """The author's model of the arguments, which may have validators that `parameters` lack."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of an argument's name and another name that a model may use for it."""
    says_read_only: bool = False
    """Whether its MCP server gives it the read-only hint."""

    def stand_in(self) -> Callable[..., Any]:
        """Return a function with this signature, for calls from the agent's own code.

        It cannot call a tool that needs a framework's run, such as one that takes its context.
        """

        def described(**arguments: Any) -> Any:
            call = self.function and NamedCall(self.function)
            if not call or not arguments.keys() >= set(call.required):
                raise NotExecuted(f"Only a guarded agent can give {self.name} all that it needs.")
            return call(arguments)

        returns = _hints(self.function).get("return", Any)
        described.__signature__ = Signature(self.parameters, return_annotation=returns)  # type: ignore[attr-defined]
        described.__module__ = getattr(self.function, "__module__", __name__)
        described.stands_for = self.function  # type: ignore[attr-defined]
        return described


def of_function(function: Callable[..., Any], *, takes_context: bool) -> tuple[Parameter, ...]:
    hints = _hints(function)
    given = list(inspect.signature(function).parameters.values())[takes_context:]
    return tuple(_by_name(each, hints.get(each.name, Parameter.empty)) for each in given)


def of_model(model: object) -> tuple[Parameter, ...]:
    """Return a pydantic model's fields. For any other schema, the tool checks its own input."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return _ANY_ARGUMENTS
    try:
        fields = tuple(
            _field(name, field.annotation, field) for name, field in model.model_fields.items()
        )
    except ValueError:  # A field has a name that a parameter cannot have, such as "from".
        return _ANY_ARGUMENTS
    return fields + (_ANY_ARGUMENTS if model.model_config.get("extra") == "allow" else ())


def aliases(model: Any) -> tuple[tuple[str, str], ...]:
    """Return the aliases in a pydantic model, or in the `Field`s of a function's parameters."""
    fields = getattr(model, "model_fields", {}).items()
    if inspect.isroutine(model):
        hints, parameters = _hints(model), inspect.signature(model).parameters.values()
        fields = [
            (each.name, field)
            for each in parameters
            for field in (each.default, *getattr(hints.get(each.name), "__metadata__", ()))
            if isinstance(field, FieldInfo)
        ]
    return tuple(
        (name, alias)
        for name, field in fields
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias])
        if isinstance(alias, str)
    )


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
    """Keep the field's constraints, so that they apply to an approver's edit too."""
    constrained = Annotated[hint, *field.metadata] if field.metadata else hint
    default = Parameter.empty if field.is_required() else field.default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=constrained, default=default)
