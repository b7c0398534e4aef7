"""The canonical form: the same bytes for arguments that mean the same call.

What is recorded under one version must compare equal for ever. Any change to the output,
including one in `scalars`, needs a new CANONICAL_VERSION.
"""

from collections.abc import Iterable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Final

from counterfoil.codec import scalars, tree
from counterfoil.codec.plain_json import plain
from counterfoil.codec.tree import Node

CANONICAL_VERSION: Final = 1

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, clamp=0, traps=[])


def canonical(data: bytes) -> bytes:
    """Return the canonical form. It is for comparing and hashing, and cannot be decoded."""
    return f"[{CANONICAL_VERSION},{tree.read(data, _form)}]".encode()


def is_same_call(recorded: bytes, found: bytes) -> bool:
    """Whether a replay's arguments are those that were recorded."""
    if recorded == found or canonical(recorded) == canonical(found):
        return True
    # The first release dropped attributes, and kept some of a model's fields as bare JSON. What
    # it recorded can only be compared by the data that both forms have.
    is_older = _has_newer_forms(found) and not _has_newer_forms(recorded)
    return is_older and plain(recorded) == plain(found)


def _has_newer_forms(data: bytes) -> bool:
    return any(
        isinstance(node, tree.Wrapped | tree.Secret)
        or (isinstance(node, tree.Struct) and node.state is not None)
        for node in tree.read(data, lambda root: list(tree.walk(root)))
    )


def _form(node: Node) -> str:
    match node:
        case Decimal() if node.is_finite():
            return scalars.write(_EXACT.normalize(node) if node else Decimal(0))
        case tree.Timestamp(value, zone):
            return scalars.write_timestamp(value, zone)
        case tree.Items("set" | "frozenset" as tag, items):
            return _group(tag, sorted(map(_form, items)))
        case tree.Items(tag, items):
            return _group(tag, map(_form, items))
        case tree.Pairs(pairs):
            return _dict(pairs)
        case tree.EnumMember(cls, name, value):
            return _group("enum", map(_form, (cls, name, value)))
        case tree.Struct(kind, cls, fields, extra):
            state = [_dict(node.state.items())] if node.state else []
            return _group(kind, (_form(cls), _dict(fields.items()), _dict(extra.pairs), *state))
        case tree.Wrapped(value=value) if not node.state:
            # A path or a URL is its text, as it was in the models that the first release stored.
            return _form(value)
        case tree.Wrapped(tag, cls, value):
            return _group(tag, (_form(cls), _form(value), _dict(node.state.items())))
        case tree.Secret(cls, held):
            return _group("secret", map(_form, (cls, *held)))
    return scalars.write(node)


def _dict(pairs: Iterable[tuple[Node, Node]]) -> str:
    return _group("dict", sorted([f"[{_form(key)},{_form(item)}]" for key, item in pairs]))


def _group(tag: str, forms: Iterable[str]) -> str:
    return "[" + ",".join([f'"{tag}"', *forms]) + "]"
