"""Stored bytes as dicts and lists whose leaves keep their types, with none of the user's classes.

Policy reads arguments this way, since it must tell the amount 250 from the text "250".
"""

from typing import Any
from uuid import UUID

from counterfoil.codec import tree
from counterfoil.codec.tree import Node


def structure(data: bytes) -> Any:
    return tree.read(data, _structure)


def _structure(node: Node) -> Any:
    match node:
        case tree.Items(_, items):
            return list(map(_structure, items))
        case tree.Pairs(pairs):
            return {key: _structure(item) for key, item in pairs if isinstance(key, str)}
        case tree.EnumMember(value=value) | tree.Wrapped(value=value):
            return _structure(value)
        case tree.Secret():
            return tree.WITHHELD
        case tree.Struct(root=True):
            return _structure(node.fields["root"])
        case tree.Struct():
            return _structure(tree.Pairs([*node.extra.pairs, *node.fields.items()]))
        case tree.Timestamp(value):
            return value
        case UUID():
            return str(node)
    return node
