from typing import Any

from django import forms

from console.http.pages.forms import (
    VERBATIM,
    IdField,
    NumberField,
    PageForm,
    QueryForm,
    SuggestingInput,
    TextField,
    choice,
    reason_field,
    select,
)
from ledger.statements.choices import Choices, simplified
from ledger.statements.comparing import KINDS
from ledger.statements.suggesting import Suggestion

_PAIRS = ("reference", "amount", "currency")
_PLAIN = ("tool", "since", "until", "scale", "date", "decimal_mark", "sheet")
_SCALES = [
    ("1", "Both sides use the same unit"),
    ("100", "The tool counts in cents (100)"),
    ("1000", "The tool counts in thousandths (1000)"),
    ("0.01", "The statement counts in cents (0.01)"),
    ("0.001", "The statement counts in thousandths (0.001)"),
]


def _field(label: str) -> TextField:
    return TextField(label, widget=SuggestingInput, strip=True, **VERBATIM)


class MatchForm(PageForm):
    tool = select("Tool", "Choose a tool")
    reference_column = select("Reference in the statement", "Choose a column")
    reference_field = _field("Reference in the call")
    amount_column = select("Amount in the statement", "Choose a column")
    amount_field = _field("Amount in the call")
    since = TextField("First day", "in UTC", widget=forms.DateInput({"type": "date"}))
    until = TextField("Last day", "in UTC", widget=forms.DateInput({"type": "date"}))
    scale = select("Unit")
    where = TextField("Only these rows", "one on each line, as type=refund or type!=fee", rows=2)
    currency_column = select("Currency in the statement", "Not compared")
    currency_field = _field("Currency in the call")
    date = select("Date in the statement", "Not used")
    decimal_mark = select("Decimal mark", "As the column shows")
    sheet = TextField("Sheet", "if the workbook has several", strip=True)

    @classmethod
    def offering(cls, tools: list[str], offer: Suggestion) -> "MatchForm":
        made = offer.choices
        initial: dict[str, Any] = {name: getattr(made, name) for name in _PLAIN}
        initial["where"] = "\n".join(made.where)
        spelt = {simplified(column): column for column in offer.columns}
        initial["date"] = spelt.get(simplified(made.date), "")
        scales = _SCALES if made.scale in dict(_SCALES) else [*_SCALES, (made.scale, made.scale)]
        choices: dict[str, Any] = {"tool": tools, "date": offer.columns, "scale": scales}
        choices["decimal_mark"] = [(".", "A point, as in 1,234.50"), (",", "A comma: 1.234,50")]
        for name in _PAIRS:
            column, _, initial[f"{name}_field"] = getattr(made, name).rpartition("=")
            initial[f"{name}_column"] = spelt.get(simplified(column), "")
            choices |= {f"{name}_column": offer.columns, f"{name}_field": offer.fields}
        return cls(initial=initial, choices=choices)

    def chosen(self) -> Choices:
        sent = self.read()
        pairs = {name: f"{sent[f'{name}_column']}={sent[f'{name}_field']}" for name in _PAIRS}
        return Choices(
            **{name: sent[name] for name in _PLAIN},
            **{name: "" if pair == "=" else pair for name, pair in pairs.items()},
            where=tuple(line for line in sent["where"].splitlines() if line.strip()),
        )


class PageNumberQuery(QueryForm):
    after = NumberField("invalid_cursor", "That is no place in this list.", required=False)


class LinesQuery(PageNumberQuery):
    kind = choice("kind of line", KINDS)


class ExplanationForm(PageForm):
    reason = reason_field("kept in the ledger", "Why the two sides differ")


class SettlingForm(PageForm):
    intent = IdField("invalid_field", "The form names no call. Send it again from here.")
    attempt = NumberField("attempt_required", "The form names no attempt. Send it again from here.")
