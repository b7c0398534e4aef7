"""Lets the caller of an action say "only if it is still as I saw it", as HTTP's If-Match does.

The action calls the precondition inside its decision, with the state that it decides on. The writer
commits only if the chain has not moved since, and otherwise decides again. So no change can come
between the check and the commit.
"""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

T = TypeVar("T")

Precondition: TypeAlias = Callable[[T], None]
"""Raises a `Refusal` if what it is given has changed. It may be called several times."""


def always(now: object) -> None:
    """The precondition of a caller that has none."""
