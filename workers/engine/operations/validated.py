"""Records a task's input, a saved state or a person's typed value as it was after validation.

Each is a marker, so that a replay gets the same value without running the validators again.
"""

from collections.abc import Collection
from uuid import UUID

from counterfoil import codec
from counterfoil.hosting import VALIDATED_GET
from counterfoil.protocol import Request, Return
from ledger.format import facts as f
from ledger.format import packing
from ledger.models import Event
from ledger.store import reading
from ledger.store.draft import TaskDraft
from workers.engine.operations.context import OperationContext
from workers.engine.replay.history import History
from workers.engine.replay.matching import Replay


def record(call: OperationContext) -> None:
    operation = call.operation
    _add(call.draft, operation.address, operation.arguments, operation.options)


def _add(draft: TaskDraft, address: str, values: bytes, about: bytes) -> None:
    hidden = draft.hide(values, codec.plain(about)["secret"])
    draft.add(f.ValueValidated(address=address), values=hidden, about=about)


def not_recorded(replay: Replay, request: Request) -> Return | None:
    """Answer a look-up that found nothing: null if the task is past this point, or else false."""
    if request.name != VALIDATED_GET:
        return None
    # The input comes before every call, including those of other branches.
    is_past = replay.is_behind() if "+input." in request.address else False
    return Return(b"null" if is_past or replay.has_passed(request.address) else b"false")


def inherit(draft: TaskDraft, history: History, inherited: Collection[str]) -> None:
    """Give a fork its source's records, except those that follow a call which it will make anew."""
    records = {
        address: marker
        for address, marker in history.replay.markers.items()
        if isinstance(marker, f.ValueValidated)
        and ((call := address.partition("+")[0]).endswith("/0") or call in inherited)
    }
    # Even a fork from before the input was validated is a fork of that same input.
    start = f"{history.current().task.continuation}/0/0+"
    if not any(address.startswith(f"{start}input.") for address in records):
        records |= {facts.address: facts for facts in _recorded(history.task, start)}
    for address, facts in records.items():
        values, about = (history.part(facts.parts[name]) for name in ("values", "about"))
        _add(draft, address, values, about)


def result_at(task: UUID, address: str) -> bytes | None:
    """What the agent got for the result that a person typed for this call, if that is recorded."""
    for facts in _recorded(task, f"{address}+typed.")[-1:]:
        values = reading.part(task, facts.parts["values"], secrets=True)
        return packing.members(values).get("value")
    return None


def _recorded(task: UUID, prefix: str) -> list[f.ValueValidated]:
    """The task's records whose addresses begin so, from its whole history."""
    events = Event.objects.filter(chain=task, type=f.ValueValidated.TYPE).order_by("seq")
    found = (reading.event(task, seq).facts for seq in events.values_list("seq", flat=True))
    return [
        facts
        for facts in found
        if isinstance(facts, f.ValueValidated) and facts.address.startswith(prefix)
    ]
