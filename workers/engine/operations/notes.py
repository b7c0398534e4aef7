"""Records markers: notes, patches and case details. A deploy may add or remove them."""

from counterfoil import codec
from counterfoil.protocol import Operation, Request, Return
from ledger.format import facts as f
from ledger.store import cases
from workers.engine.operations import validated
from workers.engine.operations.context import OperationContext
from workers.engine.replay.matching import Replay


def is_marker(request: Request) -> bool:
    return isinstance(request, Operation) and "+" in request.address


def passed_over(replay: Replay, request: Request) -> Return | None:
    """Answer a marker that new code adds at a point already passed, without recording it."""
    if request.name.startswith("validated."):
        return validated.not_recorded(replay, request)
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
