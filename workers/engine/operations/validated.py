"""What validation made of a task's input, a saved state or something that a person typed.

It is kept as an aside, so that a replay gets the same value and runs no validator again.
"""

from collections.abc import Collection
from uuid import UUID

from counterfoil import _codec
from counterfoil._protocol import Request, Return
from counterfoil._validated import GET
from ledger import reading
from ledger.draft import TaskDraft
from ledger.models import Event
from ledger.pure import facts as f
from ledger.pure import packing
from workers.engine.history import History
from workers.engine.operations.call import Call
from workers.engine.replay import Replay


def record(call: Call) -> None:
    operation = call.operation
    _add(call.draft, operation.address, operation.arguments, operation.options)


def _add(draft: TaskDraft, address: str, values: bytes, about: bytes) -> None:
    hidden = draft.hide(values, _codec.plain(about)["secret"])
    draft.add(f.ValueValidated(address=address), values=hidden, about=about)


def not_recorded(replay: Replay, request: Request) -> Return | None:
    """The answer to a look-up that found nothing: null if the task has gone past, or else false."""
    if request.name != GET:
        return None
    # The input comes before every call, including those of other branches.
    is_past = replay.is_behind() if "+input." in request.address else False
    return Return(b"null" if is_past or replay.has_passed(request.address) else b"false")


def inherit(draft: TaskDraft, history: History, inherited: Collection[str]) -> None:
    """Give a fork its source's records, except those that follow a call which it will make anew."""
    for address, aside in history.replay.asides.items():
        call = address.partition("+")[0]
        if isinstance(aside, f.ValueValidated) and (call.endswith("/0") or call in inherited):
            values, about = (history.part(aside.parts[name]) for name in ("values", "about"))
            _add(draft, address, values, about)


def result_at(task: UUID, address: str) -> bytes | None:
    """What the agent got for the result that a person typed for this call, if that is recorded."""
    events = Event.objects.filter(chain=task, type=f.ValueValidated.TYPE).order_by("-seq")
    for seq in events.values_list("seq", flat=True):
        facts = reading.event(task, seq).facts
        if isinstance(facts, f.ValueValidated) and facts.address.startswith(f"{address}+typed."):
            values = reading.part(task, facts.parts["values"], secrets=True)
            return packing.members(values).get("value")
    return None
