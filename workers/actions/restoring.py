"""Accepts, on the record, a database that was restored from a backup.

The restored ledger has forgotten effects that happened. So nothing that it holds goes on without a
person: unused approvals are asked for again, and unfinished tasks are paused. Once they are
resumed, the calls that they may have made are in doubt, until `restores.close`. Tools
stay stopped until the last commit, which makes this safe to interrupt and run again.
"""

import contextlib
from dataclasses import dataclass, field
from uuid import UUID

from django.conf import settings

from approvals.requests import lifecycle
from approvals.stops import integrity, restores
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.format.keys import Keyring
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.models import Task
from ledger.sealing import alarms, sealer, tree, witness
from ledger.store import keyfile, writer
from ledger.store.draft import TaskDraft, text
from workers.engine.intents import recovery
from workers.schedules import ticking

_REVIEW = "The ledger was restored from a backup. Check what this task did since, then resume it."


@dataclass
class AcceptedRestore:
    kept: int
    last_known: Checkpoint | None
    paused: int = 0
    voided: int = 0
    unreadable: list[UUID] = field(default_factory=list)


def accept(actor: Actor, reason: str, *, force: bool = False) -> AcceptedRestore:
    """With `force`, the restore is accepted even if nothing in the database shows one."""
    actor.require(May.ADMINISTER)
    if not reason.strip():
        raise Invalid("reason_required", "Say which backup was restored, and why.")
    done = AcceptedRestore(_own_head().size, _last_known())
    _require_halt(actor, force)
    for task in Task.objects.filter(ended=None).values_list("id", flat=True).iterator():
        try:
            done.voided += writer.append(writer.FromTables(task), actor.id, _pause_and_void)
            done.paused += 1
        except Damaged:
            done.unreadable.append(task)
    ticking.pass_over_missed(actor.id)
    with sealer.locked():
        writer.lock_system_chain()
        restores.begin(actor.id, "declared")  # Before signing, as it notes the head's date.
        alarms.close_all(actor.id, "restored", reason.strip())
        _begin_log(actor, reason.strip(), done.last_known)
        integrity.end_halt(actor, reason.strip())
    witness.replace(settings.HOME)
    for folder in witness.folders()[1:]:
        with contextlib.suppress(OSError):
            witness.replace(folder)
    sealer.seal(actor.id)
    return done


def _own_head() -> Checkpoint:
    """The signed head, which must match the tree. Signing a mismatch would hide tampering."""
    try:
        tree.frontier(head := tree.head())
        sealer.require_no_later_leaves(head)
    except Damaged as damage:
        raise Conflict(
            "not_a_backup", f"{damage} No backup is like that. Restore one, and accept it instead."
        ) from None
    return head


def _last_known() -> Checkpoint | None:
    found: list[Checkpoint] = []
    for folder in witness.folders():
        with contextlib.suppress(Damaged, OSError):
            found += witness.read_all([folder]).values()
    order = list(tree.keys())
    return max(found, key=lambda kept: (order.index(kept.key), kept.size), default=None)


def _require_halt(actor: Actor, force: bool) -> None:
    restores.detect(actor.id)
    try:
        witness.check(witness.folders())
    except Damaged as damage:
        integrity.halt(actor.id, damage)
    if alarms.in_force("diverged"):
        return
    if not (force or alarms.in_force("restored")):
        raise Conflict(
            "not_diverged",
            "Neither PostgreSQL nor a checkpoint kept here shows a restore. If there was one, "
            "add --force, or its tasks will repeat what they did after the backup.",
        )
    integrity.halt(actor.id, Damaged(SYSTEM, None, "checkpoint", "it is said to be from a backup"))


def _pause_and_void(draft: TaskDraft) -> int:
    """Pause the task and void its unused approvals. Returns how many it voided."""
    if not (draft.state.task.paused or draft.state.task.ended):
        draft.add(f.TaskPaused(), reason=text(_REVIEW))
    unused = [i.id for i in draft.state.open_intents() if lifecycle.live(draft, i.id)]
    for intent in unused:
        lifecycle.void(draft, intent, "restore")
        recovery.advance(draft, intent)
    return len(unused)


def _begin_log(actor: Actor, reason: str, last_known: Checkpoint | None) -> None:
    """Continue the log under a new key, so that no two checkpoints of one log ever disagree."""
    head = _own_head()
    keys = keyfile.change(Keyring.with_next_signer)
    restored = f.LogRestored(
        key=keys.signers[-1].verifier,
        endorsements=keys.endorsements_after(head.key),
        checkpoint=last_known.note if last_known else None,
        kept=head.size,
    )
    writer.record(actor.id, restored, reason=text(reason))
    sealer.sign(keys.signers[-1], tree.frontier(head))
