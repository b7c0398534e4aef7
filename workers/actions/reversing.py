"""The verdict "reversed": a call had its effect, and the effect was later taken back.

It sends nothing. The call gives up its business key, and no longer answers an equal call, so the
effect can be had again. A wind-up does not undo it, and a fork may not inherit it. Two things stay
as they were. A replay still gets the recorded answer, since the agent has acted on it. And the call
still counts against caps, since otherwise an operator could lift a limit that an admin has set.
"""

from uuid import UUID

from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import IntentState, State
from ledger.models import Intent
from ledger.store import reading, writer
from ledger.store.draft import TaskDraft, text


def reverse(actor: Actor, intent: UUID, reason: str) -> None:
    row = actor.get(Intent, intent)
    actor.require(May.RECONCILE, row.agent)

    def decide(draft: TaskDraft) -> None:
        current = draft.state.intents[intent]
        check_reversible(draft.state, current)
        if not reason.strip():
            raise Invalid("reason_required", "Say how you know that it was reversed.")
        draft.add(f.IntentReversed(intent=intent), reason=text(reason.strip()))
        created = reading.event(current.task, current.seq).facts
        if isinstance(created, f.IntentCreated) and (undone := created.undoes):
            draft.in_transaction(lambda: _stands_again(actor, undone, intent))

    writer.append(writer.FromTables(row.task, intent), actor.id, decide)


def check_reversible(state: State, intent: IntentState) -> None:
    if intent.status == "reversed":
        raise Conflict("not_reversible", "This call has already been marked as reversed.")
    if intent.is_open or not intent.result:
        status = intent.status.replace("_", " ")
        advice = " First say whether it happened." if intent.status == "in_doubt" else ""
        message = f"Only a call that took effect can be reversed, and this one is {status}."
        raise Conflict("not_reversible", message + advice)
    if intent.compensation in ("started", "done"):
        stage = "is being" if intent.compensation == "started" else "has already been"
        raise Conflict("not_reversible", f"This call {stage} undone by its compensation.")
    if intent.status == "succeeded" and intent.verification == "owed" and not state.task.ended:
        message = "The tool's own check of this call has not run yet. Wait for it, or end the task."
        raise Conflict("not_reversible", message)


def _stands_again(actor: Actor, effect: UUID, undoing: UUID) -> None:
    """The call that undid an effect was reversed. So that effect stands, and needs a person."""

    def decide(draft: TaskDraft) -> None:
        if draft.state.intents[effect].compensation in ("started", "done"):
            reason = text(f"Call {undoing}, which undid it, was reversed.")
            draft.add(f.CompensationEnded(intent=effect, undone=False), reason=reason)

    task = Intent.objects.values_list("task", flat=True).get(id=effect)
    writer.append(writer.FromTables(task, effect), actor.id, decide)
