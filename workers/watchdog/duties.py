"""The watchdog's duties on tasks and schedules.

A duty's query, in `ledger.store.queries.watchdog`, only suggests a task. Its action checks again on
the state that it will append to, so any number of watchdogs may race and only one of them acts.
"""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from approvals import questions
from approvals.policy import controls
from approvals.requests import lifecycle
from counterfoil.protocol import Verified
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import clock, writer
from ledger.store.draft import TaskDraft, text
from ledger.store.queries import watchdog as queries
from workers.bad_rows import BadRows
from workers.engine.intents import hooks
from workers.engine.running import leases
from workers.engine.tasks import endings, waits
from workers.engine.work import relatives
from workers.health import rollups
from workers.register import keeping
from workers.schedules import ticking
from workers.search import word_index

SHORTEST_SWEEP_PAUSE = 5.0
SWEEP_PAUSE_PER_TASK = 0.0005
"""Seconds. Reading a task takes about two microseconds, so sweeping takes under 1% of the time."""


@dataclass(frozen=True)
class Duty:
    """`name` selects the query. `act` gets the intent and the detail of each row, and a draft."""

    name: str
    act: Callable[[Any, Any, TaskDraft], object]
    needs_stops: bool = False

    def candidates(self, skip: list[UUID]) -> list[tuple[UUID, UUID | None, Any]]:
        stops = controls.stop_ids() if self.needs_stops else None
        return queries.candidates(self.name, clock.now(), skip, stops)

    def perform(self, actor: str, bad: BadRows) -> bool:
        """Act on one batch of candidates. Returns whether there were any."""
        candidates = self.candidates(bad.tasks())
        for task, intent, detail in candidates:
            with bad.postponing_on_error(task):
                decide = functools.partial(self.act, intent, detail)
                writer.append(writer.FromTables(task, intent), actor, decide)
        return bool(candidates)


def _expire_lease(_: None, epoch: int, draft: TaskDraft) -> None:
    task = draft.state.task
    if task.worker and task.epoch == epoch:
        leases.lose(draft, task.worker, "worker_silent", stopped=False)


def _doubt_overdue(intent: UUID, number: int, draft: TaskDraft) -> None:
    attempt = draft.state.intents[intent].attempts[number - 1]
    if attempt.state == "in_flight":
        leases.lose(draft, attempt.worker, "timeout", stopped=False)


def _follow_ancestor(_: None, ancestor: UUID, draft: TaskDraft) -> None:
    task, above = draft.state.task, relatives.state_of(ancestor)
    whose = f"Its {'parent' if ancestor == task.parent else 'ancestor'}, task {ancestor},"
    if above.ended == "killed" and not task.ended:
        endings.kill(draft, f"{whose} was killed.")
    elif above.unwinding and not (task.ended or task.unwinding):
        endings.wind_up(draft, "cancelled", reason=text(f"{whose} is being wound up."))


def _give_up_verifying(intent: UUID, _: None, draft: TaskDraft) -> None:
    unchecked = Verified("It could not be checked: the task ended first.")
    hooks.record(draft, draft.state.intents[intent], unchecked)


def _announce_remote_task(_: None, seq: int, draft: TaskDraft) -> None:
    if draft.state.task.seq == seq:
        draft.add(f.TaskSummoned())


DUTIES = [
    Duty("leases", _expire_lease),
    Duty("deadlines", _doubt_overdue),
    Duty("approvals", lambda intent, _, draft: lifecycle.expire_if_due(draft, intent)),
    Duty("escalations", lambda intent, _, draft: lifecycle.escalate_if_due(draft, intent)),
    Duty("questions", lambda _, id, draft: questions.expire_or_escalate(draft, id)),
    Duty("children", _follow_ancestor),
    Duty("stops", lambda _, stop, draft: waits.wake_if_over(draft), needs_stops=True),
    Duty("keys", lambda _, first, draft: waits.wake_if_over(draft)),
    Duty("conversations", lambda _, ahead, draft: waits.wake_if_over(draft)),
    Duty("verifications", _give_up_verifying),
    Duty("remote tasks", _announce_remote_task),
]
LOST_WAKE_UPS = Duty(
    queries.LOST_WAKE_UPS, lambda _, __, draft: waits.wake_if_over(draft), needs_stops=True
)


class WaitSweep:
    """Wakes tasks that are suspended on a wait which is already over.

    `workers.engine.tasks.waits` prevents that, but an earlier release could leave a task so. No
    index can find such tasks, so the sweep reads every waiting task, and runs less often.
    """

    def __init__(self, actor: str) -> None:
        self._actor, self._bad, self._due = actor, BadRows(), 0.0

    def run_if_due(self) -> bool:
        """Returns True if it woke a batch of tasks, since there may be more."""
        if time.monotonic() < self._due:
            return False
        if LOST_WAKE_UPS.perform(self._actor, self._bad):
            return True
        # A pause based on the time taken would let one slow sweep put the next off for minutes.
        waiting = Task.objects.filter(status="waiting").count()
        self._due = time.monotonic() + max(SHORTEST_SWEEP_PAUSE, waiting * SWEEP_PAUSE_PER_TASK)
        return False


def look() -> tuple[int, list[str]]:
    """A number that rises with every event, and the names of the duties that have work now."""
    return queries.poll(clock.now(), rollups.FOLLOWER, word_index.FOLLOWER, keeping.FOLLOWER)


def start_scheduled(actor: str, bad: BadRows) -> None:
    for id in queries.due_schedules(clock.now(), bad.tasks()):
        with bad.postponing_on_error(id, "Schedule"):
            ticking.tick(id, actor, clock.now())
