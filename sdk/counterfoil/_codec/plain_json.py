"""Stored bytes as ordinary JSON, for clients that know nothing of tags. Types are lost."""

import json
import math
import sys
from collections import Counter
from typing import Any

from . import scalars, tree
from .escapes import SURROGATE, code_point
from .rendering import one_line
from .tree import Items, Member, Moment, Node, Pairs, Record

_DIGITS = sys.int_info.default_max_str_digits


def plain(data: bytes) -> Any:
    """Data that any strict JSON writer accepts."""
    return tree.read(data, _plain)


def _plain(node: Node) -> Any:
    match node:
        case str():
            return node if node.isascii() else SURROGATE.sub(code_point, node)
        case None | bool():
            return node
        case int():
            return _integer(node)
        case float() if math.isfinite(node):
            return node
        case Moment(value):
            return value.isoformat()
        case Items(_, items):
            return list(map(_plain, items))
        case Pairs(pairs):
            return _object(pairs)
        case Member(value=value):
            return _plain(value)
        case Record(root=True):
            return _plain(node.fields["root"])
        case Record(kind="namedtuple"):
            return list(map(_plain, node.fields.values()))
        case Record():
            return _object([*node.fields.items(), *node.extra.pairs])
    return scalars.text_of(node)


def _integer(value: int) -> int | str:
    if abs(value) <= scalars.MAX_BARE_INT:
        return value
    digits = scalars.int_digits(value)
    limit = min(sys.get_int_max_str_digits() or _DIGITS, _DIGITS)
    return value if len(digits.lstrip("-")) <= limit else digits


def _object(pairs: list[tuple[Node, Node]]) -> dict[str, Any]:
    """A key that is already fit for JSON keeps its name. Others are numbered where they clash."""
    reserved = {key for key, _ in pairs if isinstance(key, str) and scalars.is_unicode(key)}
    clashes: Counter[str] = Counter()
    members: dict[str, Any] = {}
    for key, item in pairs:
        name = stem = _name(key)
        while name in members or (name in reserved and name != key):
            clashes[stem] += 1
            name = f"{stem} ({clashes[stem] + 1})"
        members[name] = _plain(item)
    return members


def _name(key: Node) -> str:
    if isinstance(key, Member):
        return _name(key.value)
    if isinstance(key, Items | Pairs | Record):
        return one_line(key)
    value = _plain(key)
    return value if isinstance(value, str) else json.dumps(value)
