"""Stops a task that cannot safely go on, and records why in words that a person can act on."""

from ledger.draft import TaskDraft, text
from ledger.pure import facts as f
from ledger.pure.events import Damaged, TooNew
from workers.engine.budgets import Spent
from workers.engine.records import CallShown
from workers.engine.replay import Diverged
from workers.engine.work.reuse import WouldRepeat

Block = Diverged | Damaged | Spent | WouldRepeat


def block(draft: TaskDraft, error: Block) -> None:
    if isinstance(error, Spent):
        draft.add(f.TaskBlocked(why=error.why), detail=text(str(error)))
    elif isinstance(error, Damaged):
        fix = "Upgrade every worker" if isinstance(error, TooNew) else "Restore it from a backup"
        advice = f"{fix} and resume the task, or kill it."
        draft.add(f.TaskBlocked(why="damaged"), detail=text(f"{error} {advice}"))
    elif isinstance(error, WouldRepeat):
        error.block(draft)
    else:
        _block_diverged(draft, error)


def _block_diverged(draft: TaskDraft, error: Diverged) -> None:
    found, requested = error.found, None
    if not isinstance(found, str):
        requested = draft.hide(found.arguments, found.secret)
    blocked = f.TaskBlocked(
        why="diverged",
        address=error.address,
        parts={"recorded": error.recorded.arguments} if error.recorded else {},
    )
    advice = "Nothing was sent. Restore the earlier code and resume the task, or kill it."
    draft.add(blocked, detail=text(f"{difference(error)} {advice}"), requested=requested)


def difference(error: Diverged) -> str:
    record, found = error.recorded, error.found
    if record is None:
        return str(found)
    recorded = CallShown(record.kind, record.name, b"")
    if isinstance(found, str):
        instead = found
    elif str(asked := CallShown.of(found)) == str(recorded):
        instead = "called it with other arguments."
    else:
        instead = f"called {asked}."
    return f"At call {error.address} the ledger has {recorded}, but the code {instead}"
