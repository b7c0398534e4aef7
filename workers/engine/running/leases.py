"""Claims tasks, and records the loss of a worker.

A claim is a `task.claimed` event. It names the worker and raises the task's epoch by one. The lease
is the `lease_until` column, which the worker's supervisor renews for as long as the worker runs.

The lease fences writes. The statement that appends a worker's events succeeds only if the lease has
not expired and the epoch is still the worker's. So a worker that was frozen or cut off cannot start
an attempt when it returns. An attempt's outcome is not fenced, so a late one is kept. An expired
lease is never renewed, so whoever has seen it expired can act on that.

Takeover begins with `lose`, which puts the worker's attempts in doubt and queues the task. The
supervisor calls it when it sees a child die, and a watchdog when a lease expires. Only the first
knows that the sender has stopped. A silent worker may still be sending, so after silence a readback
that finds nothing does not allow another attempt.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import Protocol
from uuid import UUID

from counterfoil.supervision.host import Loss
from ledger.format import facts as f
from ledger.format.state import TaskState
from ledger.models import Task
from ledger.store import clock, tables, writer
from ledger.store.database import brief_transaction, lock
from ledger.store.draft import TaskDraft
from ledger.store.queries import leases as queries
from workers.engine.intents import outcomes, readbacks, recovery

CRASH_LIMIT = 5
"""A task is blocked after it loses this many workers in a row with no progress between."""


class AgentCode(Protocol):
    """What a claim needs to know of the code that will run the task."""

    @property
    def version(self) -> str: ...
    @property
    def state_version(self) -> int: ...
    @property
    def fingerprint(self) -> str | None: ...


class Claimer:
    """Takes tasks for one worker. Agents take turns, and each agent's oldest task goes first."""

    def __init__(self, worker: str, agents: Mapping[str, AgentCode]) -> None:
        self._worker, self._agents = worker, dict(agents)
        self._versions = {name: agent.state_version for name, agent in agents.items()}

    def claim(self, skip: Collection[UUID], about_to: Callable[[UUID], None]) -> TaskState | None:
        """Claim a ready task. `about_to` is told first, in case we die just after the commit."""
        while task := queries.reserve(self._versions, clock.now(), skip):
            self._versions[task.agent] = self._versions.pop(task.agent)  # Now last in turn.
            with brief_transaction() if task.concurrency else contextlib.nullcontext():
                if task.concurrency:
                    lock(f"concurrency {task.agent}")
                    running = Task.objects.filter(agent=task.agent, worker__isnull=False)
                    if running.count() >= task.concurrency:
                        Task.objects.filter(id=task.id, worker=None).update(lease_until=None)
                        continue
                about_to(task.id)
                seen = None if task.row_is_behind else tables.parse(task.id, [task.row])
                source = writer.FromTables(task.id, seen=seen)
                take = functools.partial(self._take, self._agents[task.agent])
                if claimed := writer.append(source, self._worker, take):
                    return claimed
        return None

    def _take(self, agent: AgentCode, draft: TaskDraft) -> TaskState | None:
        task = draft.state.task
        is_ready = task.ready_at and task.ready_at <= draft.at
        if not is_ready or task.state_version > agent.state_version:
            return None
        claimed = f.TaskClaimed(
            worker=self._worker, epoch=task.epoch + 1, version=agent.version, code=agent.fingerprint
        )
        draft.add(claimed)
        return draft.state.task


def neglected(agents: Mapping[str, int], seconds: float) -> bool:
    """Whether a task or a readback has been ready for that long, and nobody has taken it."""
    since = clock.now() - timedelta(seconds=seconds)
    waiting = queries.agents_with_work(agents, since)
    # An agent at its concurrency limit has room for a moment between tasks. That is not neglect.
    limited = Task.objects.filter(agent__in=[name for name, limit in waiting.items() if limit])
    busy = set(limited.filter(last_at__gt=since, epoch__gt=0).values_list("agent", flat=True))
    return bool(waiting.keys() - busy or queries.next_readback(agents, (), since))


def record_loss(actor: str, loss: Loss) -> None:
    """Record a death that a supervisor saw."""
    job = loss.job

    def decide(draft: TaskDraft) -> None:
        if job.readback:
            readbacks.abandon(draft, job.readback, loss.cause)
        else:
            lose(draft, loss.worker, loss.cause, stopped=loss.stopped, step=job.step)

    writer.append(writer.FromTables(job.task, job.readback), actor, decide, patience=0)


def lose(
    draft: TaskDraft, worker: str, cause: f.Cause, *, stopped: bool, step: str | None = None
) -> None:
    """Record that a worker is gone. `stopped` says that it is known to be dead, not just silent."""
    held = draft.state.task.worker == worker
    if held:
        draft.add(f.LeaseLost(worker=worker, cause=cause, address=step))
    for intent in draft.state.open_intents():
        if mine := [a for a in intent.attempts_in("in_flight", "in_doubt") if a.worker == worker]:
            for attempt in mine:
                # A tool that raised has already said whether all its work had stopped.
                if attempt.cause != "raised":
                    outcomes.doubt(draft, intent.id, attempt, cause, stopped=stopped)
            recovery.advance(draft, intent.id)
    if held and draft.state.task.crashes >= CRASH_LIMIT:
        draft.add(f.TaskBlocked(why="crash_loop"))
