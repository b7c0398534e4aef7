"""The examples pass their own tests, and run on a real worker."""

import re
import subprocess
import sys

import pytest

from examples.tests.scripted_model import ScriptedModel
from tests.support.processes import PROJECT
from tests.support.tasks import Run, approve

pytestmark = pytest.mark.slow

EXAMPLES = sorted((PROJECT / "examples").glob("[a-z]*.py"))


@pytest.mark.timeout(480)
def test_every_example_survives_a_crash_at_every_boundary():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "examples"]
    ran = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_openai_example_runs_on_a_real_worker(own, tmp_path):
    """In a ledger of its own, since the manual's samples use the same tool's name."""
    commands = own.commands
    commands.watchdog()
    with ScriptedModel() as model:
        env = model.environment | {"EXAMPLES_OUTBOX": str(outbox := tmp_path / "outbox.txt")}
        first = commands.worker("examples.tool_calling", 1, **env)
        task = Run.start("refund_assistant", {})
        request = task.pending_approval()
        first.end()
        commands.started.remove(first)
        approve(request)
        commands.worker("examples.tool_calling", 1, **env)
        assert task.result() == "That is done."
    assert outbox.read_text() == "Refunded 180.00 for order 1042\n"
    assert (len(model.requests), task.row.tokens, task.row.cost_nanos) == (3, 750, 180_000)
    [intent] = task.events("intent.created")
    assert intent.header.ref == task.events("model.replied")[1].header.seq


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_listed_and_tested(example):
    tests = "".join(path.read_text() for path in (PROJECT / "examples/tests").glob("*.py"))
    assert f"({example.name})" in (PROJECT / "examples/README.md").read_text()
    assert re.search(rf"examples(\.| import ){example.stem}\b", tests)
