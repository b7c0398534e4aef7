"""Values as bytes, and back, with their types kept. docs/values.md specifies the format.

`encode` writes the stored form. `tree.read` is its only parser, so `decode`, `canonical`, `plain`
and `render` agree on what any bytes mean. Only `decode` needs the classes that the bytes name, and
no module is imported because data names it.
"""

from .comparison import CANONICAL_VERSION, canonical, is_same_call
from .decoding import decode
from .description import describe
from .encoding import encode, encode_fields_only
from .escapes import invisible
from .limits import MAX_BYTES, MAX_DEPTH
from .plain_json import Instance, for_checking, plain, secrets
from .rendering import render, render_fields
from .strict_json import parse_json
from .structure import structure

__all__ = [
    "CANONICAL_VERSION",
    "MAX_BYTES",
    "MAX_DEPTH",
    "Instance",
    "canonical",
    "decode",
    "describe",
    "encode",
    "encode_fields_only",
    "for_checking",
    "invisible",
    "is_same_call",
    "parse_json",
    "plain",
    "render",
    "render_fields",
    "secrets",
    "structure",
]
