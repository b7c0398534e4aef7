"""Forks a task. `workers.engine.tasks.inheritance` explains what a fork inherits."""

import functools
from dataclasses import asdict
from uuid import UUID, uuid4

from counterfoil import codec
from counterfoil.protocol import Raise
from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format import packing
from ledger.format.records import replace
from ledger.format.state import State
from ledger.format.tool_secrets import ToolSecretFinder
from ledger.models import Task
from ledger.store import cases, reading, tables, writer
from ledger.store.draft import TaskDraft, text
from ledger.store.pieces import Pieces
from workers.actions.starting import derived_id
from workers.engine.operations import markers
from workers.engine.replay.history import History
from workers.engine.tasks import creation, inheritance


def fork(
    actor: Actor, task: UUID, seq: int, reason: str = "", idempotency_key: str | None = None
) -> UUID:
    """Returns the new task's id. `seq` is the first event that it does not inherit."""
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    id = derived_id(f"fork {task}", actor, idempotency_key) or uuid4()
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
    for marker in history.replay.markers.values():
        if isinstance(marker, f.PatchChecked):
            draft.add(marker)
        elif isinstance(marker, f.ConversationRecorded):
            value = _copy(draft, history, marker.parts["value"])
            draft.add(replace(marker, parts={}), value=value)
    # A framework's guard makes its ids and timestamps from a seed and times at side addresses.
    for address, record in history.replay.records.items():
        is_from_guard = "+" in address and record.name in ("now", "uuid")
        if is_from_guard and isinstance(record.facts, f.ValueRecorded):
            values = {name: history.part(part) for name, part in record.facts.parts.items()}
            draft.add(replace(record.facts, parts={}), ref=None, **values)
    answers = inheritance.answers(history)
    markers.inherit_validated(draft, history, answers)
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
            "arguments": pieces.pack(draft, _copy(draft, history, record.arguments)),
            "sent": answer.edited and draft.hide(answer.edited, secret),
        }
        if isinstance(answer, Raise):
            error = codec.encode({"type": answer.type, "message": answer.message})
            finder, stored = ToolSecretFinder(()), record.facts.parts.get("error")
            if stored and history.part(stored) != history.part(stored, secrets=False):
                finder.recall(history.stored)  # The source's error quoted a secret.
            parts["error"] = draft.hide_found(error, finder)
        elif record.kind == "step":
            result = _copy(draft, history, record.facts.parts["result"])
            parts["result"] = pieces.pack(draft, result)
        else:
            parts["result"] = pieces.pack(draft, draft.hide_echoes(answer.value, whole, secret))
        draft.add(inherited, ref=None, **parts)


def _copy(draft: TaskDraft, source: History, commitment: str) -> bytes:
    """The part to store for one of the source's values, with the same secrets withheld."""
    parts: dict[str, bytes] = {}
    reading.part(source.task, commitment, parts, secrets=True)  # This fills `parts`.
    return draft.copy(commitment, parts)


def _secret_members(whole: bytes, shown: bytes) -> list[str]:
    if whole == shown:
        return []
    public = packing.members(shown)
    return [name for name, value in packing.members(whole).items() if public.get(name) != value]
