"""Stores the types from the standard library and pydantic that an agent's input may have.

Each is stored as the value that JSON input would give for it, and any further state. Reading
imports only the modules that are named here, and only when it meets one of their types.
"""

import importlib
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from counterfoil.codec import attributes, classes, stripe_objects
from counterfoil.codec.faults import RESTORE, CodecFault

State = dict[str, Any]


@dataclass(frozen=True)
class _Form:
    value: Callable[[Any], object] = str
    state: Callable[[Any], State] = lambda instance: {}
    build: Callable[[Any, Any, State], object] = lambda cls, value, state: cls(value)


def _flags(pattern: re.Pattern[Any]) -> State:
    return {"flags": flags} if (flags := pattern.flags & ~re.UNICODE.value) else {}


def _zone_key(zone: Any) -> str:
    if zone.key is None:
        raise CodecFault("the time zone was read from a file, and has no key", "Use ZoneInfo(key).")
    return str(zone.key)


_TEXT = _Form()
_FORMS: Final = {
    "builtins:bytearray": _Form(bytes),
    "builtins:complex": _Form(lambda number: repr(number).strip("()")),
    "collections:deque": _Form(
        list,
        lambda queue: {} if queue.maxlen is None else {"maxlen": queue.maxlen},
        lambda cls, items, state: cls(items, **state),
    ),
    "fractions:Fraction": _TEXT,
    **{
        f"ipaddress:IPv{version}{kind}": _TEXT
        for version in (4, 6)
        for kind in ("Address", "Network", "Interface")
    },
    "pathlib:PosixPath": _TEXT,
    "pathlib:PurePosixPath": _TEXT,
    "pathlib:PureWindowsPath": _TEXT,
    "pathlib:WindowsPath": _TEXT,
    "re:Pattern": _Form(
        lambda pattern: pattern.pattern, _flags, lambda _, text, state: re.compile(text, **state)
    ),
    "zoneinfo:ZoneInfo": _Form(_zone_key),
    "pydantic_core:Url": _TEXT,
    "pydantic_core:MultiHostUrl": _TEXT,
    "pydantic.networks:NameEmail": _Form(
        str,
        lambda address: {"name": address.name, "email": address.email},
        lambda cls, _, state: cls(**state),
    ),
}
# Applications subclass these, so they are known by their bases.
_URLS: Final = ("pydantic.networks:_BaseUrl", "pydantic.networks:_BaseMultiHostUrl")
_SECRETS: Final = ("pydantic.types:_SecretBase",)
_IMPORTED_TO_READ: Final = frozenset(name.partition(":")[0] for name in (*_FORMS, *_SECRETS))


def take_apart(instance: object) -> tuple[str, object, State] | None:
    """The name of its class, its value and its state. None if it is of no type known here."""
    cls = type(instance)
    # A class's own __module__ is often a private one, which changes between versions of Python.
    name = f"{cls.__module__.partition('._')[0]}:{cls.__qualname__}"
    if (form := _FORMS.get(name)) and classes.lookup(name) is cls:
        return name, form.value(instance), form.state(instance)
    if _derives(cls, _URLS):
        return classes.name_of(cls), str(instance), attributes.read(instance, besides=["_url"])
    if stripe_objects.is_class(cls):
        return stripe_objects.take_apart(instance)
    return None


def build(name: str, value: object, state: State) -> object:
    cls = _find(name)
    if form := _FORMS.get(name):
        return form.build(cls, value, state)
    if stripe_objects.is_class(cls):
        return stripe_objects.build(cls, value, **state)
    if not _derives(cls, _URLS):
        raise CodecFault(f"{name} is not a URL type", RESTORE)
    url = cls(value)
    attributes.restore(url, state)
    return url


def is_secret(instance: object) -> bool:
    return "pydantic.types" in sys.modules and _derives(type(instance), _SECRETS)


def build_secret(name: str, value: object) -> object:
    cls = _find(name)
    if not _derives(cls, _SECRETS):
        raise CodecFault(f"{name} is not a secret type", RESTORE)
    secret = object.__new__(cls)
    attributes.restore(secret, {"_secret_value": value})
    return secret


def _find(name: str) -> Any:
    if (module := name.partition(":")[0]) in _IMPORTED_TO_READ:
        importlib.import_module(module)
    stripe_objects.load_class(name)
    return classes.find(name, None)


def _derives(cls: type, bases: tuple[str, ...]) -> bool:
    return any((base := classes.lookup(name)) and issubclass(cls, base) for name in bases)
