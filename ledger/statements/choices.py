"""What a person chooses for a match: the tool, the columns and the period."""

import contextlib
import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from ledger.errors import Invalid
from ledger.exports.requests import period

_SCALE = re.compile(r"10{0,18}|0\.0{0,17}1")


def simplified(name: str) -> str:
    """A column's name without letter case, spaces or punctuation: "Source ID" is source_id."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())) or name


class Pair(NamedTuple):
    """A column of the statement, and the field of a call that it answers to."""

    column: str
    field: str


class RowFilter(NamedTuple):
    column: str
    value: str
    keeps: bool


@dataclass(frozen=True)
class Choices:
    """Each is text as it was given, which is how a match stores them. The methods parse it."""

    tool: str
    reference: str
    amount: str
    since: str = ""
    until: str = ""
    scale: str = "1"
    currency: str = ""
    where: tuple[str, ...] = ()
    date: str = ""
    decimal_mark: str = ""
    sheet: str = ""

    def check(self) -> None:
        """Raise `Invalid` for any that cannot be parsed, before a large file is read."""
        self.pairs(), self.filters(), self.factor(), self.period()
        if self.decimal_mark not in ("", ".", ","):
            raise Invalid("invalid_field", "The decimal mark is a point or a comma.")

    def pairs(self) -> list[Pair]:
        """The reference, the amount, and the currency if one is compared."""
        pairs = [
            _pair(self.reference, "reference", "source_id=result.id"),
            _pair(self.amount, "amount", "gross=amount"),
        ]
        if self.currency:
            pairs.append(_pair(self.currency, "currency", "currency=currency"))
        return pairs

    def filters(self) -> list[RowFilter]:
        filters = []
        for given in self.where:
            column, equals, value = given.partition("=")
            if not (equals and column.rstrip("!").strip()):
                message = f"Write the filter {given[:60]!r} as COLUMN=VALUE or COLUMN!=VALUE."
                raise Invalid("invalid_field", message)
            keeps = not column.endswith("!")
            filters.append(RowFilter(column.removesuffix("!").strip(), value.strip(), keeps))
        return filters

    def columns(self) -> list[str]:
        named = [pair.column for pair in self.pairs()] + [each.column for each in self.filters()]
        return [*named, self.date] if self.date else named

    def factor(self) -> Decimal:
        """What an amount of the statement is multiplied by, to give the ledger's."""
        with contextlib.suppress(ArithmeticError):
            if _SCALE.fullmatch(scale := self.scale.strip() or "1"):
                return Decimal(scale)
        raise Invalid(
            "invalid_field",
            f"The scale cannot be {self.scale[:30]!r}. Give a power of ten: 100 if the tool counts "
            "in cents and the statement does not, or 0.01 if it is the other way round.",
        )

    def period(self) -> tuple[datetime | None, datetime | None]:
        return period(self.since, self.until)


def _pair(given: str, noun: str, example: str) -> Pair:
    column, _, field = (part.strip() for part in given.rpartition("="))
    if not (column and field):
        message = f"Give the {noun} as a column and a field of the call, as in {example}."
        raise Invalid("invalid_field", message)
    return Pair(column, field)
