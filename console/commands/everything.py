"""`up` and `demo`: the database, a worker, the watchdog and the web server, from one command."""

import contextlib
import http.client
import socket
from collections.abc import Callable

from django.conf import settings

from console import schema, startup
from console.launcher import Launcher, Part, Stopped, sole_launcher
from console.web import address
from ledger import accounts
from workers import broker
from workers.models import Process


def up(apps: list[str], port: int, concurrency: int) -> int:
    def start(launcher: Launcher) -> list[str]:
        _start_parts(launcher, apps, port, concurrency)
        return []

    return _launch(port, start, grace=30)


def demo(port: int) -> int:
    from console.demo import show

    def start(launcher: Launcher) -> list[str]:
        show.prepare(launcher)
        _start_parts(launcher, [show.APP], port, show.CONCURRENCY)
        return show.seed(launcher)

    return _launch(port, start, grace=2)


def _launch(port: int, start: Callable[[Launcher], list[str]], grace: float) -> int:
    """`start` starts the parts, and returns any lines to add to the greeting."""
    with sole_launcher(settings.HOME):
        address.listen(address.LOOPBACK, port).close()
        broker.check()
        with startup.database() as embedded:
            schema.migrate()
            try:
                with Launcher(grace) as launcher:
                    _greet(start(launcher))
                    launcher.keep_running(embedded.ensure)
            except Stopped as stop:
                return stop.exit_code
    return 0


def _start_parts(launcher: Launcher, apps: list[str], port: int, concurrency: int) -> None:
    """The web server starts last, so that once it answers, every agent can be started."""
    flags = [f"--concurrency={concurrency}", *(f"--app={app}" for app in apps)]
    earlier = list(Process.objects.values_list("id", flat=True))
    worker = launcher.start(Part("worker", "console", "worker", *flags))
    published = Process.objects.filter(host=socket.gethostname(), pid=worker.process.pid)
    launcher.wait_until(published.exclude(id__in=earlier).exists)
    launcher.start(Part("watchdog", "console", "watchdog"))
    launcher.start(Part("web server", "console", "web", f"--port={port}"))
    launcher.wait_until(lambda: _is_ready(port))


def _is_ready(port: int) -> bool:
    probe = http.client.HTTPConnection(address.LOOPBACK, port, timeout=1)
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(probe):
        probe.request("GET", "/readyz")
        return probe.getresponse().status == 200
    return False


def _greet(more: list[str]) -> None:
    url = address.base_url()
    if setup := accounts.setup_link():
        way_in = f"Open this link to make the first account:\n\n    {url}{setup}\n"
    else:
        way_in = "For a forgotten password, run: counterfoil user link NAME"
    lines = [f"Counterfoil is running at {url}/", way_in, *more]
    print("", *lines, f"Its home is {settings.HOME}. Ctrl-C stops it.", "", sep="\n")
