"""Writes a bundle. Its report comes from the auditor's own verifier, run on the evidence in it."""

import contextlib
import hashlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO

import msgspec

from ledger.exports.evidence import Evidence
from ledger.format import facts as f
from ledger.format.bundle import layout, verifier
from ledger.format.bundle.archive import Archive
from ledger.format.bundle.report import ReportWriter
from ledger.format.events import Event
from ledger.format.findings import Progress, no_progress
from ledger.format.records import encode, replace
from ledger.format.tlog import notes
from ledger.sealing import sealer
from ledger.store import keyfile, writer
from ledger.store.database import snapshot


def write(request: Event, out: IO[bytes], progress: Progress = no_progress) -> verifier.Conclusion:
    """Write to `out`, an empty file that can be read back. Damage is returned, not raised."""
    assert isinstance(request.facts, f.ExportRequested)
    sealer.seal(request.header.actor)
    keys = keyfile.keys()
    with _scratch_files(layout.EVIDENCE) as files:
        with snapshot():
            evidence = Evidence(request)
            evidence.write(files, lambda done: progress(0.2 * done))
        manifest = layout.Manifest(
            format=layout.FORMAT,
            log=keys.log,
            export=request.facts.export,
            by=request.header.actor,
            at=request.header.at,
            scope=evidence.scope,
            range=evidence.range,
            endorsements=keys.endorsements_after(keys.signers[0].key),
            files=_pack(out, files),
        )
    with (
        contextlib.closing(ReportWriter()) as report,
        contextlib.closing(Archive(out, most_bytes=2**63)) as archive,
        _scratch_files(layout.REPORTS) as files,
    ):
        archive.progress = lambda done: progress(0.25 + 0.7 * done)
        conclusion = verifier.examine(archive, manifest, evidence.at, report.add)
        for name, file in files.items():
            report.write(name, conclusion, file)
        manifest = replace(manifest, files=manifest.files | _pack(out, files))
    text, signer = msgspec.json.format(encode(manifest)) + b"\n", keys.signers[-1]
    assert signer.seed
    with _opened(out) as bundle:
        bundle.writestr(layout.MANIFEST, text)
        signature = notes.sign(layout.statement(text), signer.key.name, signer.seed)
        bundle.writestr(layout.SIGNATURE, signature)
    finished = f.ExportFinished(
        export=manifest.export,
        size=evidence.at.size,
        digest=_measure(out).sha256,
        findings=conclusion.found.count,
    )
    writer.record(request.header.actor, finished)
    return conclusion


@contextlib.contextmanager
def _scratch_files(names: tuple[str, ...]) -> Iterator[dict[str, IO[bytes]]]:
    """Open files with no name on disk, so that even a killed process leaves no payload behind."""
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(tempfile.TemporaryFile()) for name in names}


def _opened(out: IO[bytes]) -> zipfile.ZipFile:
    return zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED, compresslevel=1)


def _pack(out: IO[bytes], files: Mapping[str, IO[bytes]]) -> dict[str, layout.FileDigest]:
    measured = {name: _measure(file) for name, file in files.items()}
    with _opened(out) as bundle:
        for name, file in files.items():
            with bundle.open(name, "w", force_zip64=measured[name].size > 2**30) as member:
                shutil.copyfileobj(file, member, 1 << 20)
    return measured


def _measure(file: IO[bytes]) -> layout.FileDigest:
    """Hash the file, and leave it at its start."""
    file.seek(0)
    digest, size = hashlib.file_digest(file, "sha256"), file.tell()  # type: ignore[call-overload]
    file.seek(0)
    return layout.FileDigest(size=size, sha256=digest.hexdigest())
