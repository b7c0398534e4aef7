"""A launcher in a folder of its own, seen from outside as its user sees it."""

import contextlib
import re

import httpx
import psutil

from console.install.embedded.layout import Layout
from tests.support.processes import Commands
from tests.support.waiting import free_port, until

AGENTS = """
import pathlib
import time

import counterfoil as cf

@cf.tool(idempotent=True)
def hang_once(path: str) -> int:
    with open(path, "a") as file:
        file.write("x")
    calls = len(pathlib.Path(path).read_text())
    time.sleep(600 if calls == 1 else 0)
    return calls

@cf.agent
def hang(path: str) -> int:
    return hang_once(path)

@cf.agent
def greet(name: str) -> str:
    return f"Hello, {name}"
"""


class Site(Commands):
    def __init__(self, folder, **env):
        self.folder, self.home, self.port = folder, folder / "home", free_port()
        self.url = f"http://localhost:{self.port}"
        self.token = None
        super().__init__(COUNTERFOIL_HOME=self.home, **env)
        (folder / "agents.py").write_text(AGENTS)
        for name in ("ledger", "console"):  # A user's own packages, with the names of ours.
            (folder / name).mkdir()
            (folder / name / "__init__.py").write_text("raise SystemExit('Shadowed.')")

    def begin(self, *arguments):
        self.launcher = self.start(*arguments, "--port", self.port, cwd=self.folder)
        return self.launcher

    def launch(self, *arguments):
        launcher = self.begin(*arguments)
        launcher.until(lambda: "Ctrl-C stops it" in launcher.output, "the greeting")
        return launcher

    def sign_in(self):
        added = self.run("user", "add", "operator", "--role", "operator", "--role", "approver")
        assert added.stdout.startswith(f"{self.url}/welcome/"), added.stderr
        printed = self.run("token", "add", "operator").stdout
        assert re.fullmatch(r"cft_[\w-]+\n", printed)
        self.token = printed.strip()

    def api(self, path, body=None, method="POST"):
        response = httpx.request(
            "GET" if body is None else method,
            f"{self.url}/api/v1/{path}",
            json=body,
            headers={"Authorization": f"Bearer {self.token}"},
            trust_env=False,
            timeout=60,
        )
        assert response.is_success, response.text
        return response.json()

    def start_task(self, agent, **input):
        return self.api("tasks", {"agent": agent, "input": input})["id"]

    def reaches(self, task, status):
        until(lambda: self.api(f"tasks/{task}")["status"] == status, f"the task to be {status}")
        return self.api(f"tasks/{task}")

    def part(self, word):
        """The launcher's child that has this word on its command line."""
        for child in psutil.Process(self.launcher.pid).children():
            with contextlib.suppress(psutil.Error):
                if word in child.cmdline():
                    return child
        return None

    def processes(self):
        """All that run in this folder or name it, whoever their parent is by now."""
        return [
            process
            for process in psutil.process_iter(["cwd", "cmdline"])
            for path in [process.info["cwd"] or "", *(process.info["cmdline"] or [])]
            if f"{path}/".startswith(f"{self.folder}/")
        ]

    def assert_nothing_is_left(self):
        until(lambda: not self.processes(), lambda: f"these to end: {self.processes()}")
        assert not Layout(self.home).run.exists()


def assert_one_message(result, *phrases):
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    [message] = result.stderr.splitlines()
    assert message.startswith("counterfoil: ")
    for phrase in phrases:
        assert phrase in message
