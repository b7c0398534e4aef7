"""Pairs a statement's rows with calls by their reference, and says how each pair stands."""

import hashlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import Literal, get_args
from uuid import UUID

from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.statements import calls, cells, rows, summaries, tables
from ledger.statements.calls import Call
from ledger.statements.choices import Choices
from ledger.statements.rows import Row

Kind = Literal["matched", f.DifferenceKind]
KINDS: tuple[Kind, ...] = get_args(Kind)
Money = tuple[Decimal | None, str | None]
"""An amount and its currency."""

MARGIN = timedelta(days=5)
"""A row that no call of the period accounts for may be that of a call this far outside it.

That covers a long weekend. If the other period's statement has that call too, it is reported.
"""
_NEAR = timedelta(days=1)
_MOST_CANDIDATES = 3
_EXACT = Context(prec=MAX_PREC)


@dataclass(slots=True)
class Line:
    """All that the two sides have under one reference."""

    reference: str
    rows: list[Row] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    kind: Kind = "matched"
    why: f.Discrepancy | None = None
    at: datetime | None = None


@dataclass
class Comparison:
    file: str
    """The statement's SHA-256."""
    lines: dict[Kind, list[Line]]
    rows: int
    left_out: int
    """The rows that were filtered out, or are dated outside the period and have no call in it."""

    @property
    def differences(self) -> list[Line]:
        return [line for kind in KINDS[1:] for line in self.lines[kind]]

    @property
    def counts(self) -> dict[Kind, int]:
        return {kind: len(lines) for kind, lines in self.lines.items()}


def compare(actor: Actor, content: bytes, choices: Choices) -> Comparison:
    choices.check()
    table = tables.open_table(content, choices.columns(), choices.sheet)
    for column in choices.columns():
        table.index(column)
    calls.require_tool(actor, choices.tool)
    start, end = choices.period()
    sent = sorted(calls.sent_between(actor, choices, start, end), key=lambda call: call.sent_at)
    unnamed = {str(call.id): call for call in sent if call.reference is None}
    read, left_out = rows.read(table, choices, unnamed)
    del table
    lines = _pair(read, sent)
    file, factor = hashlib.sha256(content).hexdigest(), choices.factor()
    # Each of two periods reaches a margin towards the other.
    elsewhere = summaries.agreed_nearby(choices.tool, file, start, end, 2 * MARGIN)
    _add_calls_outside(actor, choices, lines, elsewhere)
    days = cells.DayColumn([row.date for row in read if row.date], start, end)
    shown = {call.id for line in lines if line.rows for call in line.calls}
    doubts = [c for c in unnamed.values() if c.standing == "in_doubt" and c.id not in shown]
    found: dict[Kind, list[Line]] = {kind: [] for kind in KINDS}
    for line in lines:
        if not line.rows:
            line.calls = [call for call in line.calls if call.standing == "done"]
            if not line.calls:
                continue
            line.kind, line.why = "only_in_ledger", _why_missing(line.calls[-1], end)
        elif line.calls:
            _judge(line, factor)
            if line.kind == "matched" and any(_is_counted(call, elsewhere) for call in line.calls):
                # A file may reach back into the other period. Only its dates can show that.
                is_outside = not any(_is_within(call.sent_at, start, end) for call in line.calls)
                if is_outside and choices.date and not _is_in_period(line, days, start, end):
                    left_out += len(line.rows)
                    continue
                line.kind, line.why = "duplicated", "shown_elsewhere"
        elif choices.date and not _is_in_period(line, days, start, end):
            left_out += len(line.rows)
            continue
        else:
            amounts = {_scaled(row, factor) for row in line.rows}
            line.calls = [call for call in doubts if _size(call) in amounts][:_MOST_CANDIDATES]
            line.kind, line.why = "only_in_statement", "like_a_doubt" if line.calls else "no_call"
        found[line.kind].append(line)
    compared = sum(len(line.rows) for kind in KINDS for line in found[kind])
    return Comparison(file, found, compared, left_out)


def _is_counted(call: Call, elsewhere: Container[UUID]) -> bool:
    return call.standing == "done" and call.id in elsewhere


def _is_within(at: datetime, start: datetime | None, end: datetime | None) -> bool:
    return (start is None or at >= start) and (end is None or at < end)


def _pair(read: list[Row], sent: list[Call]) -> list[Line]:
    """A row or a call that has no reference is a line by itself, unless a key joins the two."""
    lines: dict[object, Line] = {}
    by_key: dict[str, Line] = {}
    for row in read:
        line = lines.setdefault(row.reference or row.key or row.number, Line(row.reference))
        line.rows.append(row)
        if row.key:
            by_key.setdefault(row.key, line)
    for call in sent:
        if call.reference is None and str(call.id) in by_key:
            by_key[str(call.id)].calls.append(call)
        else:
            name = call.reference or call.id
            lines.setdefault(name, Line(call.reference or "")).calls.append(call)
    return list(lines.values())


def _add_calls_outside(
    actor: Actor, choices: Choices, lines: list[Line], elsewhere: Container[UUID]
) -> None:
    """A provider may book a call a day after it was sent, or keep another time zone.

    The nearest call is taken first, but one that agreed `elsewhere` only if there is no other.
    """

    def lacks_a_call(line: Line) -> bool:
        return len(line.rows) > sum(call.standing != "not_done" for call in line.calls)

    short = {line.reference: line for line in lines if line.reference and lacks_a_call(line)}
    start, end = choices.period()
    sides = [(start - MARGIN, start, start)] if start else []
    sides += [(end, end + MARGIN, end)] if end else []
    near = [
        (abs(call.sent_at - edge), call)
        for since, until, edge in (sides if short else [])
        for call in calls.sent_between(actor, choices, since, until, short)
        if call.standing != "not_done"
    ]
    for _, call in sorted(near, key=lambda pair: (pair[1].id in elsewhere, pair[0])):
        if lacks_a_call(line := short[call.reference or ""]):
            line.calls.append(call)


def _why_missing(call: Call, end: datetime | None) -> f.Discrepancy:
    if call.reference is None:
        return "erased" if call.is_erased else "no_reference"
    return "near_the_end" if end and call.sent_at >= end - _NEAR else "no_row"


def _judge(line: Line, factor: Decimal) -> None:
    """Decide about a reference that both sides have."""
    left = list(line.rows)
    done = [call for call in line.calls if call.standing == "done"]
    others = [call for call in line.calls if call.standing != "done"]
    for call in [call for call in others if call.standing == "reversed"]:
        # A payment and its return cancel out.
        own = [row for row in left if _scaled(row, factor) == _size(call)]
        if back := next((row for row in own[1:] if row.amount == -own[0].amount), None):
            left = [row for row in left if row is not back and row is not own[0]]
            others.remove(call)
    stated = [(row.amount, row.currency) for row in left]
    if are_equal(stated, [(call.amount, call.currency) for call in done], factor):
        return
    standings = {call.standing for call in others}
    line.kind = "differing"
    if len(done) < len(left) <= len(done) + len(others) and standings != {"not_done"}:
        line.why = "in_doubt" if "in_doubt" in standings else "reversed"
    elif len(left) > 1 or len(done) > 1:
        line.kind, line.why = "duplicated", "count"
    elif not done:
        line.why = "not_done"
    elif done[0].is_erased:
        line.why = "erased"
    elif not left:
        line.why = "no_row"
    else:
        line.why = "currency" if _scaled(left[0], factor) == _size(done[0]) else "amount"


def are_equal(stated: Iterable[Money], sent: Iterable[Money], factor: Decimal) -> bool:
    """Whether both sides have exactly the same amounts, in any order and whatever their signs."""

    def counted(amounts: Iterable[Money], scale: Decimal) -> Counter[Money]:
        return Counter((n and _EXACT.multiply(n.copy_abs(), scale), code) for n, code in amounts)

    return counted(stated, factor) == counted(sent, Decimal(1))


def _is_in_period(
    line: Line, days: cells.DayColumn, start: datetime | None, end: datetime | None
) -> bool:
    """Whether any of its rows is dated in the period. If so, the line takes that date."""
    for row in line.rows:
        moments = [datetime.combine(d, time(), UTC) for d in days.readings(row.date, row.number)]
        inside = [
            max(at, start or at)
            for at in moments
            if (start is None or at > start - _NEAR) and (end is None or at < end)
        ]
        if 0 < len(inside) < len(moments):
            raise tables.unreadable(
                f"Row {row.number} has the date {row.date}, and nothing in the column shows "
                "whether the day or the month comes first. Write dates as 2026-03-31."
            )
        if inside:
            line.at = min(inside)
            return True
    return False


def _scaled(row: Row, factor: Decimal) -> Decimal:
    return _EXACT.multiply(row.amount.copy_abs(), factor)


def _size(call: Call) -> Decimal | None:
    return None if call.amount is None else call.amount.copy_abs()


def calls_of(lines: Iterable[Line]) -> Iterator[Call]:
    return (call for line in lines for call in line.calls)
