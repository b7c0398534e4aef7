"""Offers the likely choices for a statement: those made before, or those that its values fit."""

import contextlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice

from ledger.access.actors import Actor, May, agent_filter
from ledger.errors import Invalid
from ledger.models import Intent
from ledger.statements import AGENT, calls, cells, matches, tables
from ledger.statements.calls import Fields
from ledger.statements.choices import Choices, simplified
from ledger.statements.tables import Cells
from ledger.store import sent_calls

_CALLS_SAMPLED = 2000
_ROWS_SAMPLED = 50
_MATCHES_RECALLED = 50
_SCALES = ("1", "100", "0.01")
_AMOUNT_NAMES = ("gross", "amount", "total")


@dataclass(frozen=True)
class Suggestion:
    choices: Choices
    columns: list[str]
    fields: list[str]
    is_remembered: bool


def keep(actor: Actor, content: bytes, choices: Choices) -> Suggestion:
    """What else there is to choose from, beside these choices."""
    actor.require(May.MATCH, AGENT)
    table = tables.open_table(content, sheet=choices.sheet)
    fields = _names(
        _sample(actor, choices.tool, _ROWS_SAMPLED) if choices.tool.isprintable() else []
    )
    return Suggestion(choices, [name for name in table.header if name], fields, False)


def suggest(actor: Actor, content: bytes, tool: str = "", sheet: str = "") -> Suggestion:
    """Without `tool`, that is suggested too."""
    actor.require(May.MATCH, AGENT)
    table = tables.open_table(content, sheet=sheet)
    columns = [name for name in table.header if name]
    if tool:
        calls.require_tool(actor, tool)
    for earlier in matches.of(actor, list(matches.visible(actor)[:_MATCHES_RECALLED])):
        if (made := earlier.choices) and tool in ("", made.tool) and table.has(made.columns()):
            fields = _names(_sample(actor, made.tool, _ROWS_SAMPLED))
            return Suggestion(replace(made, since="", until=""), columns, fields, True)
    tools = [tool] if tool else calls.tools(actor)
    each = max(_CALLS_SAMPLED // max(len(tools), 1), _ROWS_SAMPLED)
    samples = {name: _sample(actor, name, each) for name in tools}
    choices = _by_values(table, samples) or Choices(tool, "", "")
    return Suggestion(choices, columns, _names(samples.get(choices.tool, [])), False)


def _sample(actor: Actor, tool: str, count: int) -> list[Fields]:
    rows = Intent.objects.filter(agent_filter(actor.agents(May.READ)), tool=tool)
    sent = sent_calls.by_id(list(rows.order_by("-status_at").values_list("task", "id")[:count]))
    readable = (call for call in sent if actor.may(May.READ, call.agent))
    return [fields for _, fields, _ in calls.with_fields(readable)]


def _names(sample: list[Fields]) -> list[str]:
    names = dict.fromkeys(name for fields in sample for name in fields)
    return [calls.short_name(name) for name in islice(names, 200)]


def _by_values(table: tables.Table, samples: dict[str, list[Fields]]) -> Choices | None:
    """The reference is the column and the field that share the most values."""
    places: dict[str, dict[tuple[str, str], Fields]] = defaultdict(dict)
    for tool, sample in samples.items():
        for fields in sample:
            for name, value in fields.items():
                places[cells.reference(value)][tool, name] = fields
    places.pop("", None)
    shared: dict[tuple[int, str, str], dict[str, tuple[Cells, Fields]]] = defaultdict(dict)
    for _, row in table.rows:
        for index, text in enumerate(map(tables.text_of, row[: len(table.header)])):
            for (tool, name), fields in places.get(text, {}).items():
                shared[index, tool, name][text] = row, fields

    def merit(candidate: tuple[int, str, str]) -> tuple[bool, bool, int, bool]:
        """An amount is no reference. The provider's own id is best, as every row has one."""
        index, _, name = candidate
        is_id = not any(word in simplified(table.header[index] + name) for word in _AMOUNT_NAMES)
        most = max(map(len, shared.values()))
        count = len(shared[candidate])
        return is_id, name.startswith("result") and count > most / 2, count, name == calls.KEY

    if not shared:
        return None
    index, tool, name = best = max(shared, key=merit)
    reference = f"{table.header[index]}={calls.short_name(name)}"
    amount, scale = _amount(table, list(shared[best].values()), index)
    return Choices(tool, reference, amount, scale=scale)


def _amount(
    table: tables.Table, pairs: list[tuple[Cells, Fields]], reference: int
) -> tuple[str, str]:
    """The column, field and scale under which the most of these rows equal their calls."""
    votes: Counter[tuple[str, str]] = Counter()
    column = cells.AmountColumn(())
    for row, fields in pairs[:_ROWS_SAMPLED]:
        amounts = {name: abs(n) for name, value in fields.items() if (n := calls.amount_of(value))}
        for index, (heading, cell) in enumerate(zip(table.header, row, strict=False)):
            with contextlib.suppress(Invalid):
                stated = abs(column.read(cell, 0))
                for name, amount in amounts.items() if index != reference else ():
                    is_named = any(word in simplified(heading + name) for word in _AMOUNT_NAMES)
                    for scale in (s for s in _SCALES if stated * Decimal(s) == amount):
                        votes[f"{heading}={calls.short_name(name)}", scale] += 3 if is_named else 1
    return votes.most_common(1)[0][0] if votes else ("", "1")
