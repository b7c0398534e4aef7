"""Passes arguments by name, so that `f(1)` and `f(x=1)` are the same call."""

import inspect
from collections.abc import Callable, Collection, Mapping
from inspect import Parameter, Signature
from typing import Any

from counterfoil._errors import DefinitionError

VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class NamedCall:
    """Calls a function with those of the named arguments that it takes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.signature: Signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self.rest = next((p.name for p in parameters if p.kind is Parameter.VAR_KEYWORD), None)
        self.names = [p.name for p in parameters if p.name != self.rest]
        self.required = [
            p.name for p in parameters if p.default is Parameter.empty and p.kind not in VARIADIC
        ]
        self._is_plain = all(p.kind is Parameter.POSITIONAL_OR_KEYWORD for p in parameters)

    def by_name(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, defaults: bool = False
    ) -> dict[str, Any]:
        """A call's arguments as one flat mapping, `**extra` included."""
        if self._is_plain and not kwargs and len(args) == len(self.names):
            return dict(zip(self.names, args, strict=True))
        bound = self.signature.bind(*args, **kwargs)
        if defaults:
            bound.apply_defaults()
        named = dict(bound.arguments)
        extra = named.pop(self.rest, {}) if self.rest else {}
        if twice := named.keys() & extra.keys():
            raise TypeError(f"got more than one value named {min(twice)!r}")
        return named | extra

    def __call__(self, named: Mapping[str, Any]) -> Any:
        return self.call(self.function, named)

    def call(self, stand_in: Callable[..., Any], named: Mapping[str, Any]) -> Any:
        """Call something else that has this function's signature."""
        taken = {name: named[name] for name in self.names if name in named}
        if self._is_plain and len(taken) == len(self.names):
            return stand_in(*taken.values())
        if self.rest:
            taken[self.rest] = {name: value for name, value in named.items() if name not in taken}
        bound = inspect.BoundArguments(self.signature, taken)
        return stand_in(*bound.args, **bound.kwargs)

    def must_supply(self, wanted: Collection[str], asker: str) -> None:
        """Refuse a hook or template that names an argument which this function lacks."""
        missing = [name for name in wanted if name not in self.names]
        if missing and not self.rest:
            raise DefinitionError(
                f"{asker} needs {missing[0]!r}, but the arguments are: "
                f"{', '.join(self.names) or 'none'}. Use one of those names."
            )
