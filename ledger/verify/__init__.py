"""Checks the whole live ledger in one snapshot, so that it can run beside any amount of work."""

import functools
from uuid import UUID

import django

from ledger.format import authority, parallel
from ledger.format.authority import Authority
from ledger.format.events import SYSTEM, Damaged
from ledger.format.findings import Findings, Progress, no_progress
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.merkle import HASH_BYTES, Frontier
from ledger.sealing import tree, witness
from ledger.store import keyfile, reading
from ledger.store.database import snapshot
from ledger.store.queries.sealing import all_hashes
from ledger.store.queries.verification import export_snapshot
from ledger.verify import access_rows, chains, hooks
from ledger.verify.chains import check_task as check_task


def verify(progress: Progress = no_progress) -> Findings:
    found, kept = Findings(), {}
    try:
        kept = witness.read_all(witness.folders())
    except Damaged as damage:
        found.add(damage)

    def check_here(bounds: chains.Bounds | None) -> Findings:
        allowed = _authority(name, keyfile.keys().log)
        if bounds:
            return _check_range(bounds, allowed)
        try:
            _check_tree(head := tree.head())
            witness.require_extended(head, kept)
        except Damaged as damage:
            found.add(damage)
        for difference in access_rows.differences() if allowed else ():
            found.add(difference)
        for fault in hooks.check_totals() if allowed else ():
            found.add(fault)
        for fault in hooks.check_register_figures():
            found.add(fault)
        return Findings()

    with snapshot():
        name, events = export_snapshot()
        todo = [None, *chains.ranges(events)]  # None stands for the log, which is checked here.
        results = parallel.map_slices(
            todo,
            check_here,
            functools.partial(_check_elsewhere, name),
            events=events,
            prepare=django.setup,
        )
        for done, result in enumerate(results, 1):
            found.include(result)
            progress(done / len(todo))
    return found


def _check_elsewhere(name: str, bounds: chains.Bounds | None) -> Findings:
    assert bounds
    with snapshot(name):
        return _check_range(bounds, _authority(name, keyfile.keys().log))


def _check_range(bounds: chains.Bounds, allowed: Authority | None) -> Findings:
    found = chains.check_range(*bounds, allowed)
    damaged = {damage.chain for damage in found.damage}
    # The register rests on the system chain too, which says whose passkey signed a vote.
    for fault in hooks.check_register_entries(*bounds, damaged) if allowed else ():
        found.add(fault)
    return found


@functools.lru_cache(maxsize=1)
def _authority(snapshot: str, log: UUID) -> Authority | None:
    """Who was allowed what, or None if the system chain is damaged (reported separately)."""
    if any(isinstance(end, Damaged) for _, end in chains.fold_range(SYSTEM, SYSTEM, parts=False)):
        return None
    return Authority(reading.system_events(authority.TYPES, skip_damaged=True))


def _check_tree(head: Checkpoint) -> None:
    """Check that each stored hash follows from the leaves, and that they give the signed root."""
    frontier = Frontier()
    for index, hashes in all_hashes():
        if index != frontier.size:
            raise Damaged(SYSTEM, None, "tree", f"leaf {frontier.size} is missing")
        if tree.stored_hashes(frontier.append(hashes[:HASH_BYTES])) != hashes:
            raise Damaged(SYSTEM, None, "tree", f"the hashes up to leaf {index} were altered")
    if frontier.size != head.size:
        detail = f"it has {frontier.size:,} leaves, but {head.size:,} were signed"
        raise Damaged(SYSTEM, None, "tree", detail)
    if frontier.root != head.root:
        raise Damaged(SYSTEM, None, "signature", "its leaves are not those that were signed")
