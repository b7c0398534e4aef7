"""Stops a task that cannot safely go on, and records why in words that a person can act on."""

from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import Damaged, TooNew
from ledger.store import reading
from ledger.store.draft import TaskDraft, text
from workers.engine import steps
from workers.engine.budgets import BudgetExceeded
from workers.engine.drift import UnexplainedEffect
from workers.engine.replay import code_changes, differences
from workers.engine.replay.matching import Diverged
from workers.engine.replay.recorded_calls import CallSignature
from workers.engine.replay.reuse import WouldRepeat

Block = Diverged | Damaged | BudgetExceeded | WouldRepeat | UnexplainedEffect

_CAUSES = "the clock, random numbers, uuid4, a global, a setting, or a read outside a step"
_ADVICE: dict[bool | None, str] = {
    True: (
        "The agent's code has changed since that was recorded. Restore the earlier code and resume "
        "the task, or kill it."
    ),
    False: (
        "The agent's code has not changed since that was recorded, so it depends on something that "
        f"varies between runs. The usual causes are {_CAUSES}; a library may have changed too.\n\n"
        "Take such values from cf.now(), cf.random(), cf.uuid() or a step. To finish this task "
        "without repeating an effect, make that change in the first branch of a cf.patched(), have "
        "the other give the recorded value, and resume it. Otherwise cancel it and start a new "
        "task, which makes every call afresh."
    ),
    None: (
        "If a deploy changed these calls, roll it back and resume the task. Otherwise look for "
        f"something that varies between runs: {_CAUSES}."
    ),
}
"""Keyed by whether the code has changed, or None if that is unknown."""


def block(draft: TaskDraft, error: Block) -> None:
    if isinstance(error, BudgetExceeded):
        draft.add(f.TaskBlocked(why=error.why), detail=text(str(error)))
    elif isinstance(error, Damaged):
        fix = "Upgrade every worker" if isinstance(error, TooNew) else "Restore it from a backup"
        advice = f"{fix} and resume the task, or kill it."
        draft.add(f.TaskBlocked(why="damaged"), detail=text(f"{error} {advice}"))
    elif isinstance(error, WouldRepeat | UnexplainedEffect):
        error.block(draft)
    else:
        _block_diverged(draft, error)


def _block_diverged(draft: TaskDraft, error: Diverged) -> None:
    task, found, requested = draft.state.task, error.found, None
    if not isinstance(found, str):
        requested = draft.hide(found.arguments, found.secret)
        requested = draft.hide_found(requested, steps.secret_finder(found, {}))
    code = code_changes.code_at(task.id, task.seq + 1)
    changed = code_changes.has_changed(task.id, error.recorded, code)
    blocked = f.TaskBlocked(
        why="diverged",
        address=error.address,
        code_changed=changed,
        parts={"recorded": error.recorded.arguments} if error.recorded else {},
    )
    detail = f"{difference(task.id, error)} Nothing was sent.\n\n{_ADVICE[changed]}"
    draft.add(blocked, detail=text(detail), requested=requested)


def forecast(task: UUID, error: Diverged, code: str | None) -> str:
    """Why the task would be blocked under the code with that fingerprint, which has not run it."""
    said = difference(task, error)
    # Changed code needs no advice on rolling back, since it has not been deployed yet.
    if code_changes.has_changed(task, error.recorded, code) is False:
        return f"{said} {_ADVICE[False]}".replace("\n\n", " ")
    return said


def difference(task: UUID, error: Diverged) -> str:
    """Describe a divergence. This quotes arguments, so it is for readers of the payloads only."""
    record, found = error.recorded, error.found
    if record is None:
        return str(found)
    recorded = CallSignature(record.kind, record.name, b"")
    if isinstance(found, str):
        instead = found
    elif str(asked := CallSignature.of(found)) == str(recorded):
        instead = "called it with other arguments."
        whole, public = (
            reading.values([(task, record.arguments)], secrets=secrets).get(record.arguments)
            for secrets in (True, False)
        )
        if whole and public:
            instead += f" {differences.between(whole, public, found.arguments, found.secret)}"
    else:
        instead = f"called {asked}."
    return f"At call {error.address} the ledger has {recorded}, but the code {instead}".rstrip()
