"""Has a remote task's own process run its readbacks. As on a worker, they need no lease."""

from uuid import UUID

from counterfoil.protocol import messages as m
from ledger.access.actors import Actor
from ledger.format.state import IntentState
from ledger.store import reading, tables, writer
from ledger.store.draft import TaskDraft
from workers.engine.intents import readbacks
from workers.remote import decoding, tickets
from workers.remote.caller import Caller


def exchange(actor: Actor, task: UUID, body: m.ReadbackRequest) -> m.Instruction:
    """Record an answer, or else hand out a due readback of a call that the code will not repeat."""
    caller = Caller(actor, task, body)
    if body.answer:
        _record(caller, body.answer)
        return m.DoAsk(after=0)
    caller.authorize()
    for intent in tables.load(task).open_intents():
        if intent.tool in body.tools and (readback := begin(caller, intent)):
            return readback
    return m.DoAsk(after=0)


def begin(caller: Caller, intent: IntentState) -> m.DoReadBack | None:
    """Assign the intent's readback to the caller, if it is due and no other process has it."""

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
    content = [str(intent.id), attempt, intent.read_at.timestamp()]
    return m.DoReadBack(
        ticket=tickets.issue(caller.task, "readback", content),
        tool=intent.tool,
        arguments=caller.encode(reading.part(intent.task, intent.arguments, secrets=True)),
        key=intent.id,
        attempt=attempt,
    )


def _record(caller: Caller, answer: m.ReadbackAnswer) -> None:
    """The ticket says when the readback began, so that an old "absent" is not taken as new."""
    result = decoding.readback_result(answer, caller.body.encoding)
    caller.authorize()
    if (content := tickets.read(caller.task, "readback", answer.ticket)) is None:
        return
    id, attempt, began_at = UUID(content[0]), content[1], content[2]

    def decide(draft: TaskDraft) -> None:
        intent = draft.state.intents[id]
        if intent.read_at and intent.read_at.timestamp() == began_at:
            readbacks.record(draft, id, attempt, intent.read_at, result)

    writer.append(writer.FromTables(caller.task, id), caller.actor.id, decide)
