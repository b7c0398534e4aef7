"""Checks a bundle with nothing but the auditor's key. No key that the bundle offers is trusted.

Trust flows from that key in steps. A "match" is an event in the export's scope.
1. The key, or a successor that it endorsed, signed the manifest and the checkpoint.
2. The headers are one unbroken range of the log's leaves, and hash to the checkpoint (`leaves`).
   The range reaches past both ends of the period, so no match can have been left out. An extract
   has no range: inclusion proofs show that its events are sealed, but not that they are all.
3. Each header commits to its facts, and the facts to their parts. Every match must have both,
   unless a sealed erasure covers the part (`chains`).
4. Each task goes through the same fold that guards writes, so an attempt without its approval is
   damage. A signed vote is checked against its voter's passkeys. With a range, votes and other
   decisions are also checked against the roles of the time.
5. Each file is the one that the manifest lists. This comes late, since steps 2 to 4 can say which
   event was changed, and not only which file.
6. If the auditor kept an earlier checkpoint, this one extends it. Only this step can catch a
   history that the holder of the signing key rewrote.

Files are sorted by chain and read side by side, so only one task is in memory at a time.
"""

import contextlib
import functools
import json
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TypeVar
from uuid import UUID

from ledger.format import parallel
from ledger.format.bundle import chains, effects, layout
from ledger.format.bundle.archive import Archive, UnreadableBundle
from ledger.format.bundle.leaves import Leaves
from ledger.format.events import SYSTEM, Damaged
from ledger.format.facts import PolicyApplied
from ledger.format.findings import MOST_KEPT, Findings
from ledger.format.records import Malformed, reader
from ledger.format.tlog import checkpoints, merkle, notes
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.notes import Unproven, VerifierKey

T = TypeVar("T")

Listener = Callable[[chains.Chain], None]
"""Is called with each chain that is intact."""


@dataclass(frozen=True)
class KeptCheckpoint:
    """A checkpoint that the auditor kept, and a consistency proof from it, if they have one."""

    note: str
    proof: str | None = None


@dataclass
class Conclusion:
    manifest: layout.Manifest
    at: Checkpoint
    found: Findings = field(default_factory=Findings)
    calls: int = 0
    signed_votes: int = 0
    counts: Counter[effects.Kind] = field(default_factory=Counter)
    irregularities: list[effects.Irregularity] = field(default_factory=list)
    last_at: datetime | None = None
    """The time of the log's last event, if the range runs to it."""
    roots: dict[int, bytes] = field(default_factory=dict)
    policies: int | None = None
    """How many versions of the policy it has, if the system chain is intact."""
    latest_policy: tuple[int, UUID] = (0, SYSTEM)
    """The latest version that any call ran under, and that call's task."""

    def add(self, chain: chains.Chain) -> None:
        self.calls += sum(not is_earlier for _, is_earlier in chain.calls())
        for request in chain.state.approvals.values() if chain.state else ():
            if request.intent in chain.intents:
                self.signed_votes += sum(vote.signature is not None for vote in request.votes)
        if chain.id == SYSTEM:
            self.policies = sum(isinstance(e.facts, PolicyApplied) for e in chain.governing)
        if (needed := max(chain.policies.values(), default=0)) > self.latest_policy[0]:
            self.latest_policy = needed, chain.id
        for irregularity in effects.irregularities(chain):
            self.counts[irregularity.kind] += 1
            if len(self.irregularities) < MOST_KEPT:
                self.irregularities.append(irregularity)

    def include(self, later: "Conclusion") -> None:
        self.found.include(later.found)
        self.calls += later.calls
        self.signed_votes += later.signed_votes
        self.counts += later.counts
        self.irregularities = (self.irregularities + later.irregularities)[:MOST_KEPT]
        if later.latest_policy[0] > self.latest_policy[0]:
            self.latest_policy = later.latest_policy

    @property
    def totals(self) -> str:
        found = self.found
        signed = f" Votes signed with passkeys: {self.signed_votes:,}." if self.signed_votes else ""
        return f"Tasks: {found.tasks:,}. Events: {found.events:,}. Calls: {self.calls:,}.{signed}"

    @property
    def completeness(self) -> str:
        end = self.manifest.scope.end
        if self.manifest.range is None:
            return (
                "Completeness is not proven. This is an extract: each event in it is in the log, "
                "but other events or tasks may have been left out."
            )
        claim = "It is complete: no sealed event in its scope is left out"
        if self.last_at and (end is None or self.last_at < end + layout.MARGIN):
            return f"{claim}, up to the log's end at {self.last_at:%Y-%m-%d %H:%M:%S} UTC."
        return f"{claim}."


def verify(
    archive: Archive,
    trusted: Collection[VerifierKey],
    earlier: KeptCheckpoint | None = None,
    listener: Listener | None = None,
) -> Conclusion:
    """Raises `Damaged` if the keys did not sign it, or `UnreadableBundle`."""
    manifest, keys = _manifest(archive, trusted)
    # Refuse a zip bomb. A file that is only a little larger is read, to say what was changed.
    for name in (*layout.EVIDENCE, *layout.REPORTS):
        signed = manifest.files[name].size if name in manifest.files else 0
        size = archive.size_of(name)
        if size and size > 2 * signed + (1 << 20):
            message = f"Its {name} would unpack to {size:,} bytes, but {signed:,} were signed."
            raise UnreadableBundle(message)
    at = _signed(layout.CHECKPOINT, lambda note: checkpoints.read(note, keys), archive)
    try:
        old = checkpoints.read(earlier.note, keys) if earlier else None
    except Unproven as fault:
        raise UnreadableBundle(
            f"The earlier checkpoint cannot be used, since {fault}. If the signing key has changed "
            "since, give the key of that time too."
        ) from None
    conclusion = examine(archive, manifest, at, listener, old.size if old else None)
    if not conclusion.found.count:
        for name in (*layout.EVIDENCE, *layout.REPORTS):
            if archive.digest(name) != manifest.files.get(name):
                detail = f"{name} is missing, or was changed after the export"
                conclusion.found.add(Damaged(SYSTEM, None, "file", detail))
    if old and earlier and not conclusion.found.count:
        try:
            _require_extended(at, old, conclusion.roots, earlier.proof)
        except Damaged as damage:
            conclusion.found.add(damage)
    return conclusion


def examine(
    archive: Archive,
    manifest: layout.Manifest,
    at: Checkpoint,
    listener: Listener | None = None,
    size: int | None = None,
) -> Conclusion:
    """Check the evidence against a trusted checkpoint, and note the tree's root at `size`."""
    conclusion = None if listener else _in_halves(archive, manifest, at, size)
    conclusion = conclusion or _examine(archive, manifest, at, size, layout.WHOLE, listener)
    version, task = conclusion.latest_policy
    if conclusion.policies is not None and conclusion.policies < version:
        detail = "a policy that it ran under is left out"
        conclusion.found.add(Damaged(task, None, "withheld", detail))
    return conclusion


def _examine(
    archive: Archive,
    manifest: layout.Manifest,
    at: Checkpoint,
    size: int | None,
    ids: layout.ChainRange,
    listener: Listener | None = None,
) -> Conclusion:
    conclusion = Conclusion(manifest, at)
    with contextlib.closing(Leaves(archive, conclusion.found, ids)) as leaves:
        headers = leaves.read(manifest, at, size)
        conclusion.last_at = leaves.last_at
        conclusion.roots = leaves.roots | {0: merkle.EMPTY_ROOT, at.size: at.root}
        for chain in chains.check_all(archive, manifest, at, headers, conclusion.found, ids):
            conclusion.add(chain)
            if listener:
                listener(chain)
    return conclusion


def _in_halves(
    archive: Archive, manifest: layout.Manifest, at: Checkpoint, size: int | None
) -> Conclusion | None:
    """Check in two processes. On damage return None, since only a single pass can describe it."""
    events = manifest.range.end - manifest.range.start if manifest.range else 0
    if not (archive.path and parallel.is_worth_it(events)):
        return None
    (conclusion, _), (later, digests) = parallel.map_slices(
        layout.HALVES,
        lambda ids: (_examine(archive, manifest, at, size, ids), {}),
        functools.partial(_examine_elsewhere, archive.path, archive.size, manifest, at),
        events=events,
    )
    conclusion.include(later)
    # Only this process hashed the headers into the tree, so the other must have read the same.
    if conclusion.found.count or digests[layout.HEADERS] != archive.digest(layout.HEADERS):
        return None
    archive.digests |= digests
    return conclusion


def _examine_elsewhere(
    path: Path, most_bytes: int, manifest: layout.Manifest, at: Checkpoint, ids: layout.ChainRange
) -> tuple[Conclusion, dict[str, layout.FileDigest]]:
    with contextlib.closing(Archive(path, most_bytes)) as archive:
        return _examine(archive, manifest, at, None, ids), archive.digests


def _manifest(
    archive: Archive, trusted: Collection[VerifierKey]
) -> tuple[layout.Manifest, list[VerifierKey]]:
    text = archive.small(layout.MANIFEST)
    try:
        if (format := json.loads(text)["format"]) != layout.FORMAT:
            raise UnreadableBundle(
                f"Its format is {format!r:.20}, not {layout.FORMAT}. Upgrade Counterfoil."
            )
        manifest = reader(layout.Manifest)(text)
    except (ValueError, LookupError, TypeError, *Malformed):
        raise UnreadableBundle(f"Its {layout.MANIFEST} is not a bundle's manifest.") from None
    keys = [key for first in trusted for key in notes.succession(first, manifest.endorsements)]
    statement, _ = _signed(layout.SIGNATURE, lambda note: notes.read(note, keys), archive)
    if statement != layout.statement(text):
        raise Damaged(SYSTEM, None, "file", f"{layout.MANIFEST} was changed after the export")
    return manifest, keys


def _signed(name: str, read: Callable[[str], T], archive: Archive) -> T:
    try:
        return read(archive.small(name).decode(errors="replace"))
    except Unproven as fault:
        detail = f"{name} proves nothing, since {fault}"
        raise Damaged(SYSTEM, None, "signature", detail) from None


def _require_extended(
    at: Checkpoint, old: Checkpoint, roots: dict[int, bytes], proof: str | None
) -> None:
    first, later = (at, old) if old.size > at.size else (old, at)
    if old.size in roots:
        fits = roots[old.size] == old.root
    elif first is at and old.origin != at.origin:
        fits = False
    else:
        try:
            size, path = checkpoints.read_consistency(f"{proof}\n")
        except Unproven:
            size, path = None, []
        if size != first.size:
            newer = "has more events: either it is newer, or the log went back"
            raise UnreadableBundle(
                f"The kept checkpoint is outside its range, and "
                f"{newer if first is at else 'is older'}. So --proof must name a file with "
                f"the output of `counterfoil proof consistency {first.size} {later.size}`."
            )
        fits = merkle.check_consistency(first.size, first.root, later.size, later.root, path)
    if not fits:
        detail = f"with {at.size:,} events, it does not fit the kept checkpoint of {old.size:,}"
        restored = ", which is from before or after a restore" if old.origin != at.origin else ""
        raise Damaged(SYSTEM, None, "checkpoint", detail + restored)
