"""Values as bytes, and back, with their types kept. docs/values.md specifies the format.

`encode` writes the stored form. `tree.read` is its only parser, so `decode`, `canonical`, `plain`
and `render` agree on what any bytes mean. Only `decode` needs the classes that the bytes name, and
nothing here imports a module.
"""

from .comparison import CANONICAL_VERSION, canonical
from .decoding import decode
from .description import describe
from .encoding import encode
from .escapes import invisible
from .limits import MAX_BYTES, MAX_DEPTH
from .plain_json import plain
from .rendering import render, render_fields
from .strict_json import parse_json
from .structure import structure

__all__ = [
    "CANONICAL_VERSION",
    "MAX_BYTES",
    "MAX_DEPTH",
    "canonical",
    "decode",
    "describe",
    "encode",
    "invisible",
    "parse_json",
    "plain",
    "render",
    "render_fields",
    "structure",
]
