"""A bench runs every agent that is imported, so its tests run in processes of their own."""

import os
import subprocess
import sys

import pytest

from console.testing import throwaway
from counterfoil.testing import Bench, Unavailable
from tests.support.processes import PROJECT

pytestmark = pytest.mark.slow


def python(*arguments, **env):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=PROJECT, env=os.environ | env, capture_output=True, text=True
    )


@pytest.mark.parametrize("engine", ["in the test's process", "in its own"])
def test_the_bench_itself_and_the_demos_workflows(tmp_path, engine):
    (home := tmp_path / "home").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    cases = map(str, (PROJECT / "tests/sdk/testing/on_a_bench").glob("*_cases.py"))
    env = {"DATABASE_URL": "not an address", "COUNTERFOIL_HOME": str(home), "TMPDIR": str(scratch)}
    if engine == "in its own":
        env["DJANGO_SETTINGS_MODULE"] = "tests.sdk.testing.on_a_bench.settings"
    ran = python("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", *cases, **env)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert not list(scratch.glob("counterfoil-*"))


def test_the_sdk_loads_no_server():
    ran = python(
        "-c",
        "import sys, counterfoil.testing\n"
        "assert not {'django', 'console', 'ledger', 'workers'} & set(sys.modules)",
    )
    assert ran.returncode == 0, ran.stderr


def test_the_sdk_says_when_there_is_no_server(monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [])
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="Install the Counterfoil server"):
        Bench()


def test_a_bench_never_takes_over_a_ledger_that_is_in_use():
    with pytest.raises(Unavailable, match="Django is already set up"):
        throwaway.start()
