"""Turns a table into the rows that are compared. Of each, only the chosen columns are kept."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ledger.statements import cells
from ledger.statements.choices import Choices
from ledger.statements.tables import Cells, Table, text_of, unreadable

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totaal|totale)\b", re.IGNORECASE)


@dataclass(slots=True)
class Row:
    """`number` is the one that a spreadsheet shows. `date` is the cell, not yet parsed."""

    number: int
    reference: str
    amount: Decimal
    currency: str
    date: Any
    key: str | None
    """The idempotency key of a call with no reference, if any cell of the row has one."""


def read(table: Table, choices: Choices, keys: Container[str]) -> tuple[list[Row], int]:
    """The rows to compare, and how many the filters left out. `keys` are looked for in each."""
    reference, amount, *currency = (table.index(pair.column) for pair in choices.pairs())
    date = table.index(choices.date) if choices.date else None
    is_wanted, width = _filter(table, choices), len(table.header)
    rows: list[Row] = []
    amounts: list[object] = []
    last: Cells = ()
    left_out = notes = 0
    for number, given in table.rows:
        if any(map(text_of, given[width:])):
            raise unreadable(
                f"Row {number} has more cells than the header. A value with a comma in it may "
                "need quotation marks."
            )
        line = [*given, *[""] * (width - len(given))]
        text, sum_text = cells.reference(line[reference]), text_of(line[amount])
        if (text, sum_text) == (table.header[reference], table.header[amount]):
            continue  # The header is repeated on each page.
        if not is_wanted(line):
            left_out += 1
            continue
        if not (text or sum_text):
            continue
        cells.require_not_rounded(text, number)
        key = next((word for word in map(text_of, line) if word in keys), None) if keys else None
        code = sys.intern(text_of(line[currency[0]]).upper()) if currency else ""
        rows.append(Row(number, text, Decimal(), code, None if date is None else line[date], key))
        amounts.append(line[amount])
        if " " in text and sum(1 for cell in line if text_of(cell)) == 1:
            notes += 1
        else:
            notes, last = 0, line
    if notes:  # Sentences below the table, such as "End of statement".
        del rows[-notes:], amounts[-notes:]
    if left_out and not rows:
        raise unreadable("The filters leave out every row. Check their values.")
    column = cells.AmountColumn(amounts, choices.decimal_mark)
    for row, cell in zip(rows, amounts, strict=True):
        row.amount = column.read(cell, row.number)
    is_labelled_total = any(_TOTAL.match(text_of(cell)) for cell in last)
    if is_labelled_total and len(rows) > 1 and rows[-1].amount == sum(r.amount for r in rows[:-1]):
        rows.pop()
    return rows, left_out


def _filter(table: Table, choices: Choices) -> Callable[[Cells], bool]:
    """A row must have one of the wanted values in each column, and none of the unwanted ones."""
    values: dict[tuple[int, bool], set[str]] = defaultdict(set)
    for column, value, keeps in choices.filters():
        values[table.index(column), keeps].add(_keyword(value))
    return lambda line: all(
        (_keyword(text_of(line[index])) in among) == keeps
        for (index, keeps), among in values.items()
    )


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
