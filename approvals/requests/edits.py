"""An approver's edit. It voids the request at once, and a worker then revises the call.

That takes a worker because only the tool's own code can give the new values their types, and work
out the business key, the summary and the before-state that go with them.
If the tool's hints or its `check_edit` hook refuse the edit, the call is asked again as it was.
"""

from collections.abc import Sequence
from uuid import UUID

from approvals.requests import lifecycle, votes
from counterfoil import codec
from counterfoil.codec import WITHHELD
from ledger import schemas
from ledger.access.actors import Actor
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import ApprovalState, IntentState
from ledger.models import Approval, Definition, Intent, Task
from ledger.store import reading
from ledger.store.draft import TaskDraft, text
from ledger.viewing import timeline

_MOST_EVENTS = 100


def propose(
    actor: Actor,
    approval: UUID,
    digest: str,
    changes: object,
    reason: str,
    stage: int | None = None,
) -> None:
    """Propose an edit. `changes` maps the names of some arguments to new values, as JSON."""

    def edit(draft: TaskDraft, request: ApprovalState) -> None:
        if (status := draft.state.task.status) in ("paused", "blocked"):
            raise Conflict("task_paused", f"The task is {status}. Resume it before you edit.")
        stored = _checked(draft.state.intents[request.intent], changes)
        if not reason.strip():
            raise Invalid("reason_required", "Say why you changed it, for the next approver.")
        lifecycle.void(draft, request.intent, "edit")
        proposed = f.EditProposed(intent=request.intent)
        draft.add(proposed, changes=stored, reason=text(reason.strip()))

    votes.decide(actor, approval, digest, stage, "edit", edit)


def refusals(actor: Actor, requests: Sequence[Approval]) -> dict[UUID, str]:
    """For each request whose edit a worker refused, the commitment of the reason."""
    void = [request for request in requests if request.status == "void"]
    others = Approval.objects.filter(intent__in=[request.intent for request in void])
    # A refused edit leaves the revision as it was, so only such requests need their events read.
    latest = {(row.intent, row.revision): row.id for row in others.order_by("seq")}
    found, types = {}, (f.EditRefused.TYPE, f.ApprovalRequested.TYPE)
    for request in void:
        if latest[request.intent, request.revision] != request.id:
            task, intent = actor.get(Task, request.task), actor.get(Intent, request.intent)
            entries = timeline.of_intent(actor, task, intent, types, _MOST_EVENTS, 0)
            after = next((entry.event for entry in entries if entry.seq > request.seq), None)
            if after and isinstance(after.facts, f.EditRefused):
                found[request.id] = after.facts.parts["reason"]
    return found


def _checked(intent: IntentState, changes: object) -> bytes:
    if not isinstance(changes, dict):
        raise Invalid("invalid_edit", 'Give the arguments to change by name, as in {"amount": 50}.')
    tool = Definition.objects.filter(version=intent.version).first()
    if tool:
        if secret := changes.keys() & tool.document["secret"]:
            raise Invalid("invalid_edit", f"{min(secret)} is secret, so it cannot be edited.")
        schema = {**tool.document["arguments"], "required": []}
        schemas.check(schema, changes, "invalid_edit", f"Tool {intent.tool} cannot take this")
    stored = schemas.encode(changes, "invalid_edit")
    if len(stored) > lifecycle.MAX_ARGUMENT_BYTES:
        raise Invalid("invalid_edit", "Arguments that a person must approve are limited to 1 MiB.")
    current = codec.plain(reading.part(intent.task, intent.arguments))
    wanted = codec.plain(stored)
    if current == WITHHELD:
        raise Invalid("invalid_edit", "All of its arguments are secret, so none can be edited.")
    if secret := [n for n in wanted if current.get(n) == WITHHELD and wanted[n] != WITHHELD]:
        raise Invalid("invalid_edit", f"{min(secret)} is secret, so it cannot be edited.")
    if all(name in current and repr(current[name]) == repr(wanted[name]) for name in wanted):
        raise Invalid("invalid_edit", "This changes nothing. Change an argument, or approve it.")
    return stored
