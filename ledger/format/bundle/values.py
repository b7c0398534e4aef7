"""A bundle's parts as its report gives them: as JSON, or as a line of text."""

import contextlib
from decimal import Decimal
from typing import Any, Literal

from counterfoil import UnreadableValue, codec
from ledger.format import packing
from ledger.format.bundle.chains import LARGEST_KEPT, QUOTED_BYTES, Chain

Omission = Literal["erased", "large", "not in this bundle"]


class _Pieces(dict[str, bytes]):
    """Hands out a chain's parts up to a total size, since pieces may refer to pieces."""

    def __init__(self, chain: Chain) -> None:
        self._chain, self._room = chain, LARGEST_KEPT

    def __missing__(self, commitment: str) -> bytes:
        content = self._chain.parts.get(commitment)
        if not isinstance(content, bytes) or len(content) > self._room:
            raise KeyError(commitment)
        self._room -= len(content)
        return content


def read(chain: Chain, commitment: str | None) -> tuple[Any, Omission | None]:
    """The part as JSON's types and `Decimal`, or else None and the reason why it is left out."""
    if commitment is None:
        return None, None
    if commitment not in chain.parts:
        return None, "erased" if chain.has_erased(commitment) else "not in this bundle"
    pieces = _Pieces(chain)
    try:
        content = packing.unpack(pieces[commitment], pieces, secrets=False)
        return _with_decimals(codec.plain(content), codec.structure(content, every_key=True)), None
    except KeyError as missing:
        return None, "erased" if chain.has_erased(missing.args[0]) else "large"
    except (UnreadableValue, RecursionError):
        return None, "large"


def _with_decimals(plain: Any, typed: Any) -> Any:
    """`codec.plain` writes a Decimal as text, which could not be told from the text "250.00"."""
    if isinstance(typed, Decimal) and typed.is_finite():
        return typed
    if isinstance(plain, dict) and isinstance(typed, dict):
        return {name: _with_decimals(inner, typed.get(name)) for name, inner in plain.items()}
    if isinstance(plain, list) and isinstance(typed, dict | list) and len(plain) == len(typed):
        # A named tuple is a list in one form, and a dict in the other.
        return list(
            map(_with_decimals, plain, typed.values() if isinstance(typed, dict) else typed)
        )
    return plain


def words(chain: Chain, commitment: str | None) -> str:
    """A reason as it was typed, or an exception without its traceback."""
    match read(chain, commitment)[0]:
        case str(text):
            return text
        case {"type": str(kind), "message": str(message)}:
            return f"{kind}: {message}"
    return quote(chain, commitment)


def quote(chain: Chain, commitment: str | None) -> str:
    """A part on one line, with nothing invisible in it."""
    if commitment is None:
        return ""
    content = chain.parts.get(commitment)
    if content is None:
        return "(erased)" if chain.has_erased(commitment) else "(not in this bundle)"
    if isinstance(content, bytes) and len(content) <= QUOTED_BYTES:
        with contextlib.suppress(UnreadableValue, KeyError):
            return codec.render_line(packing.unpack(content, {}, secrets=False))
    size = len(content) if isinstance(content, bytes) else content
    return f"({size:,} bytes: see part {commitment[:12]} in parts.jsonl)"
