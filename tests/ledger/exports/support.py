"""Makes bundles, and alters them as a third party or a dishonest exporter could."""

import hashlib
import io
import json
import zipfile

from ledger.exports import requests, writing
from ledger.format.bundle import layout, verifier
from ledger.format.bundle.archive import Archive
from ledger.format.tlog import notes
from ledger.store import keyfile
from tests.support.tasks import actor


class Bundle(dict):
    """A bundle's files by name."""

    @classmethod
    def of(cls, by=None, **scope):
        by = by or actor("auditor")
        writing.write(requests.record(by, requests.prepare(by, **scope)), out := io.BytesIO())
        return cls.unzipped(out.getvalue())

    @classmethod
    def unzipped(cls, data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return cls({name: archive.read(name) for name in archive.namelist()})

    def zipped(self):
        with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in self.items():
                archive.writestr(name, content)
        return out.getvalue()

    def verdict(self, earlier=None):
        first = keyfile.keys().signers[0].key
        return verifier.verify(Archive(io.BytesIO(self.zipped())), [first], earlier)

    def findings(self, earlier=None):
        return [(d.chain, d.seq, d.kind) for d in self.verdict(earlier).found.damage]

    def records(self, name):
        return [json.loads(line) for line in self[name].splitlines()]

    def edit(self, name, change):
        """`change` takes and returns the file's lines, parsed."""
        lines = change(self.records(name))
        self[name] = b"".join(
            json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in lines
        )

    def drop(self, task, names, when=lambda line: True):
        def stays(line):
            return str(task) != line.get("chain", line.get("task")) or not when(line)

        for name in names:
            self.edit(name, lambda lines: list(filter(stays, lines)))

    def sign_again(self, **changes):
        """With the real key, as whoever runs the ledger could."""
        manifest, signer = json.loads(self[layout.MANIFEST]) | changes, keyfile.keys().signers[-1]
        for name in manifest["files"]:
            manifest["files"][name] = {
                "size": len(self[name]),
                "sha256": hashlib.sha256(self[name]).hexdigest(),
            }
        self[layout.MANIFEST] = json.dumps(manifest).encode()
        text = layout.statement(self[layout.MANIFEST])
        self[layout.SIGNATURE] = notes.sign(text, signer.key.name, signer.seed).encode()
        return self
