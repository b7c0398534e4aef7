"""What an agent records in passing. A deploy may add or remove these under a waiting task."""

from counterfoil import codec
from counterfoil.protocol import Operation, Request, Return
from ledger.format import facts as f
from ledger.store import cases
from workers.engine.operations import validated
from workers.engine.operations.context import OperationContext
from workers.engine.replay.matching import Replay


def is_annotation(request: Request) -> bool:
    return isinstance(request, Operation) and "+" in request.address


def passed_over(replay: Replay, request: Request) -> Return | None:
    """A remark that new code makes about the past is not recorded, as if it were news."""
    if request.name.startswith("validated."):
        return validated.not_recorded(replay, request)
    is_remark = is_annotation(request) and request.name not in ("patched", "timer")
    return Return(b"null") if is_remark and replay.has_passed(request.address) else None


def note(call: OperationContext) -> None:
    noted = f.NoteRecorded(address=call.operation.address)
    call.draft.add(noted, text=codec.encode(call.options["text"]))


def patched(call: OperationContext) -> None:
    active, marker = not call.history.replay.is_behind(), call.options["marker"]
    call.draft.add(f.PatchChecked(address=call.operation.address, marker=marker, active=active))


def case(call: OperationContext) -> None:
    # The index keeps stages and labels in clear, so a secret in one is blanked for good.
    blanked = codec.plain(call.draft.secrets.blank(call.operation.options))
    in_clear = {name: blanked[name] for name in ("title", "stage", "labels") if name in blanked}
    cases.change(call.draft, call.options | in_clear, call.operation.address)
