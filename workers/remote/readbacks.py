"""Hands a remote task's readbacks to its own process. As on a worker, they need no lease."""

from collections.abc import Collection
from uuid import UUID

from counterfoil.protocol import ReadBack, ReadbackResult
from ledger.format.state import IntentState
from ledger.store import reading, tables, writer
from ledger.store.draft import TaskDraft
from workers.engine.intents import readbacks
from workers.remote import moves
from workers.remote.holding import Caller


def next_due(caller: Caller, tools: Collection[str]) -> moves.Hook | moves.Ask:
    """For a call that the code will not make again, as in a task that has ended."""
    caller.checked()
    for intent in tables.load(caller.task).open_intents():
        if intent.tool in tools and (readback := begin(caller, intent)):
            return readback
    return moves.Ask()


def begin(caller: Caller, intent: IntentState) -> moves.Hook | None:
    def decide(draft: TaskDraft) -> IntentState:
        if draft.state.intents[intent.id].reader != caller.worker:
            readbacks.begin(draft, intent.id, caller.worker)
        return draft.state.intents[intent.id]

    if intent.next != "readback":
        return None
    intent = writer.append(writer.FromTables(caller.task, intent.id), caller.actor.id, decide)
    if not (intent.next == "readback" and intent.reader == caller.worker and intent.read_at):
        return None
    attempt = intent.attempts_in("in_doubt")[-1].number
    arguments = reading.part(intent.task, intent.arguments, secrets=True)
    content = [str(intent.id), attempt, intent.read_at.timestamp()]
    work = ReadBack(arguments, str(intent.id), attempt)
    return moves.Hook(work, intent.tool, moves.ticket(caller.task, "readback", content))


def record(caller: Caller, ticket: str, answer: ReadbackResult) -> moves.Ask:
    """The ticket dates the answer, so that an old "absent" cannot pass for a new one."""
    caller.checked()
    named, attempt, asked_at = moves.read_ticket(caller.task, "readback", ticket)

    def decide(draft: TaskDraft) -> None:
        intent = draft.state.intents[UUID(named)]
        if intent.read_at and intent.read_at.timestamp() == asked_at:
            readbacks.record(draft, intent.id, attempt, intent.read_at, answer)

    writer.append(writer.FromTables(caller.task, UUID(named)), caller.actor.id, decide)
    return moves.Ask()
