"""Subclasses of dict, list, str, int and float, which keep their class and their attributes."""

from collections import Counter, OrderedDict, defaultdict, deque
from decimal import Decimal
from typing import Any, Final

from counterfoil.codec import attributes, classes
from counterfoil.codec.faults import RESTORE, CodecFault

BASES: Final = (dict, list, str, int, float)

# A factory is called whenever a key is missing, so stored data may name only harmless ones.
_FACTORIES: Final[dict[str, type]] = {
    factory.__name__: factory
    for factory in (
        *(*BASES, bool, bytes, tuple, set, frozenset, Decimal),
        *(Counter, OrderedDict, defaultdict, deque),
    )
}


def base_of(cls: type) -> type | None:
    return next((base for base in BASES if issubclass(cls, base)), None)


def contents(instance: Any) -> Any:
    """What it holds as an instance of its base, read without the methods that it overrides."""
    if isinstance(instance, OrderedDict):
        return dict(OrderedDict.items(instance))
    if isinstance(instance, dict):
        return dict(dict.items(instance))
    if isinstance(instance, list):
        return list.copy(instance)
    if isinstance(instance, str):
        return str.__str__(instance)
    return int.__int__(instance) if isinstance(instance, int) else float.__float__(instance)


def factory_of(instance: object) -> str | None:
    factory = instance.default_factory if isinstance(instance, defaultdict) else None
    if factory is None:
        return None
    name = getattr(factory, "__name__", "")
    if _FACTORIES.get(name) is not factory:
        raise CodecFault(
            "the factory of this defaultdict would be lost",
            "Use a built-in type such as list or int as its factory, or convert it with dict().",
        )
    return name


def can_be_rebuilt(cls: type) -> bool:
    """False for a class that is defined inside a function, or in C with its own constructor."""
    base: Any = base_of(cls)
    try:
        classes.name_of(cls)
        base.__new__(cls)
    except (CodecFault, TypeError):
        return False
    return True


def build(name: str, value: Any, state: dict[str, Any], factory: str | None) -> Any:
    if not (state or factory or classes.lookup(name)):
        return value  # The class is gone, or its module is not imported, and no data is lost.
    cls, base = classes.find(name, None), type(value)
    if base_of(cls) is not base:
        raise CodecFault(f"{name} is no longer a {base.__name__}", RESTORE)
    instance: Any = base.__new__(cls, value)
    if base is list:
        list.extend(instance, value)
    elif base is dict:
        put: Any = (OrderedDict if issubclass(cls, OrderedDict) else dict).__setitem__
        for key, item in value.items():
            put(instance, key, item)
    if factory:
        instance.default_factory = _FACTORIES[factory]
    attributes.restore(instance, state)
    return instance
