"""Sets that iterate in the same order in every process.

Python orders a set by its members' hashes, and the hash of text differs from one process to the
next. An agent that loops over such a set would make its calls in another order on replay.
"""

import dataclasses
from collections.abc import Callable, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from counterfoil._errors import UnstorableValue
from counterfoil.codec.writer import SET_TAGS, Writer


def build(tag: str, members: list[Any]) -> set[Any] | frozenset[Any]:
    """A built-in set where its order is already the same everywhere, and otherwise a stable one."""
    if all(map(_hashes_alike_everywhere, members)):
        return set(members) if tag == "set" else frozenset(members)
    return StableSet(members) if tag == "set" else StableFrozenSet(members)


def _hashes_alike_everywhere(value: Any) -> bool:
    if isinstance(value, int):
        return hash(value) == int.__hash__(value)
    if type(value) in (float, Decimal, UUID, timedelta):
        return bool(value == value)  # The hash of NaN is its address.
    if type(value) is frozenset:
        return all(map(_hashes_alike_everywhere, value))
    if isinstance(value, tuple):
        parts = tuple(value)
    elif dataclasses.is_dataclass(value):
        parts = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    else:
        return False
    return all(map(_hashes_alike_everywhere, parts)) and hash(value) == hash(parts)


def _sort_key(member: object) -> tuple[int, str]:
    if type(member) is str:
        return 0, member
    try:
        return 1, Writer().to_bytes(member).decode()
    except UnstorableValue:  # The agent added this one itself.
        return 2, repr(member)


class StableSet(set[Any]):
    """A set that iterates in sorted order, as do the sets that are made from it."""

    _to_pop: list[Any] | None = None
    _last_sorted: tuple[list[Any], frozenset[Any]] = [], frozenset()

    def __iter__(self) -> Iterator[Any]:
        # Code that takes `next(iter(left))` until none is left must not sort it each time.
        order, known = self._last_sorted
        if known.issuperset(self):
            return iter(list(filter(self.__contains__, order)))
        order = sorted(super().__iter__(), key=_sort_key)
        self._last_sorted = order, frozenset(self)
        return iter(order)

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}" if self else "set()"

    def __reduce__(self) -> tuple[Any, ...]:
        return StableSet, (list(self),)

    def pop(self) -> Any:
        # Sorting for every call would make emptying a set take quadratic time.
        while self:
            self._to_pop = self._to_pop or list(self)[::-1]
            if (member := self._to_pop.pop()) in self:
                self.remove(member)
                return member
        raise KeyError("pop from an empty set")


class StableFrozenSet(frozenset[Any]):
    """The frozen form of `StableSet`."""

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=_sort_key))

    def __repr__(self) -> str:
        return "frozenset({" + ", ".join(map(repr, self)) + "})" if self else "frozenset()"


def _staying_stable(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        result = operation(self, *others)
        if result is NotImplemented:
            return result
        return StableSet(result) if isinstance(result, set) else StableFrozenSet(result)

    return method


# The built-in operations return a built-in set, which would be in hash order again.
for _cls in (StableSet, StableFrozenSet):
    for _name in (
        *("copy", "union", "intersection", "difference", "symmetric_difference"),
        *("__or__", "__and__", "__sub__", "__xor__", "__ror__", "__rand__", "__rsub__", "__rxor__"),
    ):
        setattr(_cls, _name, _staying_stable(getattr(_cls, _name)))

SET_TAGS.update({StableSet: "set", StableFrozenSet: "frozenset"})
