"""Forks: a new task that starts with what an earlier one had learnt by some event.

It inherits answers and nothing else: no approval, no unread signal and no idempotency key.
"""

import functools
from dataclasses import asdict
from uuid import UUID, uuid4, uuid5

from counterfoil import _codec
from counterfoil._protocol import Raise
from ledger import cases, reading, tables, writer
from ledger.access import Actor, May
from ledger.draft import TaskDraft, text
from ledger.errors import Conflict
from ledger.models import Task
from ledger.pieces import Pieces
from ledger.pure import facts as f
from ledger.pure import packing
from ledger.pure.state import State
from workers.actions.starting import derived_id
from workers.engine import creation, inheritance
from workers.engine.inheritance import Plan as Plan


def plan_fork(actor: Actor, task: UUID, seq: int | None = None) -> Plan:
    """With no `seq`, it is a retry of a failed task from where it failed."""
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    state = tables.load(task, whole=True)
    _check(state, retry=seq is None)
    return inheritance.for_retry(state) if seq is None else inheritance.for_fork(state, seq)


def _check(source: State, *, retry: bool) -> None:
    inheritance.check_settled(source)
    if retry and source.task.ended != "failed":
        advice = "Only a failed task is retried; fork it instead."
        raise Conflict("not_failed", f"This task is {source.task.status}. {advice}")
    if retry:
        inheritance.check_first_retry(source.task.id)


def fork(
    actor: Actor,
    task: UUID,
    seq: int | None = None,
    reason: str = "",
    idempotency_key: str | None = None,
) -> UUID:
    """The new task. With no `seq`, it retries a failed task from where it failed."""
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    id = uuid4() if idempotency_key is None else derived_id(f"fork {task}", actor, idempotency_key)
    if Task.objects.filter(id=id).exists():
        return id
    _fork(actor, task, id, plan_fork(actor, task, seq), reason, retry=seq is None)
    return id


def resume(actor: Actor, task: UUID) -> UUID | None:
    """The fork that carries on a failed remote task, unless it would only fail the same way."""
    actor.require(May.REPORT, actor.get(Task, task).agent)
    forks = Task.objects.filter(source=task, origin__kind="fork").order_by("created_at")
    if latest := forks.last():
        return latest.id
    ending = reading.event(task, inheritance.failure(task) or 1)
    if not isinstance(ending.facts, f.TaskFailed) or ending.facts.addresses:
        return None
    state, id = tables.load(task, whole=True), uuid5(task, "resumed")
    try:
        _check(state, retry=True)
        _fork(actor, task, id, inheritance.for_retry(state), "It was entered again.", retry=True)
    except Conflict:
        return None
    return id


def _fork(actor: Actor, task: UUID, id: UUID, plan: Plan, reason: str, *, retry: bool) -> None:
    def decide(draft: TaskDraft) -> None:
        if not Task.objects.filter(id=id).exists():
            _check(draft.state, retry=retry)
            draft.add(f.TaskForked(fork=id, seq=plan.seq), reason=text(reason.strip()))
            if retry and draft.state.task.flagged:
                draft.add(f.TaskAcknowledged())
            draft.together(functools.partial(_create, actor, id, plan, draft.state))

    writer.append(writer.FromTables(task), actor.id, decide)


def _create(actor: Actor, id: UUID, plan: Plan, source: State) -> None:
    then, saved = plan.history.current().task, plan.history.saved()
    creation.create(
        id,
        actor.id,
        creation.definition(then.agent),
        saved.state,
        functools.partial(_inherit, plan, source),
        origin=f.Origin(kind="fork", task=then.id, seq=plan.seq),
        state_version=saved.version,
        continuation=saved.continuation,
        on_behalf_of=then.on_behalf_of,
        requesters=then.requesters,
        hops=then.hops,
        remote=then.remote,
    )


def _inherit(plan: Plan, source: State, draft: TaskDraft) -> None:
    history, pieces = plan.history, Pieces()
    if described := history.current().task.case or source.task.case:
        case = cases.Case.of(reading.part(history.task, described))
        latest = cases.Case.of(reading.part(history.task, source.task.case or described))
        taken = case.key and cases.live(source.task.agent, case.key).exists()
        own = {"key": None if taken else case.key, "subjects": latest.subjects}
        cases.change(draft, asdict(case) | own)
    for aside in history.replay.asides.values():
        if isinstance(aside, f.PatchChecked):
            draft.add(aside)
    for address, answer in plan.inherited.items():
        record = history.replay.records[address]
        inherited = f.CallInherited(
            address=address,
            name=record.name,
            kind=record.kind,
            source_seq=answer.order,
            code=answer.code if isinstance(answer, Raise) else None,
            typed=not isinstance(answer, Raise) and answer.typed_by_person,
            optional=answer.order >= plan.seq,
        )
        whole = history.part(record.arguments)
        secret = _secret_members(whole, history.part(record.arguments, secrets=False))
        parts = {
            "arguments": pieces.pack(draft, draft.hide(whole, secret)),
            "sent": answer.edited and draft.hide(answer.edited, secret),
        }
        if isinstance(answer, Raise):
            parts["error"] = _codec.encode({"type": answer.type, "message": answer.message})
        else:
            parts["result"] = pieces.pack(draft, draft.hide_echoes(answer.value, whole, secret))
        draft.add(inherited, ref=None, **parts)


def _secret_members(whole: bytes, shown: bytes) -> list[str]:
    if whole == shown:
        return []
    public = packing.members(shown)
    return [name for name, value in packing.members(whole).items() if public.get(name) != value]
