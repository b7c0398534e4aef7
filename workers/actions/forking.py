"""Forks: a new task that starts with what an earlier one had learnt by some event.

It inherits answers and nothing else: no approval, no unread signal and no idempotency key.
"""

import functools
from dataclasses import asdict, dataclass
from uuid import UUID, uuid4, uuid5

from counterfoil import ResultNotStored, _codec
from counterfoil._protocol import Answer, Raise
from ledger import cases, reading, tables, writer
from ledger.access import Actor, May
from ledger.draft import TaskDraft, text
from ledger.errors import Conflict, Invalid
from ledger.models import Event, Task
from ledger.pieces import Pieces
from ledger.pure import facts as f
from ledger.pure import packing
from ledger.pure.state import IntentState, State
from workers.actions.starting import derived_id
from workers.engine import creation
from workers.engine.history import History


@dataclass(frozen=True)
class Plan:
    """What a fork would do. `seq` is the first event of its source that it need not agree with."""

    seq: int
    history: History
    inherited: dict[str, Answer]
    repeated: list[IntentState]
    """Effects that have happened, and that it may have again unless a business key stops it."""
    restarted: list[UUID]
    """Children and subscribers' tasks that it may start again."""


def plan_fork(actor: Actor, task: UUID, seq: int | None = None) -> Plan:
    """With no `seq`, it is a retry of a failed task from where it failed."""
    row = actor.get(Task, task)
    actor.require(May.OPERATE, row.agent)
    state = tables.load(task, whole=True)
    _check_settled(state)
    undone = (i.seq for i in state.intents.values() if i.compensation in ("started", "done"))
    first_undone = min(undone, default=None)
    if seq is None and row.ended != "failed":
        message = f"This task is {row.status}. Only a failed task is retried; fork it instead."
        raise Conflict("not_failed", message)
    if seq is None and first_undone is None:
        return _plan_retry(state)
    seq = first_undone if seq is None else seq
    if seq is None or not 2 <= seq <= row.seq:
        raise Invalid("invalid_event", f"Fork from an event between 2 and {row.seq}.")
    (history := History(task)).load_until(seq)
    if first_undone and any(
        intent.status == "succeeded" and state.intents[id].compensation in ("started", "done")
        for id, intent in history.current().intents.items()
    ):
        message = (
            f"Effects before that point were undone. Fork from event {first_undone} or before."
        )
        raise Conflict("compensated", message)
    return _plan(state, seq, history, _answers(history))


def _check_settled(state: State) -> None:
    for intent in state.open_intents():
        if intent.status in ("in_flight", "in_doubt"):
            status = intent.status.replace("_", " ")
            message = f"Its call of {intent.tool} is {status}, and a fork could repeat it."
            raise Conflict("unsettled", f"{message} Let it end or settle it first.")
    if state.task.children:
        message = "It has children that have not ended. Wait for them, or cancel them first."
        raise Conflict("unsettled", message)


def _answers(history: History) -> dict[str, Answer]:
    answers = ((address, history.answer(address)) for address in history.replay.records)
    found = [(address, a) for address, a in answers if a and "+" not in address]
    return dict(sorted(found, key=lambda pair: pair[1].order))


def _ending(task: UUID) -> int:
    types = (f.TaskFailed.TYPE, f.TaskUnwinding.TYPE)
    return Event.objects.filter(chain=task, type__in=types).earliest("seq").seq


def _plan_retry(state: State) -> Plan:
    """What succeeded after the failure, as in a sibling branch, is kept in case it is asked for."""
    end = _ending(state.task.id)
    (history := History(state.task.id)).load_until(end)
    answers, records = _answers(history), history.replay.records

    def can_run_again(address: str) -> bool:
        answer = answers[address]
        if isinstance(answer, Raise):
            return answer.code != ResultNotStored.code
        return records[address].kind == "step"  # A reply that failed a check.

    blamed = getattr(reading.event(state.task.id, end).facts, "addresses", ())
    failed = [address for address in blamed if address in answers and can_run_again(address)]
    seq = min((answers[address].order for address in failed), default=end)
    kept = {
        address: answer
        for address, answer in answers.items()
        if address not in failed
        and (answer.order < seq or not (isinstance(answer, Raise) and can_run_again(address)))
    }
    return _plan(state, seq, history, kept)


def _plan(state: State, seq: int, history: History, inherited: dict[str, Answer]) -> Plan:
    continuation = history.current().task.continuation
    repeated = [
        intent
        for intent in sorted(state.intents.values(), key=lambda intent: intent.seq)
        if intent.result
        and not intent.undoes
        and intent.compensation != "done"
        and int(intent.address.partition("/")[0]) >= continuation
        and intent.address not in inherited
    ]
    starts = Event.objects.filter(
        chain=state.task.id, seq__gte=seq, type__in=(f.ChildStarted.TYPE, f.MessagePublished.TYPE)
    )
    restarted: list[UUID] = []
    for start in starts.order_by("seq").values_list("seq", flat=True):
        facts = reading.event(state.task.id, start).facts
        if (
            isinstance(facts, f.ChildStarted | f.MessagePublished)
            and facts.address not in inherited
        ):
            restarted += [facts.child] if isinstance(facts, f.ChildStarted) else facts.tasks
    return Plan(seq, history, inherited, repeated, restarted)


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
    _fork(actor, task, id, plan_fork(actor, task, seq), reason)
    return id


def resume(actor: Actor, task: UUID) -> UUID | None:
    """The fork that carries on a failed remote task, unless it would only fail the same way."""
    actor.require(May.REPORT, actor.get(Task, task).agent)
    forks = Task.objects.filter(source=task, origin__kind="fork").order_by("created_at")
    if latest := forks.last():
        return latest.id
    ending = _ending(task)
    if not isinstance(facts := reading.event(task, ending).facts, f.TaskFailed) or facts.addresses:
        return None
    plan, id = _plan_retry(tables.load(task, whole=True)), uuid5(task, "resumed")
    try:
        _fork(actor, task, id, plan, "Its process entered it again.")
    except Conflict:
        return None
    return id


def _fork(actor: Actor, task: UUID, id: UUID, plan: Plan, reason: str) -> None:
    def decide(draft: TaskDraft) -> None:
        if not Task.objects.filter(id=id).exists():
            _check_settled(draft.state)
            draft.add(f.TaskForked(fork=id, seq=plan.seq), reason=text(reason.strip()))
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
            parts["result"] = pieces.pack(draft, answer.value)
        draft.add(inherited, ref=None, **parts)


def _secret_members(whole: bytes, shown: bytes) -> list[str]:
    if whole == shown:
        return []
    public = packing.members(shown)
    return [name for name, value in packing.members(whole).items() if public.get(name) != value]
