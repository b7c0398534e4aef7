"""The one reader of JSON that people and API clients send. It neither guesses nor rounds."""

import json
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import Counter
from decimal import Context, Decimal, InvalidOperation
from typing import Any, NoReturn

from counterfoil._errors import UnreadableValue
from counterfoil.codec import limits
from counterfoil.codec.description import describe
from counterfoil.codec.escapes import shorten

_STRICT = Context(traps=[InvalidOperation])
_MAX_INT_LENGTH = 4300
_MAX_SEARCHED = 1 << 18  # Finding where JSON gets too deep counts this many bytes 18 times.


def parse_json(text: bytes | str, limit: int = limits.MAX_BYTES) -> Any:
    """Parse RFC 8259 JSON. A number that a float would change becomes a Decimal."""
    data, source = _utf8(text, limit)
    if limits.has_too_many_items(data):
        raise _error(limits.TOO_MANY, limits.SHRINK)
    if limits.is_too_deep(data):
        raise _error(limits.TOO_DEEP, limits.FLATTEN, _before_too_deep(data[:_MAX_SEARCHED]))
    try:
        return _DECODER.decode(source)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise _error(cause[0].lower() + cause[1:], "Fix the syntax.", source[: error.pos]) from None
    except RecursionError:  # The caller's stack was deep already.
        raise _error("it nests too deeply", limits.FLATTEN) from None


def _utf8(text: bytes | str, limit: int) -> tuple[bytes, str]:
    if len(text) <= limit and isinstance(text, str):
        text = text.encode(errors="surrogatepass")
    if isinstance(text, str) or len(text) > limit:
        raise _error(limits.TOO_LARGE, limits.SHRINK)
    data = text.removeprefix(BOM_UTF8)
    try:
        return data, data.decode()
    except UnicodeDecodeError as error:
        before = data[: error.start].decode()
        raise _error("it is not valid UTF-8", "Send it as UTF-8.", before) from None


def _before_too_deep(data: bytes) -> str | None:
    """Return the text before the first bracket that passes the depth limit, if there is one."""
    at = bisect_left(range(len(data)), True, key=lambda n: limits.is_too_deep(data[: n + 1]))
    return data[:at].decode() if at < len(data) else None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _error(f"the key {describe(key, limit=60)} is a duplicate", "Give each key once.")
    return members


def _constant(name: str) -> NoReturn:
    raise _error(f"{name} is not a JSON number", "Send null or text instead.")


def _fraction(text: str) -> float | Decimal:
    number = float(text)
    is_small = abs(number) < 2**53  # Read as an int, a larger float gains digits nobody sent.
    if is_small and repr(number) == text:
        return number
    try:
        exact = Decimal(text, _STRICT)
    except InvalidOperation:
        cause = f"the exponent of {shorten(text, 60)} is out of range"
        raise _error(cause, "Send it as text.") from None
    return number if is_small and Decimal(repr(number)) == exact else exact


def _integer(text: str) -> int | Decimal:
    """Read an integer. One of thousands of digits is a Decimal, as an int takes quadratic time."""
    try:
        return int(text) if len(text) <= _MAX_INT_LENGTH else Decimal(text)
    except ValueError:  # This interpreter's limit on digits is lower than the usual one.
        return Decimal(text)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=_constant, parse_float=_fraction, parse_int=_integer
)


def _error(cause: str, fix: str, before: str | None = None) -> UnreadableValue:
    """`before` is the text up to the fault. The parser does not give that to its hooks."""
    place = ""
    if before is not None:
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        place = f" at line {line}, column {column}"
    return UnreadableValue(f"Cannot read the JSON{place}: {cause}. {fix}")
