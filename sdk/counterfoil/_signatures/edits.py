"""Keeps an approver's edit of one part of an argument from changing its other parts.

An edit arrives as JSON for the whole argument. Validating that runs validators again on the parts
that were left alone, and knows nothing of private attributes, secrets, or types under a loose hint.
"""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from counterfoil import codec
from counterfoil._errors import InvalidInput
from counterfoil.codec import attributes, tree
from counterfoil.codec.kinds import Kind, kind_of
from counterfoil.codec.rendering import one_line


def keep_untouched(old: Any, new: Any, validate: Callable[[object], Any]) -> Any:
    """`new`, with each part that the edit had no influence on taken from `old`."""
    if not (isinstance(old, dict | list | tuple) or _is_instance(old)):
        return new
    try:
        unedited = validate(codec.plain(codec.encode(old)))
    except Exception:
        # With nothing to compare with, an attribute that the agent set looks like a derived one.
        if _attributes(old) - _attributes(new):
            raise InvalidInput("This edit would lose attributes that JSON cannot carry.") from None
    else:
        new = _merge(old, unedited, new)
    if tree.WITHHELD in codec.secrets(codec.encode(new)):
        raise InvalidInput("This edit would lose a secret that is inside the argument.")
    return new


def _attributes(value: object) -> set[tuple[str, str]]:
    """The name and the value of each attribute in it, at any depth, that is not a field."""
    nodes = tree.read(codec.encode(value), lambda root: list(tree.walk(root)))
    states = (node.state or {} for node in nodes if isinstance(node, tree.Struct | tree.Wrapped))
    return {(name, one_line(item)) for state in states for name, item in state.items()}


def _merge(old: Any, unedited: Any, new: Any) -> Any:
    """Keep each part of `old` where `new` equals `unedited`, which is `old` validated again."""
    if type(new) is not type(unedited):
        return new
    if codec.encode(new) == codec.encode(unedited):
        return old
    if type(new) is dict and isinstance(old, dict):
        return _merge_by_name(old, unedited, new)
    if _is_instance(new) and type(old) is type(new):
        was, same, now = (attributes.read(value) for value in (old, unedited, new))
        only_in_old = {name: value for name, value in was.items() if name not in same}
        attributes.restore(merged := copy.copy(new), only_in_old | _merge_by_name(was, same, now))
        return merged
    if (type(new) is list or isinstance(new, tuple)) and isinstance(old, list | tuple):
        items = _merge_items(old, unedited, new)
        return tuple.__new__(type(new), items) if isinstance(new, tuple) else items
    return new


def _merge_by_name(
    old: dict[Any, Any], unedited: dict[Any, Any], new: dict[Any, Any]
) -> dict[Any, Any]:
    return {
        name: _merge(old[name], unedited[name], item) if name in old and name in unedited else item
        for name, item in new.items()
    }


def _merge_items(old: Any, unedited: Any, new: Any) -> list[Any]:
    if len(old) != len(unedited):
        return list(new)
    # An item that was only moved is known by its value, and one that was changed by its place.
    places: dict[bytes, list[int]] = {}
    for place, item in enumerate(unedited):
        places.setdefault(codec.encode(item), []).append(place)
    found = [same.pop(0) if (same := places.get(codec.encode(item))) else None for item in new]
    is_in_place = len(new) == len(old) and all(was in (None, at) for at, was in enumerate(found))
    merged = []
    for place, (was, item) in enumerate(zip(found, new, strict=True)):
        if was is not None:
            merged.append(old[was])
        else:
            merged.append(_merge(old[place], unedited[place], item) if is_in_place else item)
    return merged


def _is_instance(value: object) -> bool:
    return dataclasses.is_dataclass(value) or kind_of(type(value)) is Kind.MODEL
