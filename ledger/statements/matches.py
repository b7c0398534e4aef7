"""Makes a match and records it, and reads recorded ones back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4, uuid5

from django.db import transaction
from django.db.models import QuerySet

from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import not_found
from ledger.format import facts as f
from ledger.format import packing, records
from ledger.models import Agent, Difference, Task
from ledger.statements import AGENT, comparing, differences, summaries
from ledger.statements.choices import Choices
from ledger.statements.comparing import Comparison, Line
from ledger.store import cases, clock, keyfile, reading, writer
from ledger.store.database import lock
from ledger.store.draft import TaskDraft
from ledger.viewing import openings

_PER_EVENT = 500


@dataclass(frozen=True)
class Match:
    """`choices` and `name` are payloads, so they are None once the match is erased."""

    id: UUID
    facts: f.StatementMatched
    by: str
    at: datetime
    name: str | None
    choices: Choices | None

    @property
    def agrees(self) -> bool:
        return not any(getattr(self.facts, kind) for kind in comparing.KINDS[1:])

    @property
    def last_day(self) -> datetime | None:
        return self.facts.end and self.facts.end - timedelta(microseconds=1)


def preview(actor: Actor, content: bytes, choices: Choices) -> Comparison:
    """Compare, and record nothing."""
    actor.require(May.MATCH, AGENT)
    return comparing.compare(actor, content, choices)


def match(actor: Actor, name: str, content: bytes, choices: Choices) -> tuple[Match, Comparison]:
    """Compare a statement with the ledger, and record all of the outcome or none of it."""
    found, id, (start, end) = preview(actor, content, choices), uuid4(), choices.period()
    name = name.encode(errors="replace").decode()[-200:]
    summary = f.StatementMatched(
        file=found.file,
        tool=choices.tool,
        start=start,
        end=end,
        rows=found.rows,
        **{str(kind): count for kind, count in found.counts.items()},  # type: ignore[arg-type]
    )
    agreed = [c.id for c in comparing.calls_of(found.lines["matched"]) if c.standing == "done"]

    def begin(draft: TaskDraft) -> None:
        input = {"name": name, **asdict(choices), "where": list(choices.where)}
        draft.add(f.TaskCreated(version="1"), input=codec.encode(input))
        # This gives the same JSON as the codec, which would need far more memory for a long list.
        draft.add(summary, calls=records.encode(agreed))
        draft.add(f.TaskCompleted(), result=codec.encode(found.counts))

    with transaction.atomic():
        lock("statements")  # Two matches of one file must not both be the first.
        Agent.objects.get_or_create(name=AGENT)
        writer.create(id, actor.id, AGENT, begin)
        # The title has a commit of its own. With a fourth part, the writer would send the long
        # list of calls in an array, which takes about ten times its size in memory.
        title = {"title": f"Statement for {choices.tool}"}
        writer.append(writer.FromTables(id), actor.id, lambda draft: cases.change(draft, title))
        numbered = list(_fingerprints(choices.tool, found.differences))
        for first in range(0, len(numbered), _PER_EVENT):
            _record(actor, id, summary, numbered[first : first + _PER_EVENT])
        differences.clear(actor, id, choices.tool, set(agreed))
    return get(actor, id), found


def entry(line: Line) -> dict[str, Any]:
    """The statement's side of a line, as JSON."""
    rows = [
        {"row": row.number, "amount": f"{row.amount:f}", "currency": row.currency or None}
        for row in line.rows
    ]
    return {"reference": line.reference, "statement": rows}


def _fingerprints(tool: str, lines: Sequence[Line]) -> Iterator[tuple[str, Line]]:
    """Leave out whatever changes when the same statement is saved again, or sorted."""
    keys, seen = keyfile.keys(), Counter[bytes]()
    for line in lines:
        amounts = sorted(f"{row.amount.copy_abs().normalize():f}" for row in line.rows)
        calls = [] if line.kind == "only_in_statement" else sorted(str(c.id) for c in line.calls)
        # With a call to go by, it does not matter which column was the reference.
        name = "" if calls else line.reference or str(line.at)
        stated = line.why if line.kind == "differing" else ""
        what = repr((tool, line.kind, stated, name, amounts, calls)).encode()
        seen[what] += 1  # Rows that have no reference may be alike.
        yield keys.mac("difference", b"%d %s" % (seen[what], what))[:16].hex(), line


def _record(
    actor: Actor, id: UUID, summary: f.StatementMatched, lines: Sequence[tuple[str, Line]]
) -> None:
    earlier = Difference.objects.filter(repeats=None, fingerprint__in=[mark for mark, _ in lines])
    firsts = dict(earlier.values_list("fingerprint", "id"))
    now = clock.now()
    latest = min(now, summary.end - timedelta(microseconds=1)) if summary.end else now
    found, parts = [], dict[str, bytes]()
    for fingerprint, line in lines:
        assert line.kind != "matched" and line.why
        # Each has a part of its own, so that it can be erased with its call. As pieces, they
        # stay out of the timeline.
        name = f"{packing.PIECE}{len(parts)}" if line.rows else None
        if name:
            parts[name] = codec.encode(entry(line))
        found.append(
            f.FoundDifference(
                id=uuid5(id, fingerprint),
                kind=line.kind,
                why=line.why,
                fingerprint=fingerprint,
                at=line.calls[-1].sent_at if line.calls else line.at or latest,
                calls=tuple(call.id for call in line.calls),
                repeats=firsts.get(fingerprint),
                entry=name,
            )
        )
    facts = f.DifferencesFound(tool=summary.tool, differences=tuple(found))
    writer.append(writer.FromTables(id), actor.id, lambda d: d.add(facts, ref=None, **parts))


def note_shown(actor: Actor, found: Comparison) -> None:
    """Record that the actor is about to be shown values of every call that was compared."""
    lines = (line for each in found.lines.values() for line in each)
    agents = list({call.task: call.agent for call in comparing.calls_of(lines)}.items())
    for first in range(0, len(agents) if actor.account else 0, 2000):
        openings.record(actor, [Task(id=id, agent=a) for id, a in agents[first : first + 2000]])


def visible(actor: Actor) -> QuerySet[Task]:
    actor.require(May.MATCH, AGENT)
    return Task.objects.filter(agent=AGENT, remote=False).order_by("-created_at", "-id")


def of(actor: Actor, tasks: Sequence[Task]) -> list[Match]:
    """The matches that these tasks record. Only their events are believed."""
    actor.require(May.MATCH, AGENT)
    openings.record(actor, tasks)
    recorded = summaries.of([task.id for task in tasks])
    inputs = reading.values([(task.id, task.input) for task in tasks])
    found = []
    for task in tasks:
        if task.id in recorded:
            event, facts = recorded[task.id]
            given = codec.plain(inputs[task.input]) if task.input in inputs else {}
            name = given.pop("name", None)
            choices = Choices(**given | {"where": tuple(given["where"])}) if given else None
            by, at = event.header.actor, event.header.at
            found.append(Match(task.id, facts, by, at, name, choices))
    return found


def get(actor: Actor, id: UUID) -> Match:
    for found in of(actor, list(visible(actor).filter(id=id))):
        return found
    raise not_found("match", id)
