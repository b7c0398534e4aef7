"""Records markers, which a deploy may add or remove: notes, patches, case details and the like.

A task's input, a saved state and a person's typed value are recorded as markers too, as they were
after validation. So a replay gets the same value without running the validators again.
"""

from collections.abc import Collection
from uuid import UUID

from counterfoil import codec
from counterfoil.hosting import VALIDATED_GET
from counterfoil.protocol import Operation, Request, Return
from ledger.format import facts as f
from ledger.format import packing
from ledger.models import Event
from ledger.store import cases, reading
from ledger.store.draft import TaskDraft
from workers.engine.operations.context import OperationContext
from workers.engine.replay.history import History
from workers.engine.replay.matching import Replay


def is_marker(request: Request) -> bool:
    return isinstance(request, Operation) and "+" in request.address


def passed_over(replay: Replay, request: Request) -> Return | None:
    """Answer a marker that new code adds at a point already passed, without recording it."""
    if request.name == VALIDATED_GET:
        # No validation is recorded. Answer null if an earlier execution passed here, else false.
        # The input comes before every call, including those of other branches.
        is_past = "+input." in request.address and replay.is_behind()
        return Return(b"null" if is_past or replay.has_passed(request.address) else b"false")
    if is_marker(request) and request.name == "conversation.get":
        return Return(b"false")  # Null would mean that this execution may not write.
    if request.name.startswith("validated."):
        return None
    is_optional = is_marker(request) and request.name not in ("patched", "timer")
    return Return(b"null") if is_optional and replay.has_passed(request.address) else None


def note(call: OperationContext) -> None:
    noted = f.NoteRecorded(address=call.operation.address)
    call.draft.add(noted, text=codec.encode(call.options["text"]))


def patched(call: OperationContext) -> None:
    active, marker = not call.history.replay.is_behind(), call.options["marker"]
    call.draft.add(f.PatchChecked(address=call.operation.address, marker=marker, active=active))


def case(call: OperationContext) -> None:
    # The search index keeps these unencrypted, so any secret in them is removed for good.
    blanked = codec.plain(call.draft.secrets.blank(call.operation.options))
    in_clear = {name: blanked[name] for name in ("title", "stage", "labels") if name in blanked}
    cases.change(call.draft, call.options | in_clear, call.operation.address)


def validated(call: OperationContext) -> None:
    operation = call.operation
    _add_validated(call.draft, operation.address, operation.arguments, operation.options)


def _add_validated(draft: TaskDraft, address: str, values: bytes, about: bytes) -> None:
    hidden = draft.hide(values, codec.plain(about)["secret"])
    draft.add(f.ValueValidated(address=address), values=hidden, about=about)


def inherit_validated(draft: TaskDraft, history: History, inherited: Collection[str]) -> None:
    """Give a fork its source's validated values, except those of calls that it will make anew."""
    records = {
        address: marker
        for address, marker in history.replay.markers.items()
        if isinstance(marker, f.ValueValidated)
        and ((call := address.partition("+")[0]).endswith("/0") or call in inherited)
    }
    # Copy the validated input even if the fork's event comes before it.
    start = f"{history.current().task.continuation}/0/0+"
    if not any(address.startswith(f"{start}input.") for address in records):
        records |= {facts.address: facts for facts in _recorded(history.task, start)}
    for address, facts in records.items():
        values, about = (history.part(facts.parts[name]) for name in ("values", "about"))
        _add_validated(draft, address, values, about)


def validated_result(task: UUID, address: str) -> bytes | None:
    """What the agent got for the result that a person typed for this call, if that is recorded."""
    for facts in _recorded(task, f"{address}+typed.")[-1:]:
        values = reading.part(task, facts.parts["values"], secrets=True)
        return packing.members(values).get("value")
    return None


def _recorded(task: UUID, prefix: str) -> list[f.ValueValidated]:
    """The validated values whose addresses have this prefix, from the task's whole history."""
    events = Event.objects.filter(chain=task, type=f.ValueValidated.TYPE).order_by("seq")
    found = (reading.event(task, seq).facts for seq in events.values_list("seq", flat=True))
    return [
        facts
        for facts in found
        if isinstance(facts, f.ValueValidated) and facts.address.startswith(prefix)
    ]
