"""Reads the roll-ups that an account may see. The cost does not grow with the ledger."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from ledger.access.actors import EVERY_AGENT, Actor, May, agent_filter
from ledger.errors import Invalid, not_found
from ledger.models import Agent
from ledger.store import clock
from ledger.store.database import query
from workers.health.figures import EVER, FIGURES, WINDOWS, Figure, Sums, Window
from workers.models import Share, Tally

_SUMS = """
SELECT start, agent, measure, sum(times)::bigint, sum(amount) FROM workers_tally
 WHERE seconds = %(seconds)s AND start BETWEEN %(first)s AND %(last)s
   AND (%(every)s OR agent = ANY(%(agents)s::text[]))
 GROUP BY GROUPING SETS ((start, measure), (agent, measure), (measure)) ORDER BY agent
"""


@dataclass(frozen=True)
class HealthReport:
    window: Window
    agent: str | None
    total: Sums
    buckets: dict[datetime, Sums]
    """Every bucket by its start, oldest first."""
    agents: dict[str, Sums]
    """The sums of each agent that has any in the window."""

    @property
    def since(self) -> datetime:
        return next(iter(self.buckets))


def agent_names(actor: Actor) -> list[str]:
    names = Agent.objects.values_list("name", flat=True)
    counted = Tally.objects.filter(seconds=EVER).values_list("agent", flat=True)
    seen = actor.agents(May.SEE)
    return sorted(name for name in names.union(counted) if EVERY_AGENT in seen or name in seen)


def report(actor: Actor, window: str, agent: str | None = None) -> HealthReport:
    chosen = WINDOWS[_one_of("window", window, list(WINDOWS))]
    seen = actor.agents(May.SEE)
    if agent is not None:
        seen = frozenset([_one_of("agent", agent, agent_names(actor))])
    starts = chosen.starts(clock.now())
    total: dict[str, tuple[int, int]] = {}
    buckets: dict[datetime, Any] = {start: {} for start in starts}
    agents: dict[str, Any] = defaultdict(dict)
    period = {"seconds": chosen.seconds, "first": starts[0], "last": starts[-1]}
    scope = {"every": EVERY_AGENT in seen, "agents": list(seen)}
    for start, name, measure, times, amount in query(_SUMS, period | scope):
        sums = buckets[start] if start else agents[name] if name else total
        sums[measure] = (times, int(amount))
    return HealthReport(chosen, agent, total, buckets, dict(agents))


def ever(actor: Actor) -> dict[str, Sums]:
    """Each agent's sums since the ledger began."""
    rows = Tally.objects.filter(agent_filter(actor.agents(May.SEE)), seconds=EVER)
    agents: dict[str, Any] = defaultdict(dict)
    for agent, measure, times, amount in rows.values_list("agent", "measure", "times", "amount"):
        agents[agent][measure] = (times, int(amount))
    return dict(agents)


def figure(name: str) -> Figure:
    if name not in FIGURES:
        raise not_found("figure", repr(name[:60]))
    return FIGURES[name]


@dataclass(frozen=True)
class Drilldown:
    """The tasks behind a figure. A task has one row for each five minutes in which it counted."""

    measure: str
    bucket: datetime | None
    counts: dict[str, int]
    rows: QuerySet[Share]
    order: tuple[str, ...]


def drill_down(
    actor: Actor, found: HealthReport, of: Figure, measure: str | None, bucket: str | None
) -> Drilldown:
    """List the tasks behind a figure. The default measure is its first with a count above zero."""
    start = None if bucket is None else _bucket(found, bucket)
    sums = found.buckets[start] if start else found.total
    counts = {name: sums.get(name, (0, 0))[0] for name in of.drilldowns}
    usual = max(counts, key=lambda name: counts[name] > 0)
    measure = _one_of("measure", usual if measure is None else measure, list(counts))
    rows = Share.objects.filter(agent_filter(actor.agents(May.SEE)), measure=measure, times__gt=0)
    rows = rows.filter(start__gte=start or found.since)
    if start:
        rows = rows.filter(start__lt=start + found.window.step)
    if found.agent:
        rows = rows.filter(agent=found.agent)
    by_amount = of.unit != "ratio" and measure == of.measure
    order = ("-amount", "-start", "-task") if by_amount else ("-start", "-last_ms", "-task")
    return Drilldown(measure, start, counts, rows.order_by(*order), order)


def _bucket(found: HealthReport, typed: str) -> datetime:
    with contextlib.suppress(ValueError):
        if (start := datetime.fromisoformat(typed)) in found.buckets:
            return start
    raise Invalid(
        "invalid_parameter",
        f"No bucket of the last {found.window.title} starts at {typed[:60]!r}. The oldest "
        f"starts at {found.since:%Y-%m-%dT%H:%MZ}. Leave it out, or choose a longer window.",
    )


def _one_of(name: str, value: str, choices: list[str]) -> str:
    if value not in choices:
        listed = ", ".join(choices) or "(none yet)"
        raise Invalid("invalid_parameter", f"There is no {name} {value[:100]!r}. Use: {listed}.")
    return value
