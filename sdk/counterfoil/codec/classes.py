"""Finds classes by name, as `module:QualifiedName`, without importing or running anything."""

import sys
from typing import Any

from counterfoil.codec.faults import RESTORE, CodecFault
from counterfoil.codec.kinds import Kind, kind_of


def name_of(cls: type) -> str:
    """The name under which `find` will return this very class."""
    name = f"{cls.__module__}:{cls.__qualname__}"
    if lookup(name) is cls:
        return name
    if "<locals>" in name:
        raise CodecFault(
            f"the class {name} is defined inside a function",
            "Move it to the top level of a module, where a later run can find it.",
        )
    raise CodecFault(
        f"the class {name} is not what its module holds under that name",
        "Define it once, under its own name, at the top level of a module.",
    )


def find(name: str, kind: Kind | None) -> Any:
    cls = lookup(name)
    if cls is None:
        raise CodecFault(
            f"no imported module has the class {name}",
            "Import its module where the agent is defined. If it moved, keep the old name too.",
        )
    if (found := kind_of(cls)) is not kind:
        was, now = kind or "other", found or "other"
        raise CodecFault(f"{name} was stored as kind '{was}' but is now of kind '{now}'", RESTORE)
    return cls


def lookup(name: str) -> type | None:
    module, _, path = name.partition(":")
    owner: object = sys.modules.get(module)
    for part in path.split("."):
        try:
            # Not getattr or vars: either would wake a lazy module.
            owner = object.__getattribute__(owner, "__dict__")[part]
        except (AttributeError, KeyError):
            return None
        if not issubclass(type(owner), type):
            return None
    return owner if isinstance(owner, type) else None
