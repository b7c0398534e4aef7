"""Turns type hints into something that pydantic can check a value against."""

import ast
import dataclasses
import functools
import inspect
import sys
import threading
import types
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, cast

from counterfoil._signatures import methods
from counterfoil.codec import stripe_objects

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_building = threading.RLock()


def adapter(hint: Any) -> "TypeAdapter[Any]":
    """Make an adapter, even for a hint that holds a `typing.TypedDict` on Python 3.11.

    pydantic refuses one only because it cannot see the settings and validators of its base classes.
    There is no public switch, and rewriting the hint would not reach into a dataclass's fields.
    """
    from pydantic import TypeAdapter  # Slow to import, and most processes never get here.
    from pydantic._internal import _generate_schema

    settings = vars(_generate_schema)
    with _building:
        before = settings.get("_SUPPORTS_TYPEDDICT")
        settings["_SUPPORTS_TYPEDDICT"] = True
        try:
            return TypeAdapter(hint)
        finally:
            settings["_SUPPORTS_TYPEDDICT"] = before


def json_schema(adapter: "TypeAdapter[Any]") -> dict[str, Any]:
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> dict[str, Any]:
            """pydantic allows any text as a decimal. `x-decimal` gives it the number's limits."""
            number, text = super().decimal_schema(schema)["anyOf"]
            return {"anyOf": [number, {**text, "x-decimal": number}]}

    return adapter.json_schema(schema_generator=Generator)


def resolve(function: Callable[..., Any], annotation: Any) -> Any:
    """The type that an annotation names. Raises if JSON cannot be checked against it."""
    function = inspect.unwrap(function)
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    module = getattr(function, "__globals__", {})
    owner = methods.owner_of(function)
    in_class = vars(owner) if owner else {}
    names: dict[str, object] = {k: v for k, v in in_class.items() if isinstance(v, type)}
    while True:
        try:
            hint = typing.get_type_hints(holder, module, names, include_extras=True)["hint"]
        except NameError as error:
            if not error.name or error.name in names:
                raise
            names[error.name] = _import_for_type_checking(module, error)
        else:
            hint = _with_stripe_objects(hint)
            json_schema(adapter(hint))
            return hint


def _with_stripe_objects(hint: Any) -> Any:
    """Let a Stripe object be read from its JSON, as when a person's verdict gives a refund."""
    from pydantic import AfterValidator, BeforeValidator

    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (list, typing.Union, types.UnionType):
        if (readable := tuple(map(_with_stripe_objects, parts))) != parts:
            return cast(Any, list if origin is list else typing.Union)[readable]
    elif stripe_objects.is_class(hint):
        return Annotated[
            dict[str, Any],
            BeforeValidator(lambda value: value.to_dict() if isinstance(value, hint) else value),
            AfterValidator(lambda data: stripe_objects.build(hint, data)),
        ]
    return hint


def _import_for_type_checking(module: dict[str, Any], missing: NameError) -> object:
    """Carry out the import under `if TYPE_CHECKING:` that gives a module the missing name."""
    try:
        source = ast.parse(inspect.getsource(sys.modules[module["__name__"]]))
    except (KeyError, OSError, TypeError):
        raise missing from None
    for block in source.body:
        if not (isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING")):
            continue
        for statement in block.body:
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            for alias in statement.names:
                if (alias.asname or alias.name.partition(".")[0]) == missing.name:
                    statement.names = [alias]
                    scope = {name: module.get(name) for name in ("__name__", "__package__")}
                    exec(ast.unparse(statement), scope)
                    return scope[missing.name]
    raise missing


def like(value: Any) -> Any:
    """A hint for values of the same type and shape as this one, where the code gives none."""
    from pydantic import BeforeValidator, Field
    from typing_extensions import TypedDict

    cls = type(value)
    if cls in (bool, int, float, str):
        return Annotated[cls, BeforeValidator(functools.partial(_unconverted, cls))]
    if value is None:
        return None
    if cls is dict and all(isinstance(key, str) for key in value):
        shape = cast(Any, TypedDict)("Shape", {key: like(item) for key, item in value.items()})
        shape.__pydantic_config__ = {"extra": "forbid"}
        return shape
    if dataclasses.is_dataclass(cls) or hasattr(cls, "_fields"):
        return cls
    if cls is tuple:
        return cast(Any, tuple)[tuple(map(like, value))]
    if isinstance(value, dict | list | set | frozenset):
        base: Any = next(base for base in (dict, list, set, frozenset) if isinstance(value, base))
        if not value:
            return Annotated[base, Field(max_length=0)]
        if isinstance(value, dict):
            return base[_like_any(value), _like_any(value.values())]
        return base[_like_any(value)]
    return cls


def _unconverted(cls: type, value: object) -> object:
    """Refuse a value of another type, since pydantic would take "3" or true for a number."""
    if isinstance(value, bool) != (cls is bool) or isinstance(value, str) != (cls is str):
        raise ValueError(f"it should be of type {cls.__name__}")
    return value


def _like_any(values: Any) -> Any:
    one_of_each = {_outline(value): value for value in values}
    return cast(Any, typing.Union)[tuple(map(like, one_of_each.values()))]


def _outline(value: object) -> object:
    """A key that is equal for values to which `like` would give the same hint."""
    if isinstance(value, dict):
        return frozenset((key, _outline(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), tuple(dict.fromkeys(map(_outline, value)))
    return type(value)
