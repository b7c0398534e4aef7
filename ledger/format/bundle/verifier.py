"""Checks a bundle with nothing but the auditor's key. No key that the bundle offers is trusted."""

import contextlib
import functools
import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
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
from ledger.format.findings import MOST_KEPT, Findings
from ledger.format.records import Malformed, reader
from ledger.format.tlog import checkpoints, merkle, notes
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.notes import Unproven, VerifierKey

T = TypeVar("T")

Listener = Callable[[chains.Chain], None]
"""Hears of each chain that holds."""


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
    counts: Counter[effects.Kind] = field(default_factory=Counter)
    irregularities: list[effects.Irregularity] = field(default_factory=list)
    last_at: datetime | None = None
    """The time of the log's last event, if the range runs to it."""
    roots: dict[int, bytes] = field(default_factory=dict)
    policies: int | None = None
    """How many versions of the policy it has, if the system chain holds."""
    latest_policy: tuple[int, UUID] = (0, SYSTEM)
    """The latest version that any call ran under, and that call's task."""

    def hear(self, chain: chains.Chain) -> None:
        self.calls += len(chain.intents)
        if chain.id == SYSTEM:
            self.policies = chain.policies_applied
        if (needed := max(chain.policies.values(), default=0)) > self.latest_policy[0]:
            self.latest_policy = needed, chain.id
        for irregularity in effects.irregularities(chain):
            self.counts[irregularity.kind] += 1
            if len(self.irregularities) < MOST_KEPT:
                self.irregularities.append(irregularity)

    def include(self, later: "Conclusion") -> None:
        self.found.include(later.found)
        self.calls += later.calls
        self.counts += later.counts
        self.irregularities = (self.irregularities + later.irregularities)[:MOST_KEPT]
        self.latest_policy = max(
            self.latest_policy, later.latest_policy, key=lambda found: found[0]
        )

    @property
    def totals(self) -> str:
        return f"Tasks: {self.found.tasks:,}. Events: {self.found.events:,}. Calls: {self.calls:,}."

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
    _refuse_inflated(archive, manifest)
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
    """The evidence against a checkpoint that is already trusted, with the root at `size`."""
    conclusion = None if listener else _in_halves(archive, manifest, at, size)
    conclusion = conclusion or _examine(archive, manifest, at, size, layout.WHOLE, listener)
    version, task = conclusion.latest_policy
    if conclusion.policies is not None and conclusion.policies < version:
        conclusion.found.add(
            Damaged(task, None, "withheld", "a policy that it ran under is left out")
        )
    return conclusion


def _examine(
    archive: Archive,
    manifest: layout.Manifest,
    at: Checkpoint,
    size: int | None,
    chain_range: layout.ChainRange,
    listener: Listener | None = None,
) -> Conclusion:
    conclusion = Conclusion(manifest, at)
    with contextlib.closing(
        Leaves(archive, manifest.range, conclusion.found, chain_range)
    ) as leaves:
        leaves.read(at, manifest.scope, size)
        conclusion.last_at = leaves.last_at
        conclusion.roots = leaves.roots | {0: merkle.EMPTY_ROOT, at.size: at.root}
        headers = leaves.by_chain()
        for chain in chains.check_all(
            archive, manifest, at, headers, conclusion.found, chain_range
        ):
            conclusion.hear(chain)
            if listener:
                listener(chain)
    return conclusion


def _in_halves(
    archive: Archive, manifest: layout.Manifest, at: Checkpoint, size: int | None
) -> Conclusion | None:
    """In two processes. None unless all is well, since only one pass can tell damage apart."""
    events = manifest.range.end - manifest.range.start if manifest.range else 0
    if not (archive.path and parallel.is_worth_it(events)):
        return None
    (conclusion, _), (later, digests) = parallel.map_slices(
        layout.HALVES,
        lambda chain_range: (_examine(archive, manifest, at, size, chain_range), {}),
        functools.partial(_examine_elsewhere, archive.path, archive.size, manifest, at),
        events=events,
    )
    conclusion.include(later)
    # The other half's headers are in the tree only if they are the ones that were hashed here.
    if conclusion.found.count or digests[layout.HEADERS] != archive.digest(layout.HEADERS):
        return None
    archive.digests |= digests
    return conclusion


def _examine_elsewhere(
    path: Path,
    most_bytes: int,
    manifest: layout.Manifest,
    at: Checkpoint,
    chain_range: layout.ChainRange,
) -> tuple[Conclusion, dict[str, layout.FileDigest]]:
    with contextlib.closing(Archive(path, most_bytes)) as archive:
        return _examine(archive, manifest, at, None, chain_range), archive.digests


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
    if _signed(
        layout.SIGNATURE, lambda note: notes.read(note, keys)[0], archive
    ) != layout.statement(text):
        raise Damaged(SYSTEM, None, "file", f"{layout.MANIFEST} was changed after the export")
    return manifest, keys


def _signed(name: str, read: Callable[[str], T], archive: Archive) -> T:
    try:
        return read(archive.small(name).decode(errors="replace"))
    except Unproven as fault:
        detail = f"{name} proves nothing, since {fault}"
        raise Damaged(SYSTEM, None, "signature", detail) from None


def _refuse_inflated(archive: Archive, manifest: layout.Manifest) -> None:
    """A file that was only edited is read all the same, to say what was done to it."""
    for name in (*layout.EVIDENCE, *layout.REPORTS):
        signed, size = (
            manifest.files[name].size if name in manifest.files else 0,
            archive.size_of(name),
        )
        if size and size > 2 * signed + (1 << 20):
            raise UnreadableBundle(
                f"Its {name} would unpack to {size:,} bytes, but {signed:,} were signed."
            )


def _require_extended(
    at: Checkpoint, old: Checkpoint, roots: dict[int, bytes], proof: str | None
) -> None:
    first, later = (at, old) if old.size > at.size else (old, at)
    if old.size in roots:
        fits = roots[old.size] == old.root
    elif first is at and old.origin != at.origin:
        fits = False
    else:
        path = _path(proof, first, later, is_newer=first is at)
        fits = merkle.check_consistency(first.size, first.root, later.size, later.root, path)
    if not fits:
        detail = f"with {at.size:,} events, it does not fit the kept checkpoint of {old.size:,}"
        restored = ", which is from before or after a restore" if old.origin != at.origin else ""
        raise Damaged(SYSTEM, None, "checkpoint", detail + restored)


def _path(
    proof: str | None, first: Checkpoint, later: Checkpoint, *, is_newer: bool
) -> Sequence[bytes]:
    with contextlib.suppress(Unproven):
        size, path = checkpoints.read_consistency(f"{proof}\n")
        if size == first.size:
            return path
    why = "has more events: either it is newer, or the log went back" if is_newer else "is older"
    raise UnreadableBundle(
        f"The kept checkpoint is outside its range, and {why}. So --proof must name a file with "
        f"the output of `counterfoil proof consistency {first.size} {later.size}`."
    )
