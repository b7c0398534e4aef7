"""Which PostgreSQL is chosen, tried on stand-ins that only state a version."""

import os
import tempfile
from pathlib import Path

import pytest

from console.install.embedded import folders, programs
from console.install.embedded.account import account_for
from console.install.embedded.errors import EmbeddedError
from console.install.embedded.layout import Layout


@pytest.fixture
def machine(monkeypatch):
    """The only place searched: a folder that any account can enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        monkeypatch.setenv("PATH", str(folder / "path"))
        monkeypatch.setattr(programs, "USUAL_PLACES", [f"{folder.relative_to('/')}/[0-9]*"])
        monkeypatch.setattr(programs, "EXTRA_PACKAGE", "stand_in_extra")
        yield folder


@pytest.fixture
def layout(tmp_path):
    yield Layout(tmp_path)
    folders.discard(Layout(tmp_path).program_copy)


@pytest.fixture
def extra(tmp_path, monkeypatch):
    install(tmp_path / "stand_in_extra/pginstall18/bin", 18)
    (tmp_path / "stand_in_extra/__init__.py").write_text("raise AssertionError('imported')")
    monkeypatch.syspath_prepend(tmp_path)


def install(folder, major):
    folder.mkdir(parents=True)
    folder.chmod(0o755)
    for name in ("postgres", "initdb"):
        (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {major}.1'\n")
        (folder / name).chmod(0o755)


def chosen_major(layout, data_major=None):
    return programs.choose(layout, account_for(), data_major).major


def test_path_comes_first_and_then_the_newest(machine, layout):
    install(machine / "16", 16)
    install(machine / "17", 17)
    assert chosen_major(layout) == 17
    install(machine / "path", 15)
    assert chosen_major(layout) == 15


def test_version_of_the_data_is_preferred(machine, layout):
    install(machine / "path", 17)
    install(machine / "16", 16)
    assert chosen_major(layout, data_major=16) == 16


def test_too_old_a_version_counts_as_none(machine, layout):
    install(machine / "path", 14)
    with pytest.raises(EmbeddedError, match=r"no PostgreSQL 15 or later.*apt install"):
        chosen_major(layout)


def test_extra_is_the_last_resort(machine, extra, layout):
    assert chosen_major(layout) == 18
    install(machine / "15", 15)
    assert chosen_major(layout) == 15
    assert chosen_major(layout, data_major=18) == 18


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root borrows an account")
def test_unreachable_extra_is_copied_where_only_root_can_write(machine, extra, layout):
    chosen = programs.choose(layout, account_for(), None)
    assert chosen.folder.is_relative_to(layout.program_copy)
    for path in (layout.program_copy, *layout.program_copy.rglob("*")):
        assert path.stat().st_uid == 0
        assert not path.stat().st_mode & 0o022
