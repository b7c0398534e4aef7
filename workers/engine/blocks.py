"""Stops a task that cannot safely go on, and records why in words that a person can act on."""

from ledger.draft import TaskDraft, text
from ledger.pure import facts as f
from ledger.pure.events import Damaged
from workers.engine.history import Diverged


def block(draft: TaskDraft, error: Diverged | Damaged) -> None:
    if isinstance(error, Damaged):
        advice = "Restore it from a backup and resume the task, or kill it."
        draft.add(f.TaskBlocked(why="damaged"), detail=text(f"{error} {advice}"))
        return
    recorded, found = error.recorded, error.found
    if isinstance(found, str):
        instead, requested = found, None
    elif (found.kind, found.name) == (recorded.kind, recorded.name):
        instead, requested = "called it with other arguments.", found.arguments
    else:
        instead, requested = f"called {found.kind} {found.name}.", found.arguments
    message = (
        f"At call {error.address} the ledger has {recorded.kind} {recorded.name}, but the code "
        f"{instead} Nothing was sent. Restore the earlier code and resume the task, or kill it."
    )
    draft.add(
        f.TaskBlocked(why="diverged", address=error.address),
        detail=text(message),
        recorded=recorded.arguments,
        requested=requested,
    )
