"""Lines as pages, the API and the command show them: the statement's side beside the ledger's."""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import Actor, May
from ledger.format.events import Damaged
from ledger.format.facts.statements import DISCREPANCY_WORDS
from ledger.models import Difference, Intent, Task
from ledger.statements import AGENT, calls, comparing, matches
from ledger.statements.calls import Call
from ledger.statements.comparing import Comparison, Line
from ledger.statements.matches import Match
from ledger.store import reading, sent_calls
from ledger.viewing import openings

Shown = dict[str, Any]


def summary(match: Match) -> Shown:
    facts = match.facts
    return {
        "id": str(match.id),
        "name": match.name,
        "sha256": facts.file,
        "tool": facts.tool,
        "since": facts.start and facts.start.isoformat(),
        "until": facts.end and facts.end.isoformat(),
        "rows": facts.rows,
        "counts": {kind: getattr(facts, kind) for kind in comparing.KINDS},
        "by": match.by,
        "created_at": match.at.isoformat(),
    }


def _call(call: Call) -> Shown:
    return {
        "intent": str(call.id),
        "task": str(call.task),
        "status": call.status,
        "amount": None if call.amount is None else f"{call.amount:f}",
        "currency": call.currency or None,
    }


def line(line: Line) -> Shown:
    return matches.entry(line) | {
        "ledger": [_call(call) for call in line.calls],
        "why": line.why,
        "detail": line.why and DISCREPANCY_WORDS[line.why],
    }


def as_json(match: Match, found: Comparison) -> Iterator[str]:
    """The whole outcome, a line at a time, since it may have a great many."""
    yield json.dumps(summary(match) | {"left_out": found.left_out}).removesuffix("}")
    for kind, lines in found.lines.items():
        yield f',\n"{kind}": ['
        for number, each in enumerate(lines):
            yield f"{',' if number else ''}\n{json.dumps(line(each))}"
        yield "]"
    yield "}\n"


def recorded_calls(actor: Actor, match: Match, ids: Sequence[UUID]) -> dict[UUID, Shown]:
    """The calls as they are now. A match has no copy of them, so roles and erasure apply."""
    rows = actor.visible(Intent).filter(id__in=ids)
    found: dict[UUID, Shown] = {
        id: {"intent": str(id), "task": str(task), "status": status}
        | dict.fromkeys(("amount", "currency", "reference"))
        for id, task, status in rows.values_list("id", "task", "status")
    }
    readable = actor.reads({UUID(call["task"]) for call in found.values()})
    if match.choices and readable:
        openings.record(actor, Task.objects.filter(id__in=readable).only("agent"))
        sent = sent_calls.by_id(list(rows.filter(task__in=readable).values_list("task", "id")))
        for call in calls.read(sent, match.choices):
            found[call.id] = _call(call) | {"reference": call.reference}
    return found


def recorded(actor: Actor, rows: Sequence[Difference]) -> list[Shown]:
    """Differences, each with the explanation that it or the first of its kind has."""
    actor.require(May.MATCH, AGENT)
    repeated = Difference.objects.in_bulk({row.repeats for row in rows if row.repeats})
    firsts = [repeated[row.repeats] if row.repeats else row for row in rows]
    places = {(row.task, row.entry) for row in rows if row.entry}
    places |= {(row.task, row.explanation) for row in firsts if row.explanation}
    stored = reading.values(places)
    absent = {place for place in places if place[1] not in stored}
    for task, part in absent - reading.erased(absent):
        raise Damaged(task, None, "part", f"part {part[:12]} is missing or altered")
    called: dict[UUID, dict[UUID, Shown]] = {}
    for match in matches.of(actor, list(Task.objects.filter(id__in={row.task for row in rows}))):
        ids = [UUID(id) for row in rows if row.task == match.id for id in row.calls]
        called[match.id] = recorded_calls(actor, match, ids)
    names = accounts.names(row.explained_by for row in firsts if row.explained_by)

    def show(row: Difference, first: Difference) -> Shown:
        ledger = [call for id in row.calls if (call := called[row.task].get(UUID(id)))]
        stated: Shown = {"reference": ledger[0]["reference"] if ledger else None, "statement": []}
        if row.entry in stored:
            stated = codec.plain(stored[row.entry])
        reason = stored.get(first.explanation or "")
        return stated | {
            "id": row.id,
            "match": row.task,
            "tool": row.tool,
            "kind": row.kind,
            "why": row.why,
            "detail": DISCREPANCY_WORDS[row.why],  # type: ignore[index]
            "at": row.at,
            "ledger": ledger,
            "erased": (row.task, row.entry) in absent,
            "open": first.open,
            "explanation": reason and codec.plain(reason),
            "explained_by": first.explained_by,
            "explained_by_name": names.get(first.explained_by or ""),
            "explained_at": first.explained_at,
        }

    return list(map(show, rows, firsts))
