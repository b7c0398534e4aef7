"""`up` and `demo`: the database, a worker, the watchdog and the web server, from one command."""

import shlex
from collections.abc import Callable

from django import db
from django.conf import settings

from console import environment, startup
from console.cli import launching
from console.cli.commands import progress
from console.demo import gateway, tour
from console.http import address
from console.install import schema
from console.install.launcher import ChildProcess, Launcher, Stopped, sole_launcher
from ledger.access import passwords
from workers import broker


def up(
    apps: list[str], mcp: str | None, mcp_threads: int, port: int, concurrency: int, threads: int
) -> int:
    servers = launching.check_work(apps, mcp) if apps or mcp is not None else []

    def start(launcher: Launcher) -> list[str]:
        flags = launching.worker_flags(apps, mcp, mcp_threads, concurrency, threads)
        _start_watchdog(launcher)
        workers = [launching.start_worker(launcher, launching.worker(each)) for each in flags]
        _start_web(launcher, port)
        if not workers:
            return ["There is no --app, so no worker is running. Start a runner for your agents."]
        first = workers[0]
        lines = [f"Agents: {', '.join(first.agents)}. Tasks at a time: {first.capacity}."]
        url = settings.PUBLIC_URL or address.local_url(port)
        served = [f"MCP server {server.name}: {url}/mcp/{server.name}" for server in servers]
        return (lines if apps else []) + served

    return _launch(port, start)


def demo(port: int) -> int:
    def start(launcher: Launcher) -> list[str]:
        samples = tour.Tour(launcher)
        samples.open_shop()
        _start_watchdog(launcher)
        [flags] = launching.worker_flags(tour.APPS, None, 0, tour.CONCURRENCY, 1)
        launching.start_worker(launcher, launching.worker(flags, grace=1))  # One call never ends.
        samples.seed()
        _start_web(launcher, port)
        advice = samples.advice()
        # The gateway starts last, and is not waited for, so that it does not delay the console.
        launcher.start(launching.worker(gateway.worker_flags(), grace=1))
        gateway.make_calls_once_it_is_up()
        return advice

    return _launch(port, start)


def _launch(port: int, start: Callable[[Launcher], list[str]]) -> int:
    """`start` starts the parts, and returns any lines to add to the greeting."""
    with sole_launcher(settings.HOME):
        address.listen(address.LOOPBACK, port).close()
        broker.check()
        with startup.database() as embedded:
            schema.migrate(display=progress.shown)
            try:
                with Launcher() as launcher:
                    _greet(port, start(launcher))
                    db.connection.close()
                    launcher.keep_running(embedded.ensure)
            except Stopped as stop:
                return stop.exit_code
    return 0


def _start_watchdog(launcher: Launcher) -> None:
    launcher.start(ChildProcess("watchdog", "console", "watchdog", "--quiet"))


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
