"""Values as bytes, and back, with their types kept. docs/values.md specifies the format.

`encode` writes the stored form. `tree.read` is its only parser, so `decode`, `canonical`, `plain`
and `render` agree on what any bytes mean. Only `decode` needs the classes that the bytes name, and
no module is imported because data names it.
"""

from counterfoil.codec.comparison import canonical, is_same_call
from counterfoil.codec.decoding import decode
from counterfoil.codec.description import describe
from counterfoil.codec.encoding import encode, encode_fields_only
from counterfoil.codec.escapes import escape, invisible, reveal, shorten
from counterfoil.codec.limits import MAX_BYTES, MAX_DEPTH, check_item_count
from counterfoil.codec.plain_json import Instance, for_checking, plain, secrets, structure
from counterfoil.codec.rendering import one_line, render, render_line
from counterfoil.codec.strict_json import parse_json
from counterfoil.codec.tree import (
    SECRET_TAG,
    WITHHELD,
    EnumMember,
    Items,
    Node,
    Pairs,
    Secret,
    Struct,
    Timestamp,
    Wrapped,
    read,
)

__all__ = [
    "MAX_BYTES",
    "MAX_DEPTH",
    "SECRET_TAG",
    "WITHHELD",
    "EnumMember",
    "Instance",
    "Items",
    "Node",
    "Pairs",
    "Secret",
    "Struct",
    "Timestamp",
    "Wrapped",
    "canonical",
    "check_item_count",
    "decode",
    "describe",
    "encode",
    "encode_fields_only",
    "escape",
    "for_checking",
    "invisible",
    "is_same_call",
    "one_line",
    "parse_json",
    "plain",
    "read",
    "render",
    "render_line",
    "reveal",
    "secrets",
    "shorten",
    "structure",
]
