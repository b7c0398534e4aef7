"""Runs the real `counterfoil` command, and ends every process that it started."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil

from counterfoil.supervision.process_group import DeathPipe
from tests.support.waiting import free_port, until
from workers.models import Process

PROJECT = Path(__file__).resolve().parents[2]
COUNTERFOIL = Path(sys.executable).with_name("counterfoil")


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Command:
    """A running command. `output` has its standard output and error so far."""

    def __init__(self, arguments, env, cwd, program=COUNTERFOIL):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 - Closed by `end`.
        self.arguments = arguments
        self._death_pipe = DeathPipe()  # So that it ends with a test run that is itself killed.
        self.popen = subprocess.Popen(
            [program, *map(str, arguments)],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
            pass_fds=[self._death_pipe.child_end],
        )
        self._death_pipe.arm(self.popen.pid)
        self.pid = self.popen.pid

    @property
    def output(self):
        return Path(self._log.name).read_text(errors="replace")

    def until(self, condition, what):
        """Like `until`, but fails at once if the command ends."""

        def check():
            ended = self.popen.poll() is not None
            value = condition()
            assert value or not ended, f"{self.arguments} ended:\n{self.output}"
            return value

        return until(check, what)

    def family(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            own = psutil.Process(self.pid)
            return [own, *own.children(recursive=True)]
        return []

    def stop(self, signum=signal.SIGTERM):
        self.popen.send_signal(signum)
        return self.popen.wait(60)

    def end(self):
        if self.popen.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.popen.wait()
        if not self._log.closed:
            self._death_pipe.close()
        self._log.close()


class Commands:
    """Commands against this test process's own ledger, unless `env` names another."""

    def __init__(self, **env):
        self.env = {**os.environ, **{name: str(value) for name, value in env.items()}}
        self.started = []

    def run(self, *arguments, cwd=PROJECT, **env):
        command = [COUNTERFOIL, *map(str, arguments)]
        return subprocess.run(
            command, env=self.env | env, cwd=cwd, capture_output=True, text=True, timeout=120
        )

    def start(self, *arguments, cwd=PROJECT, **env):
        self.started.append(Command(arguments, self.env | env, cwd))
        return self.started[-1]

    def worker(self, app, concurrency=2, threads=1, **options):
        sizes = ("--concurrency", concurrency, "--threads", threads)
        worker = self.start("worker", "--app", app, *sizes, **options)
        worker.until(lambda: "The worker is running" in worker.output, "the worker to start")
        return worker

    def start_runner(self, app, concurrency=2, cwd=PROJECT, python=sys.executable, **env):
        """`env` gives its URL and its token. It gets none of the ledger's own settings."""
        arguments = ("-m", "counterfoil.serve", "--app", app, "--concurrency", concurrency)
        outside = {k: v for k, v in self.env.items() if not k.startswith("COUNTERFOIL_")}
        self.started.append(Command(arguments, outside | env, cwd, python))
        return self.started[-1]

    def runner(self, app, concurrency=2, **options):
        runner = self.start_runner(app, concurrency, **options)
        runner.until(lambda: "The runner is running" in runner.output, "the runner to start")
        return runner

    def watchdog(self, **env):
        watchdog = self.start("watchdog", **env)
        watchdog.until(lambda: "The watchdog is running" in watchdog.output, "the watchdog")
        return watchdog

    def web(self, **env):
        """A web server, with its address as `url`."""
        port = free_port()
        web = self.start("web", "--port", port, **env)
        web.url = f"http://127.0.0.1:{port}"
        web.until(lambda: is_ready(web.url), "the web server to be ready")
        return web

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for command in self.started:
            print(f"--- counterfoil {' '.join(map(str, command.arguments))}\n{command.output}")
            command.end()
        if self.env["COUNTERFOIL_HOME"] == os.environ["COUNTERFOIL_HOME"]:
            Process.objects.filter(pid__in=[command.pid for command in self.started]).delete()


def is_ready(url):
    try:
        return httpx.get(f"{url}/readyz", trust_env=False).status_code == 200
    except httpx.TransportError:
        return False
