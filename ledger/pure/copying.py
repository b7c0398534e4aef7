"""`dataclasses.replace` for the fold's frozen, slotted rows, which it copies for every event.

The standard one spent a third of a verification's time in `__init__`. This fills the slots of a
mutable twin of the class, then makes the object one of the class itself.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["replace"]


@functools.cache
def _copier(row: Any) -> Callable[[Any], Any]:
    names = row.__slots__
    scope = {"twin": type(row.__name__, (), {"__slots__": names})}
    lines = "".join(f"    new.{name} = old.{name}\n" for name in names)
    exec(f"def copy(old):\n    new = twin()\n{lines}    return new", scope)  # As dataclasses do.
    return scope["copy"]


if TYPE_CHECKING:
    from dataclasses import replace
else:

    def replace(old, /, **changes):
        new = _copier(type(old))(old)
        for name, value in changes.items():
            setattr(new, name, value)
        new.__class__ = type(old)
        return new
