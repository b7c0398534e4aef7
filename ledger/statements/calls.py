"""Reads the calls that a statement is compared with, and the chosen fields of each."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any, Literal
from uuid import UUID

from django.db.models import QuerySet

from counterfoil import codec
from ledger.access.actors import Actor, May, agent_filter
from ledger.errors import Invalid
from ledger.format.events import Damaged
from ledger.models import Intent
from ledger.statements import cells
from ledger.statements.choices import Choices
from ledger.store import reading

KEY = "call.key"
_KEY_NAMES = (KEY, "key", "idempotency_key")
_BATCH = 500
_COLUMNS = ("id", "task", "agent", "status", "status_at", "attempts", "arguments", "result", "form")

Standing = Literal["done", "in_doubt", "not_done", "reversed"]
Fields = dict[str, Any]


@dataclass(slots=True)
class Call:
    """`reference` and `amount` are None if the call does not have them, or they were erased."""

    id: UUID
    task: UUID
    agent: str
    status: str
    standing: Standing
    sent_at: datetime
    is_erased: bool
    reference: str | None
    amount: Decimal | None
    currency: str


def tools(actor: Actor) -> list[str]:
    """The tools that have been called by agents whose payloads the actor may read."""
    rows = Intent.objects.filter(agent_filter(actor.agents(May.READ))).order_by("tool")
    names: list[str] = []
    # One step along the index for each tool is quicker than DISTINCT over every call.
    while name := rows.filter(tool__gt=max(names[-1:], default="")).values_list("tool").first():
        names.append(name[0])
    return names


def require_tool(actor: Actor, tool: str) -> None:
    if tool not in (known := tools(actor)):
        listed = ", ".join(known) or "(none yet)"
        raise Invalid("unknown_tool", f"There is no call of a tool {tool[:100]!r}. Use: {listed}.")


def with_fields(rows: QuerySet[Intent]) -> Iterator[tuple[Any, Fields, bool]]:
    """Each call that was sent, its fields by name, and whether any of them were erased."""
    sent = (row for row in rows.values_list(*_COLUMNS, named=True).iterator(_BATCH) if row.attempts)
    while batch := list(islice(sent, _BATCH)):
        places = [(r.task, part) for r in batch for part in (r.arguments, r.result) if part]
        known: dict[str, bytes] = {}
        stored = reading.values(places, known)
        absent = {place for place in places if place[1] not in stored}
        for task, part in absent - reading.erased(absent, known):
            raise Damaged(task, None, "part", f"part {part[:12]} is missing or altered")
        for row in batch:
            fields: Fields = {KEY: str(row.id)}
            if row.arguments in stored:
                _flatten(codec.plain(stored[row.arguments]), "arguments", fields)
            if row.result in stored and row.form != "described":
                _flatten(codec.plain(stored[row.result]), "result", fields)
            yield (
                row,
                fields,
                not absent.isdisjoint({(row.task, row.arguments), (row.task, row.result)}),
            )


def _flatten(value: object, name: str, into: Fields) -> None:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _flatten(inner, f"{name}.{key}", into)
    else:
        into[name] = value


def short_name(field: str) -> str:
    """An argument needs no prefix, unless its name could be taken for something else."""
    short = field.removeprefix("arguments.")
    return field if short in _KEY_NAMES or short.partition(".")[0] == "result" else short


def _full_name(field: str, fields: Mapping[str, Any]) -> str:
    if field.partition(".")[0] in ("result", "arguments"):
        return field
    argument = f"arguments.{field}"
    return KEY if field in _KEY_NAMES and argument not in fields else argument


def amount_of(value: object) -> Decimal | None:
    with contextlib.suppress(ArithmeticError):
        if isinstance(value, str | int | float) and (amount := Decimal(str(value))).is_finite():
            return amount
    return None


def read(rows: QuerySet[Intent], choices: Choices, *, check: bool = False) -> Iterator[Call]:
    """With `check`, end by refusing a field that no call has, since that is a mistake."""
    names, (_, end) = [pair.field for pair in choices.pairs()], choices.period()
    missing, example = set(names), Fields()
    for row, fields, is_erased in with_fields(rows):
        full = [_full_name(name, fields) for name in names]
        reference, amount, *currency = (fields.get(name) for name in full)
        if missing and row.result and not is_erased:
            missing -= {name for name, known in zip(names, full, strict=True) if known in fields}
            example = fields
        standing: Standing = "done" if row.result else "not_done"
        if row.status in ("in_doubt", "in_flight") and not row.result:
            standing = "in_doubt"
        elif row.status == "reversed" and (end is None or row.status_at < end):
            standing = "reversed"
        yield Call(
            id=row.id,
            task=row.task,
            agent=row.agent,
            status=row.status,
            standing=standing,
            sent_at=datetime.fromisoformat(row.attempts[-1]["started_at"]),
            is_erased=is_erased,
            reference=None if reference is None else cells.reference(str(reference)) or None,
            amount=amount_of(amount),
            currency=str(currency[0] or "").strip().upper() if currency else "",
        )
    if check and missing and example:
        listed = ", ".join(map(short_name, islice(example, 60)))
        message = f"No call of {choices.tool} has a field {min(missing)[:100]!r}. Use: {listed}."
        raise Invalid("unknown_field", message)


def sent_between(
    actor: Actor, choices: Choices, start: datetime | None, end: datetime | None
) -> Iterator[Call]:
    """The calls whose last attempt began in this time. The actor must be able to read them all."""
    rows = Intent.objects.filter(tool=choices.tool)
    rows = rows.filter(status_at__gte=start) if start else rows
    rows = rows.filter(created_at__lt=end) if end else rows
    # Leaving out an agent's calls would report its rows as made behind the ledger's back.
    if not actor.may(May.READ):
        for agent in rows.values_list("agent", flat=True).distinct():
            actor.require(May.READ, agent)
    for call in read(rows, choices, check=True):
        if (start is None or call.sent_at >= start) and (end is None or call.sent_at < end):
            yield call
