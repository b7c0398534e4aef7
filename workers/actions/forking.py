"""Forks: a new task that starts with what an earlier one had learnt by some event.

It inherits answers and nothing else: no approval, no unread signal and no idempotency key.
"""

import functools
from dataclasses import asdict
from uuid import UUID, uuid4

from counterfoil import codec
from counterfoil.protocol import Raise
from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format import packing
from ledger.format.state import State
from ledger.models import Task
from ledger.store import cases, tables, writer
from ledger.store.draft import TaskDraft, text
from ledger.store.pieces import Pieces
from workers.actions.starting import derived_id
from workers.engine import carrying
from workers.engine.operations import validated
from workers.engine.replay.history import History
from workers.engine.tasks import creation, inheritance


def fork(
    actor: Actor, task: UUID, seq: int, reason: str = "", idempotency_key: str | None = None
) -> UUID:
    """The new task. `seq` is the first event that it does not inherit."""
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    id = uuid4() if idempotency_key is None else derived_id(f"fork {task}", actor, idempotency_key)
    if Task.objects.filter(id=id).exists():
        return id
    inheritance.check_settled(source := tables.load(task))
    history = inheritance.history_before(source, seq)

    def decide(draft: TaskDraft) -> None:
        if not Task.objects.filter(id=id).exists():
            inheritance.check_settled(draft.state)
            if draft.state.task.seq != source.task.seq:
                inheritance.check_nothing_undone(history)
            draft.add(f.TaskForked(fork=id, seq=seq), reason=text(reason.strip()))
            draft.in_transaction(functools.partial(_create, actor, id, history, seq, draft.state))

    with history.secrets.activated():
        writer.append(writer.FromTables(task), actor.id, decide)
    return id


def _create(actor: Actor, id: UUID, history: History, seq: int, source: State) -> None:
    then, saved = history.current().task, history.saved()
    creation.create(
        id,
        actor.id,
        creation.definition(then.agent),
        saved.state,
        functools.partial(_inherit, history, source),
        origin=f.Origin(kind="fork", task=then.id, seq=seq),
        state_version=saved.version,
        continuation=saved.continuation,
        on_behalf_of=then.on_behalf_of,
        requesters=then.requesters,
        hops=then.hops,
        remote=then.remote,
        format=then.format,
    )


def _inherit(history: History, source: State, draft: TaskDraft) -> None:
    pieces = Pieces()
    if described := history.current().task.case or source.task.case:
        case = cases.Case.of(history.part(described))
        latest = cases.Case.of(history.part(source.task.case or described))
        taken = case.key and cases.live(source.task.agent, case.key).exists()
        own = {"key": None if taken else case.key, "subjects": latest.subjects}
        cases.change(draft, asdict(case) | own)
    for annotation in history.replay.annotations.values():
        if isinstance(annotation, f.PatchChecked):
            draft.add(annotation)
    carrying.values(draft, history)
    answers = inheritance.answers(history)
    validated.inherit(draft, history, answers)
    for address, answer in answers.items():
        record = history.replay.records[address]
        inherited = f.CallInherited(
            address=address,
            name=record.name,
            kind=record.kind,
            source_seq=answer.order,
            code=answer.code if isinstance(answer, Raise) else None,
            typed=not isinstance(answer, Raise) and answer.typed_by_person,
            optional=isinstance(record.facts, f.CallInherited) and record.facts.optional,
        )
        whole = history.part(record.arguments)
        secret = _secret_members(whole, history.part(record.arguments, secrets=False))
        parts = {
            "arguments": pieces.pack(draft, carrying.part(draft, history, record.arguments)),
            "sent": answer.edited and draft.hide(answer.edited, secret),
        }
        if isinstance(answer, Raise):
            error = codec.encode({"type": answer.type, "message": answer.message})
            parts["error"] = carrying.error(draft, history, record, error)
        elif record.kind == "step":
            result = carrying.part(draft, history, record.facts.parts["result"])
            parts["result"] = pieces.pack(draft, result)
        else:
            parts["result"] = pieces.pack(draft, draft.hide_echoes(answer.value, whole, secret))
        draft.add(inherited, ref=None, **parts)


def _secret_members(whole: bytes, shown: bytes) -> list[str]:
    if whole == shown:
        return []
    public = packing.members(shown)
    return [name for name, value in packing.members(whole).items() if public.get(name) != value]
