"""Stored bytes as dicts and lists whose leaves keep their types, with none of the user's classes.

Policy reads arguments this way, since it must tell the amount 250 from the text "250".
"""

from typing import Any
from uuid import UUID

from counterfoil.codec import tree
from counterfoil.codec.tree import (
    WITHHELD,
    Items,
    Member,
    Moment,
    Node,
    Pairs,
    Record,
    Secret,
    Wrapped,
)


def structure(data: bytes) -> Any:
    return tree.read(data, _structure)


def _structure(node: Node) -> Any:
    match node:
        case Items(_, items):
            return list(map(_structure, items))
        case Pairs(pairs):
            return {key: _structure(item) for key, item in pairs if isinstance(key, str)}
        case Member(value=value) | Wrapped(value=value):
            return _structure(value)
        case Secret():
            return WITHHELD
        case Record(root=True):
            return _structure(node.fields["root"])
        case Record():
            return _structure(Pairs([*node.extra.pairs, *node.fields.items()]))
        case Moment(value):
            return value
        case UUID():
            return str(node)
    return node
