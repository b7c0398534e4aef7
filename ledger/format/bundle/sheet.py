"""Writes calls as CSV, in which a spreadsheet can add up the numbers, and text stays text."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import IO, Any

import msgspec

from counterfoil.codec import reveal
from ledger.format import amounts
from ledger.format.bundle.effects import EffectRow

Row = dict[str, Any]

encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode
"""JSON in which a number keeps its exact digits."""

_JSON_FIELDS = ("arguments", "result", "requested_arguments")
_MOST_NUMBER_COLUMNS = 200
_MOST_NAMES_COUNTED = 10_000
_LONGEST_CELL = 32_000
_EXACT_DIGITS = 15
# A spreadsheet would run text that starts like a formula, and change text that reads as a number.
_FORMULA = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"
_NOT_TEXT = re.compile(rf"\s*{_FORMULA}|\s*[0-9][0-9.,]*([eE][0-9]+)?\s*$")
# Where decimals have a comma, a spreadsheet starts a cell at each semicolon, even within quotes.
_BEFORE_FORMULA = re.compile(rf';(?=[\s"]*{_FORMULA})')
_NOT_ASCII = re.compile(r"[^ -~]")


def write(file: IO[str], rows: Callable[[], Iterator[Row]]) -> None:
    """Reads the rows twice, since the first pass finds which columns of numbers are needed."""
    uses: Counter[str] = Counter()
    for row in rows():
        uses.update(n for n in _numbers(row) if n in uses or len(uses) < _MOST_NAMES_COUNTED)
    names = sorted(name for name, _ in uses.most_common(_MOST_NUMBER_COLUMNS))
    sheet = csv.writer(file)
    sheet.writerow(
        [*(re.sub("_at$", "_at_utc", c) for c in EffectRow._fields), *map(_text_cell, names)]
    )
    for row in rows():
        numbers = _numbers(row)
        sheet.writerow([*_cells(row), *(_number_cell(numbers.get(name)) for name in names)])


def as_json(value: Any) -> str:
    """JSON on one line, with an escape for each invisible character."""

    def shown(match: re.Match[str]) -> str:
        return match[0] if reveal(match[0]) == match[0] else json.dumps(match[0])[1:-1]

    return _NOT_ASCII.sub(shown, msgspec.json.format(encode(value), indent=0).decode())


def stamp(moment: datetime | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return moment.astimezone(UTC).isoformat(" ", "seconds")[:19]


def _cells(row: Row) -> Iterator[object]:
    texts = {field: _json_cell(row[field]) for field in _JSON_FIELDS}
    long = {field: "too long for a cell" for field in texts if len(texts[field]) > _LONGEST_CELL}
    omitted = [f"{field}: {why}" for field, why in (row["omitted"] | long).items()]
    for column, value in (row | {"omitted": omitted}).items():
        if isinstance(value, list) and column not in texts:
            value = "; ".join(value)
        if column in texts:  # JSON never starts like a formula, and a mark would spoil it.
            value = "null" if column in long else texts[column]
        elif isinstance(value, str):
            value = stamp(value) if column.endswith("_at") else _text_cell(value)
        yield value


def _text_cell(text: str) -> str:
    text = _BEFORE_FORMULA.sub(";'", reveal(text))[:_LONGEST_CELL]
    return f"'{text}" if _NOT_TEXT.match(text) else text


def _json_cell(value: Any) -> str:
    return _BEFORE_FORMULA.sub(r"\\u003b", as_json(value))


def _numbers(row: Row) -> dict[str, Decimal]:
    """Each number in the arguments and the result, by its dotted path."""
    found = dict(_leaves("arguments", row["arguments"])) | dict(_leaves("result", row["result"]))
    # These also cover an amount that was sent as text, and the total of a list's items.
    named, _ = amounts.of_call(row["arguments"], row["result"], None)
    currencies = Counter(amount.field for amount in named)
    return found | {f"arguments.{a.field}": a.value for a in named if currencies[a.field] == 1}


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Decimal]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(f"{path}.{name}", inner)
    elif (number := amounts.number(value)) is not None:
        yield path, number


def _number_cell(number: Decimal | None) -> str:
    if number is None:
        return ""
    # A spreadsheet would change the last digits of a long whole number, which is likely an id.
    is_long = number.adjusted() >= _EXACT_DIGITS
    return f"'{number:f}" if is_long else f"{number:f}"
