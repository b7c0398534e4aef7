"""Reads and restores an instance's attributes without running any of its class's code."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

# Bookkeeping that Python and pydantic keep on instances.
_NOT_STATE = frozenset(
    {"__orig_class__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__"}
)


def read(instance: object, *, besides: Collection[str] = ()) -> dict[str, Any]:
    """Everything in its `__dict__`, its slots and pydantic's private attributes.

    The value of a `cached_property` is left out, because a copy can work it out again.
    """
    state: Any = object.__getstate__(instance)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, {})
    private = in_slots.get("__pydantic_private__") or {}
    cls = type(instance)
    return {
        name: value
        for name, value in {**(in_dict or {}), **in_slots, **private}.items()
        if name not in besides
        and name not in _NOT_STATE
        and name != "__dict__"
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }


def restore(instance: Any, attributes: Mapping[str, Any]) -> None:
    private = getattr(type(instance), "__private_attributes__", ())
    for name, value in attributes.items():
        if name in private:
            instance.__pydantic_private__[name] = value
        else:
            object.__setattr__(instance, name, value)
