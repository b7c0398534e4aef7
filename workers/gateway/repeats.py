"""Decides whether a call is one that its caller has already made. docs/mcp.md states the rule.

Equal calls of one caller are numbered, and each one's task has an id that is made from its number.
So the ledger itself is the index of earlier calls, and two requests cannot both make the next one.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet

from counterfoil import codec
from ledger.format import facts as f
from ledger.models import Event, Task
from ledger.models.record import time_after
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


def is_outdated(earlier: Progress, caller: Caller, asked_at: datetime, window: float) -> bool:
    """Whether the success that a repeat has joined may no longer be what its caller wants.

    Take "write x, write y, write x", where the first answer never reached the caller. The third
    call may ask for the first one's outcome, or for a new write. Sending it could act twice, and
    answering with success could hide that the file holds y. So the caller is asked which it meant.
    """
    if earlier.stage == "running":
        return was_lost_and_overtaken(earlier, caller, asked_at)
    if earlier.stage != "done" or not earlier.is_effect or earlier.had_key:
        return False
    done_at, told_at = earlier.settled_at, earlier.told_at
    if (told_at or asked_at) > done_at + timedelta(seconds=window):
        return True
    if _has_moved_on(earlier, caller, done_at, asked_at):
        return True
    if told_at is None:
        # Of several calls that were answered as pending together, each gives its result once.
        return was_lost_and_overtaken(earlier, caller, asked_at)
    # A call that was made before this one ended, and waited for approval, may have run since.
    sent_since = Event.objects.filter(
        time_after(done_at), agent=earlier.state.task.agent, type=f.AttemptStarted.TYPE
    )
    return any(_effects(earlier, caller, Task.objects.filter(id__in=sent_since.values("chain"))))


def was_lost_and_overtaken(earlier: Progress, caller: Caller, asked_at: datetime) -> bool:
    """Whether the caller heard nothing of a sent call, and a later effect may have come after it.

    A client that times out goes on to its next call while the first is still running. The first
    may have acted at any time since it was sent, however late its upstream answers.
    """
    heard_nothing = earlier.told_at is None and set(earlier.answers) <= {"lost"}
    attempts = earlier.intent.attempts if earlier.intent else ()
    was_sent = earlier.stage in ("running", "done") and attempts
    if not (was_sent and earlier.is_effect and heard_nothing):
        return False
    made_at, sent_at = earlier.state.task.created_at, attempts[-1].started_at
    return any(
        made_at < call.state.task.created_at < asked_at
        and (not call.is_settled or call.settled_at > sent_at)
        for call in _effects(earlier, caller, Task.objects.filter(created_at__gt=made_at))
    )


def _has_moved_on(earlier: Progress, caller: Caller, since: datetime, until: datetime) -> bool:
    """Whether the caller meanwhile asked this upstream for another effect."""
    later = _effects(earlier, caller, Task.objects.filter(created_at__gt=since))
    return any(since < call.state.task.created_at < until for call in later)


def _effects(earlier: Progress, caller: Caller, rows: QuerySet[Task]) -> Iterator[Progress]:
    """Of these tasks, the caller's effects on the same upstream that were not turned down."""
    rows = rows.filter(
        agent=earlier.state.task.agent, starter=caller.account, on_behalf_of=caller.person
    )
    tasks = list(rows.values_list("id", flat=True))
    for start in range(0, len(tasks), _BATCH):
        for event in reading.nth_of_each(tasks[start : start + _BATCH], 2):
            if isinstance(event.facts, f.GatewayCalled) and event.facts.effect:
                # The rows only say where to look. An altered one must not cause a repeat.
                assert event.header.task
                call = Progress.of(event.header.task)
                is_theirs = Caller(call.state.task.starter, call.state.task.on_behalf_of) == caller
                if is_theirs and call.stage != "not_done":
                    yield call
