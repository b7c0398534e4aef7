"""The controls in force: the policy, the emergency stops and any open restore.

They are folded from the system chain, so no table can be edited to change them. The `controls`
guard counts those events, and the result is cached for each count.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from approvals.policy import parsing
from approvals.policy.rules import Policy
from counterfoil import codec
from ledger.access.transactions import chain_lock
from ledger.apps import connected
from ledger.errors import Refusal
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.store import guards, reading, writer
from ledger.store.draft import Draft

_TYPES = f.types_with("controls")


@dataclass(frozen=True)
class Stop:
    id: UUID
    agent: str | None
    tool: str | None
    rule: str | None
    by: str
    at: datetime
    reason: str
    """The commitment of the text, which is stored as a part of the system chain."""
    diverged: bool = False

    def covers(self, agent: str, tool: str) -> bool:
        return self.agent in (None, agent) and self.tool in (None, tool)

    def overlaps(self, other: "Stop") -> bool:
        pairs = ((self.agent, other.agent), (self.tool, other.tool))
        return all(None in pair or pair[0] == pair[1] for pair in pairs)


@dataclass(frozen=True)
class OpenRestore:
    """The database may have forgotten what was done between `since` and `until`."""

    sign: f.RestoreSign
    since: datetime
    until: datetime
    noticed_at: datetime


@dataclass(frozen=True)
class Controls:
    versions: tuple[Event, ...]
    """Each `policy.applied`, oldest first."""
    stops: Mapping[UUID, Stop]
    lifted_at: Mapping[str, datetime]
    """For each tool, when a stop that a rule had tripped was last lifted."""
    restore: OpenRestore | None = None

    @property
    def version(self) -> int:
        return len(self.versions)

    @functools.cached_property
    def policy(self) -> Policy:
        return parsing.parse(self.source(self.version))

    @property
    def cap_versions(self) -> Mapping[str, int]:
        """See `PolicyApplied.caps`. It is empty for a policy that the first release applied."""
        applied = self.versions[-1].facts if self.versions else None
        return applied.caps if isinstance(applied, f.PolicyApplied) else {}

    def source(self, version: int) -> str:
        if version == 0:
            return ""
        part = self.versions[version - 1].facts.parts["source"]
        return str(codec.decode(reading.part(SYSTEM, part)))

    def stop_for(self, agent: str, tool: str) -> Stop | None:
        return next((stop for stop in self.stops.values() if stop.covers(agent, tool)), None)


def current() -> Controls:
    return _after(guards.read(guards.CONTROLS))


def check() -> Controls:
    """Return the controls, or raise `Damaged` if they or the policy's text cannot be read."""
    found = current()
    try:
        found.policy  # noqa: B018
    except Refusal:
        raise Damaged(SYSTEM, None, "part", "the policy in force cannot be read") from None
    return found


def stop_ids() -> list[UUID] | None:
    """The stops in force, or None if they cannot be read.

    In SQL, `stop <> ALL(NULL)` is never true, so with None no stop is taken to have ended.
    `approvals.stops.integrity` raises the alarm.
    """
    try:
        return list(current().stops)
    except Damaged:
        return None


def for_decision(draft: Draft) -> Controls:
    """Return the controls, and let the draft commit only if they are still in force."""
    return _after(guards.rely_on(draft, guards.CONTROLS))


@contextlib.contextmanager
def changing() -> Iterator[Controls]:
    """Open a transaction in which nobody else can change the controls, and yield them."""
    with chain_lock():
        yield current()


def record(actor: str, facts: f.Facts, **parts: bytes | None) -> None:
    """Record one change to the controls. Call it inside `changing`."""
    writer.record(actor, facts, **parts)
    guards.change_controls()


@functools.lru_cache(maxsize=2)
def _after(changes: int) -> Controls:
    """The controls as they stood after that many changes."""
    events = reading.system_events(_TYPES)
    if len(events) < changes:
        raise Damaged(SYSTEM, None, "missing", "a change to the policy or a stop is missing")
    if len(events) > guards.read(guards.CONTROLS):
        raise Damaged(SYSTEM, None, "table", "its count of changes to the policy was set back")
    stops: dict[UUID, Stop] = {}
    lifted_at: dict[str, datetime] = {}
    restore = None
    for event in events[:changes]:
        header, facts = event.header, event.facts
        if isinstance(facts, f.StopEngaged):
            scope, reason = (facts.agent, facts.tool, facts.rule), facts.parts["reason"]
            stop = Stop(facts.stop, *scope, header.actor, header.at, reason, facts.diverged)
            stops[stop.id] = stop
        elif isinstance(facts, f.StopLifted):
            stop = stops.pop(facts.stop)
            if stop.rule and stop.tool:
                lifted_at[stop.tool] = header.at
        elif isinstance(facts, f.RestoreNoticed):
            since = restore.since if restore else facts.since
            restore = OpenRestore(facts.sign, since, facts.until, header.at)
        elif isinstance(facts, f.RestoreClosed):
            restore = None
    versions = (event for event in events[:changes] if isinstance(event.facts, f.PolicyApplied))
    return Controls(tuple(versions), stops, lifted_at, restore)


def _forget(**_: object) -> None:
    """A new connection may be to a restored database, where the same count means other changes."""
    _after.cache_clear()
    guards.forget()


connected.connect(_forget)
