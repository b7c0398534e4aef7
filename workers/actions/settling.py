"""Checks or settles many calls in doubt. Each has a commit and an event of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from ledger.access.actors import Actor, May
from ledger.errors import Invalid, not_found
from ledger.format import facts as f
from ledger.format.state import State
from ledger.models import Intent, Task
from ledger.store import clock, tables
from workers.actions import reconciling
from workers.actions.bulk import refusal_of

Action = Literal["check", f.Verdict]

MOST = 200


@dataclass(frozen=True)
class SelectedCall:
    """`attempt` is the latest attempt that the person knew of. Only a verdict needs it."""

    id: UUID
    attempt: int | None = None
    result: object = None


@dataclass(frozen=True)
class SettleResult:
    """`code` and `detail` are those of the refusal, if there was or would be one."""

    intent: UUID
    row: Intent | None
    code: str | None = None
    detail: str | None = None

    @property
    def done(self) -> bool:
        return self.code is None

    @property
    def attempt(self) -> int | None:
        return len(self.row.attempts) if self.row else None

    @property
    def could_still_land(self) -> bool:
        doubts = tables.INTENTS.of(self.row).attempts_in("in_doubt") if self.row else []
        return not all(attempt.is_quiet_at(clock.now()) for attempt in doubts)


def preview(actor: Actor, action: Action, calls: Sequence[SelectedCall]) -> list[SettleResult]:
    """What `apply` would refuse as things stand, apart from results. It writes nothing."""
    rows = _rows(actor, calls)
    tasks = Task.objects.in_bulk({row.task for row in rows.values()})

    def check(call: SelectedCall) -> None:
        if (row := rows.get(call.id)) is None:
            raise not_found("intent", call.id)
        actor.require(May.RECONCILE, row.agent)
        intent = tables.INTENTS.of(row)
        if action == "check":
            reconciling.check_readable(intent)
        else:
            state = State(tables.TASKS.of(tasks[row.task]))
            reconciling.check_verdict(state, intent, call.attempt or len(intent.attempts), action)

    return [SettleResult(call.id, rows.get(call.id), *refusal_of(check, call)) for call in calls]


def apply(
    actor: Actor, action: Action, calls: Sequence[SelectedCall], reason: str = ""
) -> list[SettleResult]:
    """A refusal stops no other call. Each result has the call's row from before the action."""
    rows = _rows(actor, calls)
    if action != "check" and not reason.strip():
        raise Invalid("reason_required", "Say what you checked. A verdict needs a reason.")
    if action != "check" and any(call.attempt is None for call in calls):
        raise Invalid("attempt_required", "A verdict must name the latest attempt of each call.")

    def act(call: SelectedCall) -> None:
        if action == "check":
            reconciling.check_again(actor, call.id)
        else:
            reconciling.resolve(actor, call.id, call.attempt or 0, action, reason, call.result)

    return [SettleResult(call.id, rows.get(call.id), *refusal_of(act, call)) for call in calls]


def _rows(actor: Actor, calls: Sequence[SelectedCall]) -> dict[UUID, Intent]:
    if not actor.agents(May.RECONCILE):
        actor.require(May.RECONCILE)
    ids = {call.id for call in calls}
    if not 1 <= len(calls) <= MOST:
        raise Invalid("invalid_field", f"Choose from 1 to {MOST} calls, not {len(calls):,}.")
    if len(ids) < len(calls):
        raise Invalid("invalid_field", "A call is named twice. Name each once.")
    return actor.visible(Intent).in_bulk(ids)
