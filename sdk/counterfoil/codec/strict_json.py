"""The one reader of JSON that people and API clients send. It neither guesses nor rounds."""

import json
import re
from codecs import BOM_UTF8
from decimal import Context, Decimal, InvalidOperation
from typing import Any, NoReturn

from counterfoil._errors import UnreadableValue
from counterfoil.codec.description import describe
from counterfoil.codec.limits import (
    FLATTEN,
    MAX_BYTES,
    MAX_DEPTH,
    SHRINK,
    TOO_DEEP,
    TOO_LARGE,
    TOO_MANY,
)
from counterfoil.codec.sizing import has_too_many_items, is_too_deep

_STRICT = Context(traps=[InvalidOperation])
_MAX_INT_LENGTH = 4300
_TOKEN = re.compile(
    r"""(?P<string>"[^"\\]*+(?:\\.[^"\\]*+)*+"?)(?P<key>\s*+:)?
      | (?P<open>[\[{]) | (?P<close>[\]}])
      | (?P<constant>NaN|-?Infinity)
      | (?<![\d.])(?P<extreme>-?\d[\d.]*+[eE][+-]?\d{17,}+)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class _Refused(Exception):
    """The parser's hooks are not told where they are, so `_explain` goes back to look."""


def parse_json(text: bytes | str, limit: int = MAX_BYTES) -> Any:
    """Parse RFC 8259 JSON. A number that a float would change becomes a Decimal."""
    data, source = _utf8(text, limit)
    if has_too_many_items(data):
        raise UnreadableValue(f"Cannot read the JSON: {TOO_MANY}. {SHRINK}")
    try:
        if is_too_deep(data):
            raise _Refused
        return _DECODER.decode(source)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise _error(source, error.pos, cause[0].lower() + cause[1:], "Fix the syntax.") from None
    except (_Refused, InvalidOperation, RecursionError):
        raise _explain(source) from None


def _utf8(text: bytes | str, limit: int) -> tuple[bytes, str]:
    if len(text) <= limit and isinstance(text, str):
        text = text.encode(errors="surrogatepass")
    if isinstance(text, str) or len(text) > limit:
        raise UnreadableValue(f"Cannot read the JSON: {TOO_LARGE}. {SHRINK}")
    data = text.removeprefix(BOM_UTF8)
    try:
        return data, data.decode()
    except UnicodeDecodeError as error:
        before = data[: error.start].decode()
        raise _error(before, len(before), "it is not valid UTF-8", "Send it as UTF-8.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise _Refused
    return members


def _constant(_: str) -> NoReturn:
    raise _Refused


def _fraction(text: str) -> float | Decimal:
    number = float(text)
    if abs(number) >= 2**53:  # Read as an int, a float this large gains digits nobody sent.
        return Decimal(text, _STRICT)
    if (shortest := repr(number)) == text:
        return number
    exact = Decimal(text, _STRICT)
    return number if Decimal(shortest) == exact else exact


def _integer(text: str) -> int | Decimal:
    """Making an int takes quadratic time, so one of thousands of digits stays a Decimal."""
    try:
        return int(text) if len(text) <= _MAX_INT_LENGTH else Decimal(text)
    except ValueError:  # This interpreter's limit on digits is lower than the usual one.
        return Decimal(text)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=_constant, parse_float=_fraction, parse_int=_integer
)


def _explain(source: str) -> UnreadableValue:
    """The first breach of the rules that are ours and not JSON's."""
    scopes: list[set[str]] = []
    for token in _TOKEN.finditer(source):
        match token.lastgroup:
            case "open":
                scopes.append(set())
                if len(scopes) > MAX_DEPTH:
                    return _error(source, token.start(), TOO_DEEP, FLATTEN)
            case "close":
                del scopes[-1:]
            case "key" if scopes:
                if (key := _key(token["string"])) in scopes[-1]:
                    cause = f"the key {describe(key, limit=60)} is a duplicate"
                    return _error(source, token.start(), cause, "Give each key once.")
                scopes[-1].add(key)
            case "constant":
                cause = f"{token[0]} is not a JSON number"
                return _error(source, token.start(), cause, "Send null or text instead.")
            case "extreme" if Decimal(token[0], Context(traps=[])).is_nan():
                cause = "the number's exponent is out of range"
                return _error(source, token.start(), cause, "Send it as text.")
    return _error(source, 0, "it is malformed or nests too deeply", "Fix the syntax.")


def _key(literal: str) -> str:
    try:
        return str(json.loads(literal)) if "\\" in literal else literal[1:-1]
    except ValueError:
        return literal


def _error(source: str, position: int, cause: str, fix: str) -> UnreadableValue:
    line = source.count("\n", 0, position) + 1
    column = position - source.rfind("\n", 0, position)
    return UnreadableValue(f"Cannot read the JSON at line {line}, column {column}: {cause}. {fix}")
