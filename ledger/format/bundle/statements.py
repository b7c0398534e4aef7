"""The report's rows about matches of a provider's statement, as they stood at the period's end.

Every cell is plain text, which the report escapes.
"""

from collections.abc import Iterator, Mapping
from typing import get_args

from ledger.format import facts as f
from ledger.format.bundle import sheet, values
from ledger.format.bundle.chains import Chain
from ledger.format.facts.statements import DISCREPANCY_WORDS
from ledger.format.plurals import counted
from ledger.format.state import DifferenceState

MATCH_COLUMNS = ["Matched", "Match", "By", "Statement", "Calls", "References"]
DIFFERENCE_COLUMNS = ["Match", "Difference", "In the statement", "Calls", "Explanation"]
_MOST_LISTED = 20


def match(chain: Chain, names: Mapping[str, str]) -> list[str]:
    assert chain.statement and chain.state
    header, facts = chain.statement.header, chain.statement.facts
    assert isinstance(facts, f.StatementMatched)
    given, omitted = values.read(chain, chain.state.task.input)
    name = given.get("name") if isinstance(given, dict) else f"({omitted})"
    start = sheet.stamp(facts.start) if facts.start else "the beginning"
    kinds = ("matched", *get_args(f.DifferenceKind))
    return [
        sheet.stamp(header.at),
        str(chain.id)[:8],
        names.get(header.actor, header.actor),
        f"{name or 'A file'}, with {counted(facts.rows, 'row')} and SHA-256 {facts.file}",
        f"{facts.tool}, from {start} until {sheet.stamp(facts.end or header.at)}",
        ", ".join(f"{getattr(facts, kind):,} {kind.replace('_', ' ')}" for kind in kinds),
    ]


def differences(chain: Chain, names: Mapping[str, str]) -> Iterator[list[str]]:
    assert chain.state
    for difference in chain.state.differences.values():
        kind = difference.kind.replace("_", " ").capitalize()
        yield [
            str(chain.id)[:8],
            f"{kind}, {str(difference.id)[:8]}. {DISCREPANCY_WORDS[difference.why]}",
            _stated(chain, difference),
            _listed([str(call) for call in difference.calls]) or "No call",
            _explanation(chain, difference, names),
        ]


def _stated(chain: Chain, difference: DifferenceState) -> str:
    if difference.entry is None:
        return "No row"
    match values.read(chain, difference.entry):
        case {"reference": reference, "statement": [*rows]}, _:
            amounts = [_amount(row) for row in rows]
            return f"{reference or 'No reference'}: {_listed(amounts)}"
    return values.quote(chain, difference.entry)


def _amount(row: object) -> str:
    match row:
        case {"row": number, "amount": amount, "currency": currency}:
            return f"{amount}{f' {currency}' if currency else ''} in row {number}"
    return str(row)


def _explanation(chain: Chain, difference: DifferenceState, names: Mapping[str, str]) -> str:
    if difference.repeats:
        return f"See difference {str(difference.repeats)[:8]}, which an earlier match found."
    by, at, end = difference.explained_by, difference.explained_at, chain.manifest.scope.end
    if not (by and at) or (end and at >= end):
        return "Unexplained"
    return f"{names.get(by, by)}, {sheet.stamp(at)}: {values.words(chain, difference.explanation)}"


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f", and {more:,} more" if more > 0 else "")
