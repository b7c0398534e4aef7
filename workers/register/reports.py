"""The register of a period as one person may see it, and the calls behind each of its figures.

A call belongs to the period in which it was requested, and counts as it stood at that period's
end. A vote or an exception belongs to the period in which it happened.
"""

import contextlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple, get_args
from uuid import UUID

from django.db.models import Q, QuerySet

from ledger.access.actors import EVERY_AGENT, Actor, May, agent_filter
from ledger.errors import Invalid
from ledger.format.amounts import Gap
from ledger.models import Agent, Difference
from ledger.statements import AGENT as STATEMENTS
from ledger.statements import differences
from ledger.store import clock
from workers.models import RegisterMark, RegisterTally
from workers.register import keeping, signing, tallies
from workers.register.entries import Entry, day_of
from workers.register.tallies import TallyKey, Totals

Column = Literal["calls", "succeeded", "reversed", "not_done", "unfinished", "gated"]
Exceptional = Literal[
    "in_doubt",
    "settled_by_hand",
    "edited",
    "approved_by_its_editor",
    "denied",
    "reversed",
    "conflicting",
]
Vote = Literal["approved_by", "refused_by"]
Figure = Literal[Column, Exceptional, Vote, "signed_with"]
Requested = Literal["within", "earlier"]

_RECENT_EVENTS = 200
_DAY = timedelta(days=1)


class Period(NamedTuple):
    """Whole days in UTC, with both ends included."""

    first: date
    last: date

    @classmethod
    def of(cls, since: str | None, until: str | None) -> "Period":
        """With no `until` it runs to today, and with no `since` from the first of that month."""
        first = _day(since, "first") if since else None
        today = day_of(clock.now())
        last = _day(until, "last") if until else max(today, first or today)
        if first and first > last:
            raise Invalid("invalid_period", "The period ends before it starts. Swap the two.")
        return cls(first or last.replace(day=1), last)

    @property
    def end(self) -> date:
        return self.last + _DAY

    @property
    def moments(self) -> tuple[datetime, datetime]:
        return datetime.combine(self.first, time(), UTC), datetime.combine(self.end, time(), UTC)


def _day(text: str, which: str) -> date:
    with contextlib.suppress(ValueError):
        if re.fullmatch(r"(19[7-9]\d|[2-8]\d{3})-\d\d-\d\d", text.strip()):
            return date.fromisoformat(text.strip())
    message = f"The period's {which} day cannot be {text[:60]!r}. Write a day in UTC as 2026-03-31."
    raise Invalid("invalid_period", message)


class FieldSum(NamedTuple):
    outcome: str
    field: str
    currency: str
    total: Decimal
    calls: int


class LeftOut(NamedTuple):
    outcome: str
    why: Literal[Gap, "withheld"]
    calls: int


@dataclass
class ToolLine:
    """One agent's calls of one tool."""

    agent: str
    tool: str
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(get_args(Column), 0))
    sums: list[FieldSum] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


@dataclass
class PeriodReport:
    period: Period
    lines: list[ToolLine]
    earlier: list[ToolLine]
    """Calls of earlier periods that came to an outcome in this one."""
    voters: dict[str, dict[str, int]]
    """For each actor, how many calls they voted on in each way."""
    exceptions: dict[str, int]
    unmatched: int | None
    """The period's unexplained differences. None if the actor may not see statements."""
    unvouched: list[signing.Unvouched]
    """The keys on which its votes rest. With the right to inspect, also those enrolled in it."""
    signing_dropped: list[signing.DroppedRule]
    events_behind: int
    is_damaged: bool


def audited(actor: Actor, agent: str | None = None) -> frozenset[str]:
    """The agents whose calls it may count: an admin's or an auditor's, or just `agent`."""
    agents = frozenset([EVERY_AGENT]) if actor.may(May.INSPECT) else actor.agents(May.AUDIT)
    if not agents:
        actor.require(May.INSPECT)
    if agent and agent not in (known := names(agents)):
        listed = ", ".join(known) or "none"
        raise Invalid("unknown_agent", f"There is no agent {agent[:100]!r} here. Use: {listed}.")
    return frozenset([agent]) if agent else agents


def names(agents: frozenset[str]) -> list[str]:
    known = Agent.objects.order_by("name").values_list("name", flat=True)
    return [name for name in known if EVERY_AGENT in agents or name in agents]


def events_behind() -> int:
    """How many events it has yet to look at. If they are few, only those about calls count."""
    recent, has_older = keeping.FOLLOWER.pending(_RECENT_EVENTS)
    return max(keeping.FOLLOWER.backlog(), _RECENT_EVENTS) if has_older else len(recent)


def report(actor: Actor, period: Period, agent: str | None = None) -> PeriodReport:
    agents = audited(actor, agent)
    behind = events_behind()  # First, so that what is entered meanwhile is not missed unsaid.
    rows = RegisterTally.objects.filter(agent_filter(agents), _holding(period))
    totals: dict[tuple[bool, str], Totals] = defaultdict(Totals)
    for *place, encrypted in rows.filter(since__gte=period.first).values_list(
        *TallyKey._fields, "encrypted"
    ):
        key = TallyKey(*place)
        of_agent = totals[key.requested < period.first, key.agent]
        for line in tallies.lines_of(key, encrypted):
            of_agent.add(*line)

    counts: Counter[str] = Counter()
    is_damaged = RegisterTally.objects.filter(**tallies.UNTRACED._asdict()).exists()
    for of_agent in totals.values():
        for item, (calls, _) in of_agent.items():
            counts[item.mark] += calls if item.kind == "count" else 0
            is_damaged |= item == tallies.DAMAGED or calls < 0
    counts["in_doubt"] = _marks(agents, period, "in_doubt").count()
    voters: dict[str, dict[str, int]] = {}
    signed: dict[int, int] = {}
    for mark, calls in counts.most_common():
        figure, _, whose = mark.partition(" ")
        if figure == "signed_with":
            signed[int(whose)] = calls
        elif whose:
            voters.setdefault(whose, dict.fromkeys(get_args(Vote), 0))[figure] = calls
    lines: dict[bool, list[ToolLine]] = {False: [], True: []}
    for (is_earlier, name), of_agent in sorted(totals.items()):
        lines[is_earlier] += _lines(name, of_agent, may_read=actor.may(May.READ, name))
    exceptions = {name: counts[name] for name in get_args(Exceptional)}
    return PeriodReport(
        period=period,
        lines=lines[False],
        earlier=lines[True],
        voters=voters,
        exceptions=exceptions,
        unmatched=unmatched(actor, period).count() if actor.may(May.MATCH, STATEMENTS) else None,
        unvouched=signing.unvouched(signed, period.moments if actor.may(May.INSPECT) else None),
        signing_dropped=signing.dropped(*period.moments),
        events_behind=behind,
        is_damaged=is_damaged,
    )


def unmatched(actor: Actor, period: Period) -> QuerySet[Difference]:
    """Of every agent, since a statement's row that has no call has no agent either."""
    audited(actor)
    return differences.unexplained(actor, *period.moments).order_by("at", "id")


def _lines(agent: str, totals: Totals, *, may_read: bool) -> list[ToolLine]:
    lines: dict[str, ToolLine] = {}
    with_amounts = {(item.tool, item.mark) for item in totals if item.kind != "count"}
    for item, (calls, total) in sorted(totals.items(), key=lambda p: (p[0].mark != "succeeded", p)):
        if item.kind == "damaged" or item.mark not in get_args(Column):
            continue
        line = lines.setdefault(item.tool, ToolLine(agent, item.tool))
        if item.kind == "count":
            line.counts[item.mark] = calls
            if (item.tool, item.mark) in with_amounts and not may_read:
                line.left_out.append(LeftOut(item.mark, "withheld", calls))
        elif may_read and item.kind == "sum":
            line.sums.append(FieldSum(item.mark, item.field, item.currency, total, calls))
        elif may_read and item.kind != "sum":
            line.left_out.append(LeftOut(item.mark, item.kind, calls))
    return [lines[tool] for tool in sorted(lines)]


def _holding(period: Period) -> Q:
    return Q(since__lt=period.end, until__gte=period.end)


def _marks(agents: frozenset[str], period: Period, name: str) -> QuerySet[RegisterMark]:
    marks = RegisterMark.objects.filter(agent_filter(agents), _holding(period), name=name)
    # A doubt is an exception of every period at whose end it is still open.
    return marks if name == "in_doubt" else marks.filter(since__gte=period.first)


@dataclass(frozen=True)
class Selection:
    """One figure of a report. With no `requested`, calls of every period count."""

    figure: Figure = "calls"
    agent: str | None = None
    tool: str | None = None
    voter: str | None = None
    requested: Requested | None = None
    passkey: int | None = None
    """The event that enrolled an unvouched key."""

    @property
    def mark(self) -> str:
        if (self.figure in get_args(Vote)) != bool(self.voter):
            message = "A voter goes with the figures approved_by and refused_by, which need one."
            raise Invalid("invalid_parameter", message)
        if (self.figure == "signed_with") != bool(self.passkey):
            message = "A passkey goes with the figure signed_with, which needs one."
            raise Invalid("invalid_parameter", message)
        whose = self.voter or self.passkey
        return f"{self.figure} {whose}" if whose else self.figure


def calls(
    actor: Actor, period: Period, wanted: Selection, after: UUID | None, limit: int
) -> tuple[list[Entry], int, UUID | None]:
    """A page of the calls behind a figure, their number, and where the next page starts."""
    agents = audited(actor, wanted.agent)
    if not f"{wanted.tool}{wanted.voter}".isprintable():
        raise Invalid("invalid_parameter", "That is not the name of a tool or the id of a voter.")
    marks = _marks(agents, period, wanted.mark)
    if wanted.tool:
        marks = marks.filter(tool=wanted.tool)
    if wanted.requested:
        within = Q(requested_at__gte=period.moments[0])
        marks = marks.filter(within if wanted.requested == "within" else ~within)
    count = marks.count()
    if after:
        # A call may have lost its mark since the last page, so its entry gives the place.
        last = keeping.load([after]).get(after)
        if last is None or agents.isdisjoint((last.agent, EVERY_AGENT)):
            message = "That is no place in this list. Start from its first page."
            raise Invalid("invalid_cursor", message)
        at = last.requested_at
        marks = marks.filter(Q(requested_at__gt=at) | Q(intent__gt=after), requested_at__gte=at)
    ids = list(
        marks.order_by("requested_at", "intent").values_list("intent", flat=True)[: limit + 1]
    )
    found = keeping.load(ids[:limit])
    # The entry says whose call it is, since a mark's row is in clear and could be altered.
    listed = [e for id in ids if (e := found.get(id)) and agents & {e.agent, EVERY_AGENT}]
    return listed, count, ids[limit - 1] if len(ids) > limit else None
