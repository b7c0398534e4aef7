"""Stores and restores the `self` or `cls` of a decorated method, which is called its receiver.

A tool's instance is one of its arguments: it is stored, shown to approvers and compared with the
rest. The tool, its hooks and its compensation get a copy that is rebuilt from what was stored, so
they work alike in a process where the original never existed.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from types import MethodType, ModuleType
from typing import Any

from counterfoil import codec
from counterfoil._errors import UnreadableValue, UnstorableValue
from counterfoil._signatures.arguments import NamedCall
from counterfoil.codec import attributes, classes, models, subclasses
from counterfoil.codec.faults import CodecFault
from counterfoil.codec.kinds import Kind, kind_of

_CLASS = "__class__"
_ITSELF = "__type__"
"""The one key in the stored form of a class, as a classmethod gets it."""
_SHARED = "__shared__"
"""Where each attribute that cannot be stored, such as a client, is to be found instead."""


def unwrapped(function: Any) -> Any:
    """The function itself, if `@classmethod` or `@staticmethod` was applied first."""
    return function.__func__ if isinstance(function, classmethod | staticmethod) else function


def class_name_of(function: object) -> str | None:
    """The qualified name of the class in whose body the function was defined."""
    path = getattr(function, "__qualname__", "").rpartition(".")[0]
    return path if path and not path.endswith("<locals>") else None


def owner_of(function: Callable[..., Any]) -> type | None:
    name = class_name_of(function)
    return classes.lookup(f"{function.__module__}:{name}") if name else None


def receiver_of(function: Any) -> str | None:
    """The name of the parameter that gets the instance or the class, if this is a method."""
    if isinstance(function, staticmethod) or inspect.ismethod(function):
        return None
    if not (isinstance(function, classmethod) or class_name_of(function)):
        return None
    first = next(iter(inspect.signature(unwrapped(function)).parameters), None)
    if isinstance(function, classmethod):
        return first
    return first if first in ("self", "cls") else None


def bind(hook: Any, receiver: object) -> Callable[..., Any]:
    """An agent's hook as a plain function. `receiver` is what the agent is running on, if any."""
    function: Callable[..., Any] = unwrapped(hook)
    first = receiver_of(hook)
    if isinstance(hook, classmethod) or first == "cls":
        given = owner_of(function) if receiver is None else receiver
        return MethodType(function, given if isinstance(given, type) else type(given))
    return MethodType(function, receiver) if first else function


def store(receiver: Any) -> object:
    """The instance or the class as a value that can be stored. Raises UnstorableValue."""
    is_class = isinstance(receiver, type)
    cls = receiver if is_class else type(receiver)
    try:
        stored: dict[str, Any] = {_CLASS: classes.name_of(cls)}
    except CodecFault as fault:
        raise fault.unstorable() from None
    if is_class:
        return {_ITSELF: stored[_CLASS]}
    if kind_of(cls) or subclasses.base_of(cls):
        with contextlib.suppress(UnstorableValue):
            codec.encode(receiver)
            return receiver
    try:
        _blank(cls)
    except TypeError:
        codec.encode(receiver)  # Its state is not in attributes, so this raises the reason.
    for name, value in sorted(attributes.read(receiver).items()):
        try:
            codec.encode(value)
        except UnstorableValue as error:
            if (path := _global_path(cls, name, value)) is None:
                raise UnstorableValue(
                    f"Its {cls.__name__} is stored with the call, but the attribute {name} cannot "
                    "be, and no other process could find it. Make it a functools.cached_property, "
                    f"or create it or the {cls.__name__} at the top level of a module. ({error})"
                ) from None
            stored.setdefault(_SHARED, {})[name] = path
        else:
            stored[name] = value
    return stored


def restore(stored: Any) -> Any:
    """The class, or a copy of the instance, from what `store` gave."""
    if type(stored) is dict and _ITSELF in stored:
        return _class(stored[_ITSELF])
    if type(stored) is not dict or _CLASS not in stored:
        return stored
    own = {name: value for name, value in stored.items() if name not in (_CLASS, _SHARED)}
    shared = {name: _follow(path) for name, path in stored.get(_SHARED, {}).items()}
    attributes.restore(instance := _blank(_class(stored[_CLASS])), own | shared)
    return instance


def _class(name: str) -> type:
    if (cls := classes.lookup(name)) is None:
        raise UnreadableValue(f"No imported module has the class {name}. Import its module.")
    return cls


def _blank(cls: Any) -> Any:
    if kind_of(cls) is Kind.MODEL:
        return models.construct(cls, {}, {}, set(cls.model_fields), private_stored=True)
    return object.__new__(cls)


def _follow(path: str) -> object:
    module, _, names = path.partition(":")
    try:
        return functools.reduce(getattr, names.split("."), sys.modules[module])
    except (AttributeError, KeyError):
        raise UnreadableValue(f"No imported module has {path}. Restore that name.") from None


_paths: dict[int, str] = {}
"""What `_global_path` has found, by id. It is checked on each use, since ids are reused."""


def _global_path(cls: type, attribute: str, value: object) -> str | None:
    """The module-level name of the value, or of an instance that has it as that attribute."""
    with contextlib.suppress(KeyError, UnreadableValue):
        if _follow(_paths[id(value)]) is value:
            return _paths[id(value)]
    for module, name, candidate in _globals():
        if candidate is value:
            _paths[id(value)] = f"{module}:{name}"
        elif type(candidate) is cls and attributes.read(candidate).get(attribute) is value:
            _paths[id(value)] = f"{module}:{name}.{attribute}"
        else:
            continue
        return _paths[id(value)]
    return None


def _globals() -> Iterator[tuple[str, str, object]]:
    """Yield all globals. The module that defines a value comes before those that import it."""
    for module in sorted(sys.modules.copy(), key=lambda name: name.endswith("_main__")):
        if issubclass(type(found := sys.modules.get(module)), ModuleType):
            # Not vars(), which would wake a lazy module.
            for name, value in list(object.__getattribute__(found, "__dict__").items()):
                yield module, name, value


class Hook(NamedCall):
    """A hook that may be a method. Its `self` is the tool's, and its `cls` the class of that."""

    def __init__(self, function: Any, receiver: str | None = None) -> None:
        """`receiver` is the name under which the tool's arguments have its instance or class."""
        super().__init__(unwrapped(function))
        first = receiver_of(function)
        self._cls = first if isinstance(function, classmethod) or first == "cls" else None
        self._receiver = receiver
        self.required = [name for name in self.required if name != self._cls]

    def call(self, stand_in: Callable[..., Any], named: Mapping[str, Any]) -> Any:
        if self._cls:
            given = named[self._receiver] if self._receiver else owner_of(self.function)
            named = {**named, self._cls: given if isinstance(given, type) else type(given)}
        return super().call(stand_in, named)
