"""The last checkpoint, kept outside the database, so that a database which went back is noticed.

A kept checkpoint is replaced only by one that extends it.
"""

from collections.abc import Iterable
from pathlib import Path

from django.conf import settings

from ledger.format.events import SYSTEM, Damaged
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.notes import Unproven
from ledger.sealing import tree
from ledger.store import durability, files, keyfile

_LONGEST = 64 * 1024


def path(folder: Path) -> Path:
    return folder / f"{keyfile.keys().log}.checkpoint"


def folders() -> list[Path]:
    """The home, and the folder that checkpoints are copied to, if there is one."""
    return [settings.HOME, *filter(None, [settings.CHECKPOINT_FOLDER])]


def read(folder: Path) -> Checkpoint | None:
    try:
        with path(folder).open(encoding="utf-8-sig", errors="replace") as file:
            return tree.open_note(file.read(_LONGEST))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Unproven as fault:
        detail = f"the checkpoint kept in {path(folder)} cannot be used, since {fault}"
        raise Damaged(SYSTEM, None, "checkpoint", detail) from None


def read_all(among: Iterable[Path]) -> dict[Path, Checkpoint]:
    """Read these before the head. Otherwise a sealer could make one of them newer than it."""
    return {folder: kept for folder in among if (kept := read(folder))}


def require_extended(head: Checkpoint, kept: dict[Path, Checkpoint]) -> None:
    for folder, old in kept.items():
        if not tree.extends(head, old):
            detail = (
                f"the database, with {head.size:,} sealed events, does not extend the checkpoint "
                f"of {old.size:,} kept in {path(folder)}"
            )
            raise Damaged(SYSTEM, None, "checkpoint", detail)


def check(among: Iterable[Path]) -> Checkpoint:
    """The database's head, or `Damaged` unless it extends what each of these folders keeps."""
    kept = read_all(among)
    tree.frontier(head := tree.head())
    require_extended(head, kept)
    return head


def advance(folder: Path) -> Checkpoint:
    """Save the latest checkpoint in this folder. Call it outside any transaction."""
    with files.locked(path(folder)):
        kept = read_all([folder])
        require_extended(head := tree.head(), kept)
        if kept.get(folder) != head:
            durability.confirm()  # Or a failover could take back a checkpoint that was published.
            files.write(path(folder), head.note, mode=0o644)
    return head


def replace(folder: Path) -> None:
    """Overwrite the kept checkpoint without checking it. Only an accepted restore may do this."""
    with files.locked(path(folder)):
        files.write(path(folder), tree.head().note, mode=0o644)
