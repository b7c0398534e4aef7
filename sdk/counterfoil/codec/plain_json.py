"""Reads stored bytes as plain dicts and lists, with no tags and none of the user's classes."""

import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from counterfoil.codec import scalars, tree
from counterfoil.codec.escapes import SURROGATE, code_point
from counterfoil.codec.rendering import one_line
from counterfoil.codec.tree import Node

_DIGITS = sys.int_info.default_max_str_digits


def plain(data: bytes) -> Any:
    """Read stored bytes as data that any strict JSON writer accepts. Types are lost."""
    return tree.read(data, _plain)


class Instance(dict[str, Any]):
    """The fields of a model or a dataclass, which was validated when it was made."""

    class_name: str


def for_checking(data: bytes) -> Any:
    """Like `plain`, for checking against a schema: instances are marked, and secrets are there."""
    return tree.read(data, lambda node: _plain(node, checking=True))


def secrets(data: bytes) -> list[Any]:
    """What each pydantic secret in it holds, so that it can be kept out of messages."""

    def held(root: Node) -> list[Any]:
        found = (node for node in tree.walk(root) if isinstance(node, tree.Secret))
        return [_plain(node, checking=True) for node in found if node.held]

    return tree.read(data, held) if tree.SECRET_TAG in data else []


def _plain(node: Node, checking: bool = False) -> Any:
    match node:
        case str():
            return node if node.isascii() else SURROGATE.sub(code_point, node)
        case None | bool():
            return node
        case int():
            return _integer(node)
        case float() if math.isfinite(node):
            return node
        case tree.Timestamp(value):
            return value.isoformat()
        case tree.Items(_, items):
            return [_plain(item, checking) for item in items]
        case tree.Pairs(pairs):
            return _object(pairs, checking)
        case tree.EnumMember(value=value) | tree.Wrapped(value=value):
            return _plain(value, checking)
        case tree.Secret(_, held):
            return _plain(held[0], checking) if checking and held else tree.WITHHELD
        case tree.Struct(root=True):
            return _plain(node.fields["root"], checking)
        case tree.Struct(kind="namedtuple"):
            return [_plain(item, checking) for item in node.fields.values()]
        case tree.Struct():
            members = _object([*node.fields.items(), *node.extra.pairs], checking)
            if checking:
                members = Instance(members)
                members.class_name = re.split("[:.]", node.cls)[-1]
            return members
    return scalars.text_of(node)


def _integer(value: int) -> int | str:
    if abs(value) <= scalars.MAX_BARE_INT:
        return value
    digits = scalars.int_digits(value)
    limit = min(sys.get_int_max_str_digits() or _DIGITS, _DIGITS)
    return value if len(digits.lstrip("-")) <= limit else digits


def _object(pairs: list[tuple[Node, Node]], checking: bool) -> dict[str, Any]:
    return {name: _plain(item, checking) for name, _, item in _named(pairs)}


def _named(pairs: list[tuple[Node, Node]]) -> Iterator[tuple[str, Node, Node]]:
    """Each pair with its name. A key that is not text becomes text, numbered if it clashes."""
    reserved = {key for key, _ in pairs if isinstance(key, str) and scalars.is_unicode(key)}
    clashes: Counter[str] = Counter()
    taken: set[str] = set()
    for key, item in pairs:
        name = stem = _name(key)
        while name in taken or (name in reserved and name != key):
            clashes[stem] += 1
            name = f"{stem} ({clashes[stem] + 1})"
        taken.add(name)
        yield name, key, item


def _name(key: Node) -> str:
    if isinstance(key, tree.EnumMember | tree.Wrapped):
        return _name(key.value)
    if isinstance(key, tree.Items | tree.Pairs | tree.Struct):
        return one_line(key)
    value = _plain(key)
    return value if isinstance(value, str) else json.dumps(value)


def structure(data: bytes, *, every_key: bool = False) -> Any:
    """Like `plain`, but leaves keep their types: policy must tell the amount 250 from "250".

    For the same reason, keys that are not text are left out. With `every_key`, they are named as
    `plain` names them.
    """
    return tree.read(data, lambda node: _structure(node, every_key))


def _structure(node: Node, every_key: bool) -> Any:
    match node:
        case tree.Items(_, items):
            return [_structure(item, every_key) for item in items]
        case tree.Pairs(pairs):
            if every_key:
                pairs = [(k if isinstance(k, str) else name, v) for name, k, v in _named(pairs)]
            return {key: _structure(item, every_key) for key, item in pairs if isinstance(key, str)}
        case tree.EnumMember(value=value) | tree.Wrapped(value=value):
            return _structure(value, every_key)
        case tree.Secret():
            return tree.WITHHELD
        case tree.Struct(root=True):
            return _structure(node.fields["root"], every_key)
        case tree.Struct():
            return _structure(tree.Pairs([*node.extra.pairs, *node.fields.items()]), every_key)
        case tree.Timestamp(value):
            return value
        case UUID():
            return str(node)
    return node
