"""`up` and `demo`: the database, a worker, the watchdog and the web server, from one command."""

import shlex
import socket
from collections.abc import Callable

from django import db
from django.conf import settings

from console import environment, startup
from console.demo import tour
from console.hosting import hash_seed
from console.http import address
from console.install import schema
from console.install.launcher import ChildProcess, Launcher, Stopped, sole_launcher
from ledger.access import passwords
from workers import broker
from workers.models import Process
from workers.processes import dead_workers


def up(apps: list[str], port: int, concurrency: int, threads: int) -> int:
    def start(launcher: Launcher) -> list[str]:
        worker = _start_worker(launcher, apps, concurrency, threads, grace=30)
        _start_web(launcher, port)
        return [f"Agents: {', '.join(worker.agents)}. Tasks at a time: {worker.capacity}."]

    return _launch(port, start)


def demo(port: int) -> int:
    def start(launcher: Launcher) -> list[str]:
        samples = tour.Tour(launcher)
        samples.open_shop()
        _start_worker(launcher, tour.APPS, tour.CONCURRENCY, 1, grace=1)  # One call never ends.
        samples.seed()
        _start_web(launcher, port)
        return samples.advice()

    return _launch(port, start)


def _launch(port: int, start: Callable[[Launcher], list[str]]) -> int:
    """`start` starts the parts, and returns any lines to add to the greeting."""
    with sole_launcher(settings.HOME):
        address.listen(address.LOOPBACK, port).close()
        broker.check()
        with startup.database() as embedded:
            schema.migrate()
            try:
                with Launcher() as launcher:
                    _greet(port, start(launcher))
                    db.connection.close()
                    launcher.keep_running(embedded.ensure)
            except Stopped as stop:
                return stop.exit_code
    return 0


def _start_worker(
    launcher: Launcher, apps: list[str], concurrency: int, threads: int, grace: int
) -> Process:
    """Start a worker and the watchdog, and wait until the worker has published its agents."""
    flags = [
        f"--concurrency={concurrency}",
        f"--threads={threads}",
        *(f"--app={app}" for app in apps),
    ]
    earlier = list(Process.objects.values_list("id", flat=True))
    command = ("console", "worker", "--quiet", *flags)
    env = hash_seed.environment()  # Without it the worker would restart itself.
    worker = launcher.start(
        ChildProcess("worker", *command, env=env, grace=grace, on_death=_release_tasks)
    )
    launcher.start(ChildProcess("watchdog", "console", "watchdog", "--quiet"))
    published = Process.objects.filter(host=socket.gethostname(), pid=worker.process.pid)
    launcher.wait_until(published.exclude(id__in=earlier).exists)
    return published.exclude(id__in=earlier).get()


def _release_tasks(pid: int, age: float, stopped: bool) -> None:
    dead_workers.release(pid, age, stopped=stopped)
    db.connection.close()


def _start_web(launcher: Launcher, port: int) -> None:
    launcher.start(ChildProcess("web server", "console", "web", "--quiet", f"--port={port}"))
    launcher.wait_until(lambda: address.answers(port, "/readyz"))


def _greet(port: int, more: list[str]) -> None:
    url = settings.PUBLIC_URL or address.local_url(port)
    if setup := passwords.setup_link():
        way_in = f"Open this link to make the first account:\n\n    {url}{setup}\n"
    else:
        is_default = environment.default_home() == settings.HOME
        home = "" if is_default else f"COUNTERFOIL_HOME={shlex.quote(str(settings.HOME))} "
        way_in = f"For a forgotten password, run: {home}counterfoil user link NAME\n"
    lines = [f"Counterfoil is running at {url}/", way_in, *more]
    print("\n".join(["", *lines, f"Data and keys are in {settings.HOME}. Ctrl-C stops it.", ""]))
