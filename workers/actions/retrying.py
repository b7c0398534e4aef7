"""Retries a failed task. `workers.engine.tasks.retries` explains how."""

import contextlib
from uuid import UUID

from ledger.access.actors import Actor, May
from ledger.errors import Conflict
from ledger.models import Task
from workers.actions.starting import derived_id
from workers.engine.tasks import retries
from workers.engine.work import relatives


def retry(actor: Actor, task: UUID, reason: str = "", idempotency_key: str | None = None) -> UUID:
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    receipt = derived_id(f"retry {task}", actor, idempotency_key)
    retries.retry(retries.load(task), actor.id, reason.strip(), receipt)
    return task


def enter_again(actor: Actor, task: UUID) -> UUID:
    """The task that a remote process runs when it enters this failed one.

    It is retried if its own code raised the error, since that code may have been mended.
    """
    actor.require(May.REPORT, actor.get(Task, task).agent)
    fork = relatives.successor(task)
    state = relatives.state_of(fork.id if fork else task)
    if state.ended == "failed" and state.cause is None and not retries.blamed(state)[1]:
        with contextlib.suppress(Conflict):
            retries.retry(retries.load(state.id), actor.id, "It was entered again.")
    return state.id
