import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from examples.tests.scripted_model import ScriptedModel
from ledger.models import Task
from ledger.store import cases
from tests.sdk.frameworks import chat_model
from tests.support.processes import PROJECT, Commands
from tests.support.tasks import Run, actor, approve
from tests.support.waiting import unique, until

APP = "tests.sdk.frameworks.app"


@pytest.fixture(scope="package")
def traces():
    """Stands in for every tracing service, and keeps what it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class Case:
    """One task of one of the app's agents. `order` is its name in the target's books."""

    def __init__(self, world, run, where):
        self.world, self.run, self.where, self.order = world, run, where, unique("order")
        self.key = self.order

    def __repr__(self):
        return f"{self.run}, {self.where}"

    def call(self, tool, amount=None, part=""):
        given = {"order": self.order + part} | ({"amount": amount} if amount else {})
        return [tool, given | ({"reference": "A"} if tool == "invoice" else {})]

    def script(self, *turns, **options):
        return json.dumps({"order": self.order, "turns": turns, **options})

    def start(self, *turns, held=False, **options):
        self.said = self.script(*turns, **options)
        if self.where == "hosted":
            self.task = Run.start(self.run, {"said": self.said})
        self.enter(held)

    def say(self, text, held=False, **options):
        """Start a task for the next turn of a conversation with one of `chats`, and return it."""
        turn = Case(self.world, self.run, self.where)
        turn.order = self.order
        turn.said = json.dumps({"order": self.order, "file": self.file, "text": text, **options})
        if self.where == "hosted":
            turn.task = Run.start(self.run, {"said": turn.said})
        turn.enter(held)
        return turn

    @property
    def file(self):
        return str(self.world.folder / self.order)

    def go_on(self):
        """Approve the call that the task waits for."""
        self.waits()
        approve(self.task.pending_approval())
        self.enter()

    def enter(self, held=False):
        """A new process takes up a remote task, and exits rather than wait for a person.

        Unless the target will hold it, it is waited for: a crowd could starve each other's leases.
        """
        if self.where == "remote":
            self.report = self.world.folder / unique("report")
            self.world.fork(
                run=self.run, key=self.key, said=self.said, wait=False, report=str(self.report)
            )
            if not held:
                self.exit()

    def exit(self):
        return until(
            lambda: self.report.exists() and self.report.read_text(),
            lambda: f"{self} to exit, after {self.task.types()}",
        )

    def waits(self):
        assert self.where == "hosted" or self.exit() == "Pending", self

    def __getattr__(self, name):
        if name != "task":
            raise AttributeError(name)
        rows = Task.objects.filter(id__in=cases.tagged("key", self.key))
        return Run(until(rows.order_by("created_at").last, f"the task of {self}").id)

    def heard(self):
        """The tool results that the model was given in the end."""
        assert self.where == "hosted" or self.exit() == "completed", self
        task = self.task
        task.until(lambda: task.row.status in ("completed", "failed", "blocked"), f"{self} to end")
        assert task.row.status == "completed", (self, task.outcome)
        return json.loads(task.result())

    def refunds(self, part=""):
        return [refund["amount"] for refund in self.world.target.refunds[self.order + part]]


class World:
    def __init__(self, parent, commands, target, folder, **access):
        self._commands = commands
        self.target, self.folder, self._parent, self._access = target, folder, parent, access

    def fork(self, **given):
        print(json.dumps(given | self._access), file=self._parent.stdin, flush=True)

    def replay(self):
        return self._commands.run("replay", "--app", APP).stdout

    def cases(self, runs, wheres=("hosted", "remote")):
        return [Case(self, run, where) for run in runs for where in wheres]


@pytest.fixture(scope="module")
def approver(ledger):
    return actor("approver")


@pytest.fixture(scope="package")
def world(web, watchdog, target, token_for_all, traces, tmp_path_factory):
    """One worker, and one parent of remote processes, with all four libraries imported."""
    with ScriptedModel() as provider, chat_model.serving(target) as chat:
        env = provider.environment | {"TEST_TARGET": target.url, "TEST_TRACES": traces.url}
        env |= {"LANGSMITH_ENDPOINT": traces.url}
        env |= {"TEST_CHAT_MODEL": chat}
        env |= {"LANGSMITH_TRACING": "", "LANGCHAIN_TRACING_V2": "", "PYDANTIC_AI_NO_BANNER": "1"}
        parent = subprocess.Popen(
            [sys.executable, "-m", APP],
            env=os.environ | env,
            cwd=PROJECT,
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            with Commands(**env) as commands:
                worker = commands.start("worker", "--app", APP, "--concurrency", 3, "--threads", 1)
                until(lambda: worker.output, "the worker to import the libraries", seconds=200)
                worker.until(lambda: "The worker is running" in worker.output, "the worker")
                folder = tmp_path_factory.mktemp("frameworks")
                yield World(parent, commands, target, folder, url=web.url, token=token_for_all)
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
            parent.wait()
