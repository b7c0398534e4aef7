"""Finds the amounts in a call's arguments, and the currency of each.

No tool declares which of its numbers may be added up, so their names and types decide.
docs/auditing.md states the rule. An amount that cannot be read exactly is never guessed.
"""

import decimal
import functools
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from counterfoil.codec import WITHHELD, reveal

EXACT = decimal.Context(prec=200, traps=[decimal.Inexact])
"""Arithmetic that never rounds a sum of numbers that passed `number`."""

_MOST_DIGITS = 40
_MOST_AMOUNTS = 20
_LONGEST_CURRENCY = 40
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_MONEY = {"amount", "amounts", "total", "subtotal", "sum", "price", "cost", "fee", "cents", "gross"}
_CODES = {"usd", "eur", "gbp"}
_MONEY |= {"net", "tax", "credits", "pence", "dollars", "euros", *_CODES}
_COUNTS = {"quantity", "qty", "units"}
_NOT_ADDED = {"id", "rate", "percent", "ratio", "per", "unit", "min", "max", "limit", "code"}
_NOT_ADDED |= {"type", "name", "number", "center", "centre"}
_NOT_ADDED |= {"ids", "rates", "limits"}
_CURRENCY = {"currency", "ccy", "asset", "denomination"}
_TELLING = _MONEY | _COUNTS | _NOT_ADDED | _CURRENCY | {"value"}

Gap = Literal["erased", "secret", "unreadable"]
"""Why an amount is left out of a sum."""


class Amount(NamedTuple):
    field: str
    """The argument's dotted path. The items of a list share one path, and are added up."""
    currency: str
    """In capitals, or empty if the call names none."""
    value: Decimal


class _Field(NamedTuple):
    path: tuple[str, ...]
    names: tuple[str, ...]
    """The path without the keys that are data, such as the 7 in `amounts={7: 250}`."""
    value: Any
    within: tuple[dict[str, Any], ...]
    """The objects around it, innermost first."""


def number(value: object) -> Decimal | None:
    """The value as an exact number, unless it is no number or one of absurd size."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    exact = Decimal(repr(value) if isinstance(value, float) else value)
    if not exact.is_finite() or exact.adjusted() >= _MOST_DIGITS:
        return None
    return exact if int(exact.as_tuple().exponent) >= -_MOST_DIGITS else None


def of_call(arguments: Any, result: Any, no_result: Gap | None) -> tuple[list[Amount], Gap | None]:
    """The call's amounts, and why any other is left out.

    The result matters only if no currency is named beside an amount, as in a refund of a charge.
    `no_result` says why it could not be read.
    """
    if arguments == WITHHELD:
        return [], "secret"
    fields = list(_fields(arguments, (), (), ()))
    elsewhere = {_label(field.value) for field in fields if _words(field.path[-1]) & _CURRENCY}
    in_result = _named_in(result).values() if isinstance(result, dict) else ()
    # One that is named elsewhere may be another amount's, so the result's counts as well.
    fallback = sorted({*elsewhere, *in_result} - {""}) or None
    gap: Gap | None = None
    totals: dict[tuple[str, str], Decimal] = {}
    for field in filter(_is_amount, fields):
        named = [] if _words(field.names[-1]) & _COUNTS else _currencies(field) or fallback
        currency = "/".join(named or ())
        value = number(Decimal(field.value) if _is_numeral(field.value) else field.value)
        if field.value == WITHHELD or WITHHELD.upper() in currency:
            gap = "secret"
        elif value is None or len(currency) > _LONGEST_CURRENCY:
            gap = "unreadable"
        elif named is None and no_result:
            gap = no_result
        else:
            key = reveal(".".join(field.path)), currency
            totals[key] = EXACT.add(totals.get(key, Decimal(0)), value)
    if len(totals) > _MOST_AMOUNTS:
        return [], "unreadable"
    return [Amount(*key, value) for key, value in totals.items()], gap


def _fields(
    value: Any, path: tuple[str, ...], names: tuple[str, ...], within: tuple[dict[str, Any], ...]
) -> Iterator[_Field]:
    if isinstance(value, dict):
        has_only_numbers = all(map(_is_number_or_hidden, value.values()))
        for key, inner in value.items():
            # Such a key stays in the path, since it may be a currency, and those never share a sum.
            is_data = path and (has_only_numbers or not key.isidentifier())
            own = () if is_data and not _words(key) & _TELLING else (key,)
            yield from _fields(inner, (*path, key), (*names, *own), (value, *within))
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, path, names, within)
    elif path and value is not None and not isinstance(value, bool):
        yield _Field(path, names, value, within)


def _is_numeral(value: object) -> bool:
    return isinstance(value, str) and _NUMERAL.fullmatch(value) is not None


def _is_number_or_hidden(value: object) -> bool:
    return (
        isinstance(value, int | float | Decimal | None) or value == WITHHELD or _is_numeral(value)
    )


@functools.lru_cache(maxsize=1024)
def _split(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(name))


def _words(name: str) -> frozenset[str]:
    """The words of a name such as `amount_cents` or `totalAmount`. A very long key is no name."""
    return _split(name) if len(name) <= 100 else frozenset()


def _is_amount(field: _Field) -> bool:
    words = _words(field.names[-1])
    if words & _NOT_ADDED or words & _CURRENCY:
        return False
    if words & _MONEY or words & _COUNTS:
        return True
    if words == {"value"} and _named_in(field.within[0]):  # As in {"value": 5, "currency": "EUR"}.
        return True
    return isinstance(field.value, Decimal) and len(field.names) == 1


def _currencies(field: _Field) -> list[str]:
    """The currency that is named nearest to the amount, in the objects around it.

    If several could be meant, all are given, so that only calls which agree on all are added up.
    """
    words = _words(field.names[-1])
    if codes := words & _CODES:  # As in `amount_usd`.
        return sorted(code.upper() for code in codes)
    for around in field.within:
        if named := _named_in(around):
            # `fee` goes with `fee_currency`, or else with `currency`.
            # Likewise `source_fee` goes with `source_fee_currency`, or else with `source_currency`.
            paired = _paired(named, words) or _paired(named, words - _MONEY)
            return list(dict.fromkeys(paired or named.values()))
    return []


def _paired(named: dict[str, str], words: frozenset[str]) -> list[str]:
    return [text for name, text in named.items() if _words(name) - _CURRENCY == words]


def _named_in(fields: dict[str, Any]) -> dict[str, str]:
    names = sorted(name for name in fields if _words(name) & _CURRENCY)
    return {name: _label(fields[name]) for name in names if fields[name] not in (None, "")}


def _label(currency: Any) -> str:
    if isinstance(currency, dict):
        currency = currency.get("code", currency)
    return reveal(str(currency).strip().upper())  # A lone surrogate could not be stored as JSON.
