"""A bench needs Django to itself, so the cases beside this file run in a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import PROJECT

pytestmark = pytest.mark.slow


def test_typed_values_methods_and_called_agents():
    cases = sorted(Path(__file__).parent.glob("*_cases.py"))
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    ran = subprocess.run([*command, *cases], cwd=PROJECT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
