import shutil
import subprocess
import sys

import pytest

from console.install.embedded.database import EmbeddedDatabase
from tests.support.processes import PROJECT

USER = """
import pathlib, sys
from console.install.embedded.database import EmbeddedDatabase

with EmbeddedDatabase(pathlib.Path(sys.argv[1])):
    print("attached", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="session")
def initialised_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("initialised")
    with EmbeddedDatabase(home):
        pass
    return home


@pytest.fixture
def home(initialised_home, tmp_path):
    """A copy, as a restored backup would be, which spares each test an initdb."""
    yield shutil.copytree(initialised_home, tmp_path / "home")
    shutil.rmtree(tmp_path / "home", ignore_errors=True)


@pytest.fixture
def start_user():
    """Start a process that prints a line once attached, and detaches when its input closes."""
    users = []

    def start(home):
        command = [sys.executable, "-c", USER, home]
        pipe = subprocess.PIPE
        users.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=PROJECT))
        return users[-1]

    yield start
    for user in users:
        with user:
            user.kill()
