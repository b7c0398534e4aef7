"""The upstreams as the Agents pages show them: their state, tools, changes and callers."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from ledger.access import accounts
from ledger.format import facts as f
from ledger.format.upstreams import ToolState, UpstreamState
from ledger.models import Task
from ledger.store import reading, system_chain
from workers.gateway import status
from workers.models import UpstreamStatus
from workers.names import catalog

MOST_CHANGES = 20
LATEST_CALLS = 500


@dataclass(frozen=True)
class Connection:
    transport: str
    state: str
    detail: str
    pid: int | None
    since: datetime

    @classmethod
    def of(cls, row: UpstreamStatus) -> "Connection":
        return cls(row.transport, row.state, row.detail, row.pid, row.since)


@dataclass(frozen=True)
class ListedTool:
    name: str
    state: ToolState
    description: str
    refusals: bool


@dataclass(frozen=True)
class Summary:
    name: str
    connections: list[Connection]
    """One for each live worker that has it."""
    tools: list[ListedTool]

    @property
    def state(self) -> str:
        states = {connection.state for connection in self.connections}
        return next((each for each in ("ready", "starting", "down") if each in states), "offline")

    @property
    def to_review(self) -> int:
        return sum(tool.state.unreviewed for tool in self.tools)


@dataclass(frozen=True)
class Change:
    at: datetime
    tool: str
    aspects: tuple[f.ToolAspect, ...]
    was: str | None
    now: str | None
    """`was` and `now` are what the upstream listed, as JSON."""


@dataclass(frozen=True)
class RecentCaller:
    name: str
    calls: int
    last_at: datetime


def summaries(names: Collection[str]) -> list[Summary]:
    """The caller must have checked that the actor may see these agents."""
    if not names:
        return []
    known, rows = system_chain.current().upstreams, list(status.of_live_workers())
    return [
        Summary(name, [Connection.of(r) for r in rows if r.agent == name], _tools(known.get(name)))
        for name in names
    ]


def _tools(upstream: UpstreamState | None) -> list[ListedTool]:
    tools = []
    for name, state in upstream.tools.items() if upstream else ():
        if state.offered:
            definition = catalog.document_of(state.version)
            description = definition["mcp"].get("description", "")
            tools.append(
                ListedTool(name, state, description, bool(definition["settings"]["refusals"]))
            )
    return tools


def changes(agent: str) -> list[Change]:
    """The latest changes since its first listing, newest first."""
    versions: dict[str, str] = {}
    found: list[tuple[datetime, f.ToolChange, str | None]] = []
    for event in reading.system_events([f.UpstreamListed.TYPE], skip_damaged=True):
        if isinstance(listed := event.facts, f.UpstreamListed) and listed.agent == agent:
            if versions:
                found += [(event.header.at, c, versions.get(c.name)) for c in listed.changes]
            versions |= {change.name: change.version for change in listed.changes}
    return [
        Change(
            at,
            change.name,
            change.aspects,
            None if "added" in change.aspects else _as_listed(before),
            None if "removed" in change.aspects else _as_listed(change.version),
        )
        for at, change, before in reversed(found[-MOST_CHANGES:])
    ]


def _as_listed(version: str | None) -> str | None:
    return version and json.dumps(catalog.document_of(version)["mcp"], indent=2, ensure_ascii=False)


def callers(agent: str) -> list[RecentCaller]:
    """Who made its latest calls, the most recent first."""
    rows = Task.objects.filter(agent=agent).order_by("-created_at")
    latest = list(rows.values_list("starter", "created_at")[:LATEST_CALLS])
    counts, last_at = Counter(starter for starter, _ in latest), dict(reversed(latest))
    names = accounts.names(counts)
    return [RecentCaller(names[who], count, last_at[who]) for who, count in counts.items()]
