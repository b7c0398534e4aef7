"""A remote process that still has an earlier release's SDK works against this server."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ledger.access.actors import COMMAND_LINE
from tests.support.tasks import approve
from workers import actions

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("frozen/*/sdk.zip")), ids=lambda path: path.parent.name)
def start(request, remote, tmp_path):
    def start(way):
        env = {"URL": remote.url, "TOKEN": remote.token, "PYTHONPATH": str(request.param)}
        command = [sys.executable, "-P", HERE / "remote_program.py", remote.agent, way]
        remote.processes.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | env))
        return remote.processes[-1]

    return start


@pytest.fixture
def books(tmp_path):
    return lambda: sorted((tmp_path / "books.txt").read_text().splitlines())


@pytest.mark.parametrize(
    ("way", "result", "effects"),
    [
        ("calls", ["19.90", "Reply 1.", "once", "once"], ["once"]),
        ("together", ["left", "right"], ["left", "right"]),
    ],
)
def test_a_task_that_is_entered_twice_acts_once(remote, start, books, way, result, effects):
    assert [start(way).wait(60) for _ in range(2)] == [0, 0]
    assert remote.run(way).result() == result
    assert books() == ["after", "before", *effects]


def test_it_waits_for_an_approval(remote, start, books):
    process, task = start("approval"), remote.run("approval")
    request = task.pending_approval()
    assert books() == ["before"]
    approve(request)
    assert (process.wait(60), task.result()) == (0, "approved")
    assert books() == ["after", "approved", "before"]


def test_it_waits_for_a_signal(remote, start):
    process, task = start("signal"), remote.run("signal").reaches("waiting", "signal")
    actions.signal(COMMAND_LINE, task.id, "go", 7)
    assert (process.wait(60), task.result()) == (0, 7)


def test_after_a_crash_its_readback_finds_the_effect(remote, start, books):
    assert start("crash").wait(60) == -signal.SIGKILL
    assert (start("crash").wait(60), remote.run("crash").result()) == (0, "found")
    assert books() == ["after", "before", "found"]
