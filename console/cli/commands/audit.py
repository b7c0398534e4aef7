"""Commands that check and prove the live ledger, and change its keys."""

import sys

import ledger.verify
from approvals.stops import integrity, restores
from console.cli.commands import progress
from ledger.access.actors import COMMAND_LINE
from ledger.format.plurals import counted
from ledger.sealing import proofs, rotation, sealer, tree
from ledger.store import keyfile
from ledger.verify import rebuilding
from workers.actions import restoring
from workers.health import rollups
from workers.register import keeping
from workers.search import task_search, word_index


def verify() -> int:
    with progress.shown("Checking") as show:
        found = ledger.verify.verify(show)
    progress.print_findings(found)
    if found.count:
        print(f"The ledger is NOT intact. Findings: {found.count:,}. Tasks: {found.tasks:,}.")
        return 1
    print(f"The ledger is intact. Tasks: {found.tasks:,}. Events: {found.events:,}.")
    return 0


def rebuild() -> int:
    with progress.shown("Comparing") as show:
        done = rebuilding.rebuild(COMMAND_LINE, show)
        rollups.rebuild(COMMAND_LINE)
        word_index.rebuild(COMMAND_LINE)
        keeping.rebuild(COMMAND_LINE)
    progress.print_findings(done.left)
    print(f"Chains whose rows were restored from their events: {done.repaired:,}.")
    if done.left.count:
        print(f"Chains whose events are damaged, which needs a backup: {done.left.count:,}.")
    return int(done.left.count > 0)


def key(every: bool) -> None:
    print(*(tree.keys() if every else [list(tree.keys())[-1]]), sep="\n")


def checkpoint() -> None:
    integrity.check(COMMAND_LINE.id)
    _print_exactly(sealer.seal(COMMAND_LINE.id).note)


def inclusion(task: str, seq: int) -> None:
    chain = task_search.task_id(COMMAND_LINE, task)
    _print_exactly(proofs.inclusion(COMMAND_LINE, chain, seq).text)


def consistency(old_size: int, size: int | None) -> None:
    _print_exactly(proofs.consistency(old_size, size))


def rotate_signing() -> None:
    integrity.check(COMMAND_LINE.id)
    print(rotation.rotate_signing(COMMAND_LINE))
    _remind("This key signs from now on, and the one before it endorses it.")


def rotate_encryption(prepare: bool) -> None:
    if prepare:
        _remind(f"Key {rotation.prepare_encryption(COMMAND_LINE)} is ready, and not yet in use.")
    else:
        _remind(f"Key {rotation.rotate_encryption(COMMAND_LINE)} encrypts from now on.")


def accept_restore(reason: str, force: bool) -> None:
    done = restoring.accept(COMMAND_LINE, reason, force=force)
    known = done.last_known.size if done.last_known else 0
    old = f"The old had {known:,}." if known > done.kept else "How many were lost is not known."
    print(f"A new log has begun with the backup's {counted(done.kept, 'sealed event')}. {old}")
    print(
        f"Tasks paused for review: {done.paused:,}. Approvals to be given again: {done.voided:,}."
    )
    for task in done.unreadable:
        print(f"Task {task} cannot be read, so it was not paused. Run: counterfoil rebuild")
    _remind("Tools may run again. Before you resume a task, check what it did after the backup.")
    print(restores.ADVICE)


def close_restore(reason: str) -> None:
    integrity.check(COMMAND_LINE.id)  # This may be the first process since the restore.
    restores.close(COMMAND_LINE, reason)
    print("The restore is closed. Calls that are already in doubt must still be settled.")


def _remind(news: str) -> None:
    print(f"{news} Back up {keyfile.path()}, and copy it to any other machine.", file=sys.stderr)


def _print_exactly(note: str) -> None:
    sys.stdout.buffer.write(note.encode())  # A signed note is UTF-8, whatever the locale.
