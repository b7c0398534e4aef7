"""Each of a worker's children imports the agents' module itself, and all run the same code."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.processes import COUNTERFOIL
from tests.support.tasks import Run
from tests.support.waiting import unique

pytestmark = pytest.mark.slow

MODULE = """
import os, pathlib
import counterfoil as cf
from words import WORD

if pathlib.Path("down").exists():
    raise ConnectionError("The shop is down.")
with open("imports", "a") as imports:
    print(os.getpid(), hash("salted"), file=imports)
{extra}

@cf.agent(name="{name}")
def agent() -> str:
    return WORD
"""


class App:
    def __init__(self, commands, folder):
        self.commands, self.folder, self.name = commands, folder, unique("agent")
        self.write()

    def write(self, extra="", word="first"):
        (self.folder / "app.py").write_text(MODULE.format(name=self.name, extra=extra))
        (self.folder / "words.py").write_text(f"WORD = {word!r}")

    def worker(self, concurrency=1, **env):
        return self.commands.worker("app", concurrency, cwd=self.folder, **env)

    def imports(self):
        """The pid of each process that imported it, and how that process hashed a string."""
        lines = (self.folder / "imports").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def kill_child(self):
        os.kill(self.imports()[-1][0], signal.SIGKILL)

    def result(self):
        return Run.start(self.name, {}).result()


@pytest.fixture
def app(commands, tmp_path):
    return App(commands, tmp_path)


def test_every_child_imports_it_and_the_supervisor_does_not(app):
    worker = app.worker(concurrency=3)
    children = [child.pid for child in psutil.Process(worker.pid).children()]
    assert len(children) == 3
    assert sorted(pid for pid, _ in app.imports()) == sorted(children)


def test_a_new_child_runs_the_published_code_whatever_is_on_disk(app):
    app.worker()
    app.write(word="the second")
    (app.folder / "app.py").unlink()
    app.kill_child()
    assert app.result() == "first"
    assert len(app.imports()) == 2


def test_a_worker_stops_if_code_that_it_could_not_keep_has_changed(app):
    (plugin := app.folder / "plugin.py").write_text("")
    app.write(
        "import sys, importlib.util as u\n"
        "spec = u.spec_from_file_location('plugin', 'plugin.py')\n"
        "sys.modules['plugin'] = u.module_from_spec(spec)\n"
        "spec.loader.exec_module(sys.modules['plugin'])"
    )
    worker = app.worker()
    plugin.write_text("NEW = 1")
    app.kill_child()
    assert worker.popen.wait(60) == 2
    assert "plugin.py has changed. Start the worker again" in worker.output


def test_a_child_that_cannot_import_for_a_while_is_tried_again(app):
    worker = app.worker()
    (app.folder / "down").touch()
    app.kill_child()
    worker.until(lambda: "ConnectionError: The shop is down." in worker.output, "the error")
    (app.folder / "down").unlink()
    assert app.result() == "first"


def test_a_definition_that_differs_at_each_import_is_recorded(app):
    app.write(f"@cf.tool(name={unique('tool')!r}, timeout=os.getpid())\ndef tool(): ...")
    worker = app.worker(concurrency=2)
    assert "is defined differently each time" in worker.output
    assert app.result() == "first"


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("import not_installed", "app.py, line 10: ModuleNotFoundError"),
        ("os._exit(3)", "importing your modules exited with status 3"),
        ("os.mkdir('lock')", "and the first one could"),
    ],
)
def test_a_module_that_cannot_be_imported_stops_the_worker_with_one_message(app, extra, message):
    app.write(extra)
    ended = app.commands.run("worker", "--app", "app", cwd=app.folder)
    assert ended.returncode == 2
    [line] = ended.stderr.splitlines()
    assert message in line


def test_workers_and_replay_hash_alike_whatever_seed_they_are_given(app, installation):
    app.commands = installation
    assert installation.run("migrate").returncode == 0
    assert "PYTHONHASHSEED is ignored" in app.worker(PYTHONHASHSEED="7").output
    for key in ("signing", "encryption"):
        assert installation.run("rotate", key).returncode == 0
    app.worker(PYTHONHASHSEED="random")
    replay = [sys.executable, "-E", COUNTERFOIL, "replay", "--app", "app"]
    subprocess.run(replay, env=installation.env, cwd=app.folder, check=True)
    assert len(app.imports()) == 3
    assert len({hashed for _, hashed in app.imports()}) == 1


def test_two_installations_hash_differently(app, installation):
    assert installation.run("migrate").returncode == 0
    for commands in (app.commands, installation):
        commands.run("replay", "--app", "app", cwd=app.folder)
    assert len({hashed for _, hashed in app.imports()}) == 2
