"""Who may export what. Asking is an event, and the export is made from that event alone."""

import contextlib
import re
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Q

from ledger.access.actors import EVERY_AGENT, Actor, May
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format.bundle.layout import ExportScope
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.models import Agent, Log, Task
from ledger.store import reading, writer


def prepare(
    actor: Actor,
    start: str | None = None,
    end: str | None = None,
    agents: Collection[str] = (),
    task: UUID | None = None,
) -> f.ExportRequested:
    """Check a request. An auditor of only some agents gets an extract that hides the others."""
    if not (own := actor.agents(May.AUDIT)):
        actor.require(May.AUDIT)
    since, until = period(start, end)
    if task and agents:
        raise Invalid("invalid_scope", "A task has one agent already. Give the task or the agent.")
    names = {actor.get(Task, task).agent} if task else _known(actor, agents)
    for name in names:
        actor.require(May.AUDIT, name)
    limited = EVERY_AGENT not in own
    return f.ExportRequested(
        export=uuid4(),
        start=since,
        end=until,
        agents=tuple(sorted(names or (own if limited else ()))) or None,
        task=task,
        limited=limited,
    )


@transaction.atomic
def record(actor: Actor, asked: f.ExportRequested) -> Event:
    writer.record(actor.id, asked)
    return recorded(Log.objects.get().seq)


def recorded(seq: int) -> Event:
    if isinstance((event := reading.event(SYSTEM, seq)).facts, f.ExportRequested):
        return event
    raise Damaged(SYSTEM, seq, "missing", "it is not the request for an export")


def scope_of(asked: f.ExportRequested) -> ExportScope:
    return ExportScope(start=asked.start, end=asked.end, agents=asked.agents, task=asked.task)


def choices(actor: Actor) -> list[str]:
    names = Agent.objects.order_by("name").values_list("name", flat=True)
    return [name for name in names if actor.may(May.AUDIT, name)]


def _known(actor: Actor, agents: Collection[str]) -> set[str]:
    """Refuse a misspelt name, whose bundle would seem to prove that nothing happened."""
    known = choices(actor) if agents else []
    for name in agents:
        if name not in known:
            listed = ", ".join(known) or "none"
            message = f"There is no agent {name[:100]!r} to export. Use: {listed}."
            raise Invalid("unknown_agent", message)
    return set(agents)


def period(start: str | None, end: str | None) -> tuple[datetime | None, datetime | None]:
    since, until = period_edge(start, "start"), period_edge(end, "end")
    if since and until and since >= until:
        raise Invalid("invalid_period", "The period ends before it starts. Swap the two.")
    return since, until


def in_period(start: str | None, end: str | None, column: str = "created_at") -> Q:
    """A filter for a period's rows. A call belongs to the period in which it was requested."""
    edges = zip(("gte", "lt"), period(start, end), strict=True)
    return Q(*((f"{column}__{lookup}", edge) for lookup, edge in edges if edge))


def period_edge(text: str | None, which: str) -> datetime | None:
    """Parse a day in UTC, or a time with its zone. A day given as the end is included whole."""
    if not (text := (text or "").strip()):
        return None
    with contextlib.suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            day = date.fromisoformat(text) + timedelta(days=which == "end")
            moment = datetime.combine(day, time(), UTC)
        else:
            moment = datetime.fromisoformat(re.sub(r"(?i) ?(UTC|Z)$", "+00:00", text))
        if moment.tzinfo and 1970 <= moment.year < 9000:
            return moment.astimezone(UTC)
    raise Invalid(
        "invalid_period",
        f"The period's {which} cannot be {text[:60]!r}. Write a day in UTC as 2026-03-31, or a "
        "time with its offset as 2026-03-31T17:00+02:00.",
    )
