"""`dataclasses.replace` for the fold's frozen rows, which it copies for every event.

The standard one sets each field again through `__init__`, which takes over ten times as long.
"""

from typing import TYPE_CHECKING

__all__ = ["replace"]

if TYPE_CHECKING:
    from dataclasses import replace
else:

    def replace(old, /, **changes):
        new = object.__new__(type(old))
        vars(new).update(vars(old), **changes)
        return new
