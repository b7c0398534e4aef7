"""Checks a bundle with nothing but the auditor's key. No key that the bundle offers is trusted."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from pydantic import ValidationError

from ledger.pure import checkpoints, merkle, notes
from ledger.pure.bundle import chains, effects, layout
from ledger.pure.bundle.archive import Archive, Unreadable
from ledger.pure.bundle.leaves import Leaves
from ledger.pure.checkpoints import Checkpoint
from ledger.pure.events import SYSTEM, Damaged
from ledger.pure.findings import MOST_KEPT, Findings
from ledger.pure.notes import Unproven, VerifierKey

T = TypeVar("T")

Listener = Callable[[chains.Chain], None]
"""Hears of each chain that holds."""


@dataclass(frozen=True)
class Earlier:
    """A checkpoint that the auditor kept, and a consistency proof from it, if they have one."""

    note: str
    proof: str | None = None


@dataclass
class Verdict:
    manifest: layout.Manifest
    at: Checkpoint
    found: Findings = field(default_factory=Findings)
    calls: int = 0
    counts: Counter[effects.Kind] = field(default_factory=Counter)
    irregularities: list[effects.Irregularity] = field(default_factory=list)
    last_at: datetime | None = None
    """The time of the log's last event, if the range runs to it."""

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
    earlier: Earlier | None = None,
    listener: Listener | None = None,
) -> Verdict:
    """Raises `Damaged` if the keys did not sign it, and `Unreadable` if it cannot be checked."""
    manifest, keys = _manifest(archive, trusted)
    _refuse_inflated(archive, manifest)
    at = _signed(layout.CHECKPOINT, lambda note: checkpoints.read(note, keys), archive)
    try:
        old = checkpoints.read(earlier.note, keys) if earlier else None
    except Unproven as fault:
        raise Unreadable(
            f"The earlier checkpoint cannot be used, since {fault}. If the signing key has changed "
            "since, give the key of that time too."
        ) from None
    verdict, roots = examine(archive, manifest, at, listener, old.size if old else None)
    if not verdict.found.count:
        for name in (*layout.EVIDENCE, *layout.REPORTS):
            if archive.digest(name) != manifest.files.get(name):
                detail = f"{name} is missing, or was changed after the export"
                verdict.found.add(Damaged(SYSTEM, None, "file", detail))
    if old and earlier and not verdict.found.count:
        try:
            _require_extended(at, old, roots, earlier.proof)
        except Damaged as damage:
            verdict.found.add(damage)
    return verdict


def examine(
    archive: Archive,
    manifest: layout.Manifest,
    at: Checkpoint,
    listener: Listener | None = None,
    size: int | None = None,
) -> tuple[Verdict, dict[int, bytes]]:
    """The evidence against a checkpoint that is already trusted, and the root at `size`."""
    verdict = Verdict(manifest, at)
    with contextlib.closing(Leaves(archive, manifest.range, verdict.found)) as leaves:
        leaves.read(at, manifest.scope, size)
        verdict.last_at = leaves.last_at
        for chain in chains.check_all(archive, manifest, at, leaves.by_chain(), verdict.found):
            verdict.calls += len(chain.intents)
            for irregularity in effects.irregularities(chain):
                verdict.counts[irregularity.kind] += 1
                if len(verdict.irregularities) < MOST_KEPT:
                    verdict.irregularities.append(irregularity)
            if listener:
                listener(chain)
    return verdict, leaves.roots | {0: merkle.EMPTY_ROOT, at.size: at.root}


def _manifest(
    archive: Archive, trusted: Collection[VerifierKey]
) -> tuple[layout.Manifest, list[VerifierKey]]:
    text = archive.small(layout.MANIFEST)
    try:
        if (format := json.loads(text)["format"]) != layout.FORMAT:
            raise Unreadable(
                f"Its format is {format!r:.20}, not {layout.FORMAT}. Upgrade Counterfoil."
            )
        manifest = layout.Manifest.model_validate_json(text)
    except (ValueError, ValidationError, LookupError, TypeError, RecursionError):
        raise Unreadable(f"Its {layout.MANIFEST} is not a bundle's manifest.") from None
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
            raise Unreadable(
                f"Its {name} would unpack to {size:,} bytes, but {signed:,} were signed."
            )


def _require_extended(
    at: Checkpoint, old: Checkpoint, roots: dict[int, bytes], proof: str | None
) -> None:
    if old.size > at.size:
        fits = False
    elif old.size in roots:
        fits = roots[old.size] == old.root
    else:
        path = _path(proof, old, at)
        fits = merkle.check_consistency(old.size, old.root, at.size, at.root, path)
    if not fits:
        detail = (
            f"with {at.size:,} events, it does not extend the earlier checkpoint of {old.size:,}"
        )
        restored = ", which is from before or after a restore" if old.origin != at.origin else ""
        raise Damaged(SYSTEM, None, "checkpoint", detail + restored)


def _path(proof: str | None, old: Checkpoint, at: Checkpoint) -> Sequence[bytes]:
    with contextlib.suppress(Unproven):
        old_size, path = checkpoints.read_consistency(f"{proof}\n")
        if old_size == old.size:
            return path
    raise Unreadable(
        "The earlier checkpoint is outside its range, so --proof must name a file with the output "
        f"of `counterfoil proof consistency {old.size} {at.size}`."
    )
