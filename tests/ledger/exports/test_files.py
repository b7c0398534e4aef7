"""Bundles as files that travel, and the commands that write and check them."""

import io
import subprocess
import sys
import warnings
import zipfile

import pytest

from ledger.format.bundle import verifier
from ledger.format.bundle.archive import Archive, UnreadableBundle
from ledger.format.events import Damaged
from ledger.format.keys import Keyring
from ledger.store import keyfile
from tests.ledger.exports.support import Bundle
from tests.support.processes import COUNTERFOIL

pytestmark = pytest.mark.slow


def check(data, **options):
    return verifier.verify(Archive(io.BytesIO(data), **options), [keyfile.keys().signers[0].key])


def test_an_auditor_checks_a_bundle_with_a_key_and_nothing_else(own, tmp_path):
    def verify(*arguments):
        env = {"HOME": str(tmp_path / "nobody"), "DATABASE_URL": "not even a URL"}
        command = [COUNTERFOIL, "verify", *map(str, arguments)]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    bundle, kept, key = tmp_path / "out.zip", tmp_path / "kept.txt", own.commands.run("key").stdout
    kept.write_text(own.commands.run("checkpoint").stdout, "utf-16", newline="\r\n")
    assert own.commands.run("export", bundle).returncode == 0
    intact = verify(bundle, "--key", key, "--checkpoint", kept, "--report", tmp_path / "fresh")
    assert (intact.returncode, intact.stderr) == (0, "")
    assert "Exceptions: 1 " in intact.stdout and "fits the one that you kept" in intact.stdout
    assert "DIFFERS" not in intact.stdout
    for name in ("report.html", "effects.csv", "effects.jsonl"):
        assert (tmp_path / "fresh" / name).read_bytes() == Bundle.unzipped(bundle.read_bytes())[
            name
        ]

    lying = Bundle.unzipped(bundle.read_bytes()) | {"effects.jsonl": b""}
    (other := tmp_path / "lying.zip").write_bytes(Bundle(lying).sign_again().zipped())
    assert "is the exporter's own" in verify(other, "--key", key).stdout
    assert "DIFFERS" in verify(other, "--key", key, "--report", tmp_path / "true").stdout

    wrong = verify(bundle, "--key", Keyring.generate().signers[0].verifier)
    assert (wrong.returncode, "not signed by a trusted key" in wrong.stdout) == (1, True)
    for arguments, advice in [
        ((bundle,), "add --key"),
        ((kept, "--key", key), "not a zip"),
        ((bundle, "--key", key, "--checkpoint", bundle), "is not Unicode text"),
        ((bundle, "--key", "misspelt.txt"), "misspelt.txt is neither a key nor a file"),
    ]:
        refused = verify(*arguments)
        assert (refused.returncode, advice in refused.stderr) == (2, True)
    assert not (tmp_path / "nobody").exists()


def test_the_verifier_imports_no_django():
    modules = "console.cli.main, console.cli.commands.bundles"
    code = f"import sys, {modules}; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_bundle_that_a_desktop_zipped_again_still_verifies(own):
    bundle = Bundle.of()
    again = Bundle({f"Prüfung 2026/out/{name}": content for name, content in bundle.items()})
    again |= {f"__MACOSX/Prüfung 2026/out/._{name}": b"\0" for name in bundle}
    again |= dict.fromkeys(
        ["Prüfung 2026/", "Prüfung 2026/out/.DS_Store", "Thumbs.db", "notes.txt"], b""
    )
    backslashes = Bundle({f"out\\{name}": content for name, content in bundle.items()})
    assert again.findings() == backslashes.findings() == []
    assert Archive(io.BytesIO(again.zipped())).extra_files == ["notes.txt"]


def test_no_damaged_byte_passes_or_crashes(own):
    data = Bundle.of().zipped()
    with pytest.raises(UnreadableBundle, match="cut short"):
        check(data[:-100])
    refused = 0
    for place in range(0, len(data), len(data) // 150):
        spoiled = data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]
        try:
            passed = not check(spoiled).found.count
        except (UnreadableBundle, Damaged):
            passed = False
        refused += not passed
        assert not passed or Bundle.unzipped(spoiled) == Bundle.unzipped(data)
    assert refused > 130


def test_what_is_no_honest_bundle_is_refused_before_it_is_unpacked(own):
    bundle = Bundle.of()
    for change, message in [
        ({"bodies.jsonl": bytes(20 << 20)}, "were signed"),
        ({"manifest.json": bytes(5 << 20)}, "no real one does"),
        ({"manifest.json": b'{"format": 2}'}, "Upgrade"),
        ({"manifest.json": b"[]"}, "not a bundle's manifest"),
        ({"copy/headers.jsonl": b""}, "several bundles"),
    ]:
        with pytest.raises(UnreadableBundle, match=message):
            Bundle(bundle | change).verdict()
    with pytest.raises(UnreadableBundle, match="longer line"):
        Bundle(bundle | {"headers.jsonl": bytes(3 << 20)}).sign_again().verdict()
    with pytest.raises(UnreadableBundle, match="over the limit"):
        check(bundle.zipped(), most_bytes=1000)
    with (
        warnings.catch_warnings(action="ignore"),
        zipfile.ZipFile(data := io.BytesIO(bundle.zipped()), "a") as twice,
    ):
        twice.writestr("report.html", "All is well.")
    with pytest.raises(UnreadableBundle, match="twice"):
        check(data.getvalue())


def test_the_scope_cannot_be_narrowed_after_the_export(own):
    bundle = Bundle.of()
    bundle["manifest.json"] = bundle["manifest.json"].replace(b'"agents": null', b'"agents": ["x"]')
    with pytest.raises(Damaged, match="changed after the export"):
        bundle.verdict()
