"""One operation on many tasks. Each has a commit of its own, so a refusal stops no other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from django.db.models import Q

from ledger.access.actors import Actor, May
from ledger.errors import Invalid, Refusal
from ledger.format.events import Damaged
from ledger.format.state import TaskState, TaskStatus
from ledger.models import Task
from ledger.store.preconditions import Precondition, always
from workers.actions import operating

Operation = Literal["pause", "resume", "cancel", "kill"]

MOST = 500
OPERATIONS: dict[str, Callable[[Actor, UUID, str, Precondition[TaskState]], None]] = {
    "pause": operating.pause,
    "resume": operating.resume,
    "cancel": operating.cancel,
    "kill": operating.kill,
}
APPLIES: dict[str, Q] = {
    "pause": Q(status__in=("queued", "running", "waiting")),
    "resume": Q(status__in=("paused", "blocked")),
    "cancel": Q(ended=None, unwinding=None),
    "kill": Q(ended=None),
}
"""For a preview, the tasks that each operation would not refuse."""


@dataclass(frozen=True)
class BulkResult:
    """`code` and `detail` are those of the refusal, if there was one."""

    task: UUID
    code: str | None = None
    detail: str | None = None
    status: TaskStatus | None = None
    """The task's status afterwards. One that is being cancelled may be far from its end."""

    @property
    def done(self) -> bool:
        return self.code is None


def operate_on(
    actor: Actor,
    operation: str,
    tasks: Iterable[UUID],
    reason: str,
    precondition: Precondition[TaskState] = always,
) -> list[BulkResult]:
    if not actor.agents(May.OPERATE):
        actor.require(May.OPERATE)
    if not 1 <= len(ids := list(dict.fromkeys(tasks))) <= MOST:
        raise Invalid("invalid_field", f"Choose from 1 to {MOST} tasks, not {len(ids):,}.")
    if not reason.strip():
        raise Invalid("reason_required", "Say why. The reason is recorded on each of the tasks.")
    act = OPERATIONS[operation]
    refusals = {id: refusal_of(act, actor, id, reason, precondition) for id in ids}
    rows = actor.visible(Task).filter(id__in=ids)
    statuses: dict[UUID, Any] = dict(rows.values_list("id", "status"))
    return [BulkResult(id, *refusals[id], statuses.get(id)) for id in ids]


def refusal_of(act: Callable[..., None], *arguments: object) -> tuple[str | None, str | None]:
    """Run the action. Return the code and the detail of its refusal, or None for both."""
    try:
        act(*arguments)
    except Refusal as refusal:
        return refusal.code, str(refusal)
    except Damaged as damage:
        return "ledger_damaged", str(damage)
    return None, None
