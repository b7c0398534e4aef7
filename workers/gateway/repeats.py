"""Decides whether a call is one that its caller has already made. docs/mcp.md states the rule.

Equal calls of one caller are numbered, and each one's task has an id that is made from its number.
So the ledger itself is the index of earlier calls, and two requests cannot both make the next one.
"""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from counterfoil import codec
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import keyfile, reading
from workers.gateway.progress import Progress

_BATCH = 500


@dataclass(frozen=True)
class Caller:
    """An account, and the person whom its token is for. Its other tokens are the same caller."""

    account: str
    person: str | None


class EqualCalls:
    """The calls of one caller that have the same tool and the same arguments."""

    def __init__(self, caller: Caller, tool: str, arguments: str) -> None:
        named = codec.encode([caller.account, caller.person, tool]) + arguments.encode()
        self._seed = keyfile.keys().mac("gateway calls", named)

    def task(self, number: int) -> UUID:
        seed = keyfile.keys().mac("gateway task", self._seed + number.to_bytes(8))
        return UUID(bytes=seed[:16], version=4)

    def count(self) -> int:
        """How many there have been. The numbers have no gaps, so a binary search finds the end."""

        def is_free(number: int) -> bool:
            return not reading.stored_events(self.task(number), 0, 1)

        low, high = 0, 0
        while not is_free(high):
            low, high = high + 1, high * 2 + 1
        return bisect_left(range(high), True, lo=low, key=is_free)


def is_repeat(
    earlier: Progress, caller: Caller, asked_at: datetime, window: float, on_purpose: object
) -> bool:
    """Whether an equal call means the earlier one. `on_purpose` is the id that the caller gave.

    Only what came before `asked_at` counts. A request that was delayed here, until its client had
    given up on it and gone on, must not become a new call.
    """
    if not earlier.is_effect:
        # A read is made afresh, unless its caller was told to come back for the answer.
        if "pending" not in earlier.answers or earlier.told_at:
            return False
        if not earlier.is_settled:
            return True
        return not _has_moved_on(earlier, caller, earlier.settled_at, asked_at)
    if not earlier.is_settled:
        return True
    if earlier.intent and earlier.intent.status == "reversed":
        return False  # A person has said that its effect no longer stands.
    if isinstance(on_purpose, str) and on_purpose.strip() == str(earlier.task):
        return earlier.told_at is None  # The id is in the pending answer too.
    if (told_at := earlier.told_at) is None:
        return True  # The caller does not know the outcome, so it cannot mean a second call.
    if earlier.stage == "not_done" and not earlier.was_rejected_by_a_person:
        return False
    is_recent = asked_at < told_at + timedelta(seconds=window)
    return is_recent and not _has_moved_on(earlier, caller, told_at, asked_at)


def _has_moved_on(earlier: Progress, caller: Caller, since: datetime, until: datetime) -> bool:
    """Whether the caller meanwhile asked this upstream for an effect that was not turned down."""
    rows = Task.objects.filter(
        agent=earlier.state.task.agent,
        created_at__gt=since,
        starter=caller.account,
        on_behalf_of=caller.person,
    )
    tasks = list(rows.values_list("id", flat=True))
    for start in range(0, len(tasks), _BATCH):
        for event in reading.nth_of_each(tasks[start : start + _BATCH], 2):
            if isinstance(event.facts, f.GatewayCalled) and event.facts.effect:
                # The rows only say where to look. An altered one must not cause a repeat.
                assert event.header.task
                later = Progress.of(event.header.task)
                task = later.state.task
                is_theirs = Caller(task.starter, task.on_behalf_of) == caller
                if is_theirs and since < task.created_at < until and later.stage != "not_done":
                    return True
    return False
