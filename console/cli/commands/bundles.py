"""Checks a bundle on an auditor's own machine. It loads no settings, and needs no database."""

import contextlib
from pathlib import Path

import charset_normalizer

from console.cli.commands import progress
from counterfoil.codec import reveal
from ledger.errors import StartupError
from ledger.format.bundle import archive, layout, verifier
from ledger.format.bundle.report import ReportWriter
from ledger.format.events import Damaged
from ledger.format.plurals import counted
from ledger.format.tlog.notes import Unproven, VerifierKey

_LONGEST = 1 << 20
_EXCEPTIONS_SHOWN = 50
_UNCHECKED = (
    "Its report is the exporter's own. To write one from the evidence, add --report FOLDER."
)


def verify(
    bundle: str,
    keys: list[str],
    kept: str | None,
    proof: str | None,
    report: str | None,
    max_gib: int | None,
) -> int:
    trusted = _keys(keys)
    if proof and not kept:
        raise StartupError("--proof leads from an earlier checkpoint. Name that with --checkpoint.")
    earlier = None
    if kept:
        earlier = verifier.KeptCheckpoint(_read(kept), _read(proof) if proof else None)
    most_bytes = max_gib << 30 if max_gib else archive.MOST_BYTES
    try:
        with (
            contextlib.closing(archive.Archive(Path(bundle), most_bytes)) as opened,
            contextlib.closing(ReportWriter()) as fresh,
            progress.shown("Checking") as opened.progress,
        ):
            conclusion = verifier.verify(opened, trusted, earlier, fresh.add if report else None)
            reports = _write(fresh, conclusion, Path(report)) if report else _UNCHECKED
    except archive.UnreadableBundle as fault:
        raise StartupError(f"{reveal(bundle)} could not be checked. {fault}") from None
    except Damaged as damage:
        print(f"{damage} [{damage.kind}]")
        print("The bundle is NOT intact, or the key is not this ledger's or is newer than it.")
        return 1
    if opened.extra_files:
        print(f"Not part of the bundle, and not checked: {', '.join(opened.extra_files[:10])}")
    return _print_conclusion(conclusion, kept is not None, reports)


def _print_conclusion(conclusion: verifier.Conclusion, extends: bool, reports: str) -> int:
    found = conclusion.found
    if found.count:
        progress.print_findings(found)
        print(f"The bundle is NOT intact. Findings: {found.count:,}.")
        return 1
    print(f"The bundle is intact. {conclusion.totals}")
    print(f"Its scope is {reveal(str(conclusion.manifest.scope))}.")
    print(conclusion.completeness)
    also = ", and fits the one that you kept" if extends else ""
    covered = counted(conclusion.at.size, "event")
    print(f"Its checkpoint covers {covered} of {conclusion.at.origin}{also}.")
    print(reports)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in conclusion.counts.items())
    print(f"Exceptions: {counts or 'none'}.")
    for kind, detail in conclusion.irregularities[:_EXCEPTIONS_SHOWN]:
        print(f"  {kind}: {reveal(detail)}")
    if conclusion.counts.total() > _EXCEPTIONS_SHOWN:
        print("  The report lists the rest.")
    return 0


def _keys(given: list[str]) -> list[VerifierKey]:
    advice = (
        "Get it from whoever runs the ledger, apart from the bundle: `counterfoil key` prints it."
    )
    words = []
    for key in given:
        with contextlib.suppress(OSError):
            key = _read(key) if Path(key).is_file() else key
        if key.strip() and "+" not in key and key in given:  # Every key has a plus sign.
            raise StartupError(f"{reveal(key[:200])} is neither a key nor a file. {advice}")
        words += key.split()
    if not words:
        raise StartupError(
            f"A bundle is checked against a key that you trust: add --key KEY. {advice}"
        )
    try:
        return [VerifierKey.parse(word.strip("\"'")) for word in words]
    except Unproven as fault:
        raise StartupError(f"The key cannot be used, since {fault}. {advice}") from None


def _read(name: str) -> str:
    """Read a key, checkpoint or proof, however an editor or a shell saved it."""
    try:
        with Path(name).open("rb") as file:
            data = file.read(_LONGEST)
    except OSError as error:
        raise StartupError(f"{reveal(name)} cannot be read: {error.strerror}.") from None
    text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16"]).best()
    if text is None:
        raise StartupError(f"{reveal(name)} is not Unicode text. Save it as UTF-8.")
    lines = str(text).strip().splitlines()
    return "".join(f"{line.strip()}\n" for line in lines)


def _write(fresh: ReportWriter, conclusion: verifier.Conclusion, folder: Path) -> str:
    """Write the report, and return a sentence that says whether the bundle's own agrees."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in layout.REPORTS:
            with (folder / name).open("wb") as file:
                fresh.write(name, conclusion, file)
    except OSError as error:
        raise StartupError(f"The report cannot be written to {folder}: {error.strerror}.") from None
    written = f"The report was written from the evidence to {reveal(str(folder))}."
    if differing := fresh.differing(conclusion.manifest):
        return f"{written} Rely on that one: the bundle's own {differing} DIFFERS from it."
    if conclusion.manifest.has_first_edition:
        return (
            f"{written} The bundle's own rows also fit the evidence, but are of the first edition, "
            "which shows each call as it stood at the export."
        )
    return written
