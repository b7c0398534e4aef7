"""Holds a tool to its `cf.Rate`, across all workers."""

import contextlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from approvals.limits import storage
from approvals.limits.storage import EVERY_GROUP, Count, Limit
from approvals.limits.total import Amount
from counterfoil import Rate, codec
from ledger.format.events import Damaged
from ledger.format.state import IntentState
from ledger.models import Definition
from ledger.store import keyfile, sent_calls
from ledger.store.draft import Draft
from ledger.store.queries import limits
from ledger.store.statement import STALE_AFTER

_ONE = Amount.of(Decimal(1))
_counted: dict[str, tuple[datetime, int]] = {}
"""By limit: a time, and no fewer than the starts that its window held up to that time."""


@dataclass(frozen=True)
class RateLimit(Limit):
    tool: str

    @classmethod
    def of(cls, tool: str, per: float) -> "RateLimit":
        name = keyfile.keys().mac("rate", codec.encode([tool, float(per)])).hex()
        return cls(name, f"the rate limit of {tool}", timedelta(seconds=per), tool)

    def count(self, since: datetime, *, certain: bool = False) -> Count:
        count = Count()
        if certain:
            return count  # No event says whether the code that made an attempt had this rate.
        calls = sent_calls.find([self.tool], since, open=False)
        for at in sorted(at for call in calls if call.tool == self.tool for at in call.starts):
            if at > since:
                count.totals[EVERY_GROUP].add(_ONE, at)
        return count


def take_slot(draft: Draft, intent: IntentState, rate: Rate) -> datetime | None:
    """Count an attempt that this draft starts, or else return the time that it must wait for."""
    limit = RateLimit.of(intent.tool, rate.per)
    found = storage.for_decision(draft, limit, EVERY_GROUP)
    storage.save_with(draft, found)  # Even a wait is saved, so that no two get the same slot.
    # The calls' rows have the slots that were reserved, and attempts by code with another rate.
    # A call that has already waited for its slot ignores other calls' reservations.
    start = None
    if not _surely_has_room(limit, rate.calls, draft.at):
        since, queued = draft.at - limit.window, not intent.throttled
        start = limits.nth_latest_start(intent.tool, rate.calls, since, queued=queued)
        if start is None:
            _counted.pop(limit.name, None)  # Some of what it counted has left the window.
    # Those rows have no tag, so they can only delay a call. The total has the last word.
    if start is None and found.first and found.used().known >= rate.calls:
        start = found.first.at
    if start is None:
        found.total.add(_ONE, draft.at)
    return start and start + limit.window


def _surely_has_room(limit: RateLimit, calls: int, now: datetime) -> bool:
    """Whether the calls' rows have fewer starts in the window, without reading them all again.

    The process remembers how many it has counted, and adds the newer ones. Nothing is taken off
    as the window moves, so the answer may be False although there is room.
    """
    since = now - limit.window
    until, counted = _counted.get(limit.name, (since, 0))
    if not since <= until <= now:
        until, counted = since, 0
    # A commit may still add a start of the last few seconds, so those are counted every time.
    final = max(until, now - STALE_AFTER)
    newer, newly_final = limits.count_starts(limit.tool, calls, until, final)
    if counted + newer >= calls:
        return False
    _counted[limit.name] = final, counted + newly_final
    return True


def published() -> list[RateLimit]:
    """The rate limit of each version of a tool."""
    found = set()
    for tool in Definition.objects.filter(kind="tool"):
        with contextlib.suppress(Damaged):  # `verify` names it.
            if rate := tool.document.get("behaviour", {}).get("rate"):
                found.add(RateLimit.of(tool.name, rate["per"]))
    return sorted(found, key=lambda limit: limit.name)
