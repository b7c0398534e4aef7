"""Reads the calls that a statement is compared with, and the chosen fields of each.

The calls come from their events, so no change to a query table can make a statement agree.
"""

import contextlib
import sys
from collections.abc import Container, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any, Literal
from uuid import UUID

from django.db import transaction

from counterfoil import codec
from ledger.access.actors import Actor, May, agent_filter
from ledger.errors import Invalid
from ledger.format.events import Damaged
from ledger.models import Intent
from ledger.statements import cells
from ledger.statements.choices import Choices
from ledger.store import reading, sent_calls
from ledger.store.sent_calls import SentCall

KEY = "call.key"
_KEY_NAMES = (KEY, "key", "idempotency_key")
_BATCH = 500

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


def with_fields(calls: Iterable[SentCall]) -> Iterator[tuple[SentCall, Fields, bool]]:
    """Each call, its fields by name, and whether any of them were erased."""
    rest = iter(calls)
    while batch := list(islice(rest, _BATCH)):
        places = [(c.task, part) for c in batch for part in (c.arguments, c.result) if part]
        known: dict[str, bytes] = {}
        stored = reading.values(places, known)
        absent = {place for place in places if place[1] not in stored}
        for task, part in absent - reading.erased(absent, known):
            raise Damaged(task, None, "part", f"part {part[:12]} is missing or altered")
        for call in batch:
            fields: Fields = {KEY: str(call.id)}
            if call.arguments in stored:
                _flatten(codec.plain(stored[call.arguments]), "arguments", fields)
            if call.result in stored and call.form != "described":
                _flatten(codec.plain(stored[call.result]), "result", fields)
            is_erased = any(part and part not in stored for part in (call.arguments, call.result))
            yield call, fields, is_erased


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


def read(calls: Iterable[SentCall], choices: Choices, *, check: bool = False) -> Iterator[Call]:
    """With `check`, end by refusing a field that no call has, since that is a mistake."""
    names, (_, end) = [pair.field for pair in choices.pairs()], choices.period()
    missing, example = set(names), Fields()
    for call, fields, is_erased in with_fields(calls):
        full = [_full_name(name, fields) for name in names]
        reference, amount, *currency = (fields.get(name) for name in full)
        if missing and call.result and not is_erased:
            missing -= {name for name, known in zip(names, full, strict=True) if known in fields}
            example = fields
        standing: Standing = "done" if call.result else "not_done"
        if call.status in ("in_doubt", "in_flight") and not call.result:
            standing = "in_doubt"
        elif call.reversed_at and (end is None or call.reversed_at < end):
            standing = "reversed"
        yield Call(
            id=call.id,
            task=call.task,
            agent=sys.intern(call.agent),  # A match may hold very many calls.
            status=sys.intern(call.status),
            standing=standing,
            sent_at=call.starts[-1],
            is_erased=is_erased,
            reference=None if reference is None else cells.reference(str(reference)) or None,
            amount=amount_of(amount),
            currency=sys.intern(str(currency[0] or "").strip().upper()) if currency else "",
        )
    if check and missing and example:
        listed = ", ".join(map(short_name, islice(example, 60)))
        message = f"No call of {choices.tool} has a field {min(missing)[:100]!r}. Use: {listed}."
        raise Invalid("unknown_field", message)


def sent_between(
    actor: Actor,
    choices: Choices,
    start: datetime | None,
    end: datetime | None,
    references: Container[str] | None = None,
) -> list[Call]:
    """The calls whose last attempt began in this time. The actor must be able to read them all.

    If `references` are given, only the calls that have one of them are returned.
    """

    def readable() -> Generator[SentCall, None, None]:
        for call in sent_calls.of_tool(choices.tool, start, end):
            # Leaving out an agent's calls would report its rows as made behind the ledger's back.
            actor.require(May.READ, call.agent)
            yield call

    with transaction.atomic(), contextlib.closing(readable()) as sent:
        found = read(sent, choices, check=references is None)
        return [call for call in found if references is None or call.reference in references]
