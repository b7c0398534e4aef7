import subprocess
import sys

import pytest

from tests.support.processes import PROJECT

pytestmark = pytest.mark.slow


def test_no_order_of_crashes_votes_and_verdicts_breaks_a_promise():
    command = [sys.executable, "-m", "tests.system.chaos.machine"]
    ran = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    reached = {line.split()[0] for line in ran.stdout.splitlines()}
    assert reached >= {
        "approval.granted",
        "attempt.doubted",
        "intent.failed",
        "intent.rejected",
        "intent.resolved",
        "intent.succeeded",
        "lease.lost",
        "readback.answered",
    }
    assert " met an error " not in ran.stderr
