"""Starts the workers that `--app` and `--mcp` ask for. Each of the two gets one of its own."""

import logging
import socket
from pathlib import Path

from django import db

from console.hosting import hash_seed
from console.install.launcher import ChildProcess, Launcher, Stopped
from ledger.errors import StartupError
from workers.gateway import config
from workers.models import Process
from workers.processes import dead_workers

log = logging.getLogger(__name__)


def check_work(apps: list[str], mcp: str | None) -> list[config.Server]:
    """Return the servers in the `--mcp` file, so that a fault shows before anything starts."""
    if not apps and mcp is None:
        raise StartupError("Say what to run, with --app MODULE or --mcp FILE or both.")
    return [] if mcp is None else config.read(mcp)


def worker_flags(
    apps: list[str], mcp: str | None, mcp_threads: int, concurrency: int, threads: int
) -> list[list[str]]:
    """The flags of each worker, that of the agents first."""
    sizes = [f"--concurrency={concurrency}", f"--threads={threads}"]
    flags = [[*sizes, *(f"--app={app}" for app in apps)]] if apps else []
    if mcp is not None:
        flags.append([f"--mcp={Path(mcp).expanduser()}", f"--mcp-threads={mcp_threads}"])
    return flags


def worker(flags: list[str], grace: int = 30, *, quiet: bool = True) -> ChildProcess:
    command = ("console", "worker", *flags, *(["--quiet"] if quiet else []))
    env = hash_seed.environment()  # Without it the worker would restart itself.
    return ChildProcess("worker", *command, env=env, grace=grace, on_death=_release_tasks)


def start_worker(launcher: Launcher, part: ChildProcess) -> Process:
    """Start a worker, and wait until it has published its agents."""
    earlier = list(Process.objects.values_list("id", flat=True))
    launcher.start(part)
    published = Process.objects.filter(host=socket.gethostname(), pid=part.process.pid)
    launcher.wait_until(published.exclude(id__in=earlier).exists)
    return published.exclude(id__in=earlier).get()


def run_workers(flags: list[list[str]]) -> int:
    """Keep several workers running, until this process is told to stop."""
    try:
        with Launcher() as launcher:
            for each in flags:
                start_worker(launcher, worker(each, quiet=not log.isEnabledFor(logging.INFO)))
            db.connection.close()
            launcher.keep_running(lambda: None)
    except Stopped as stop:
        return stop.exit_code
    return 0


def _release_tasks(pid: int, age: float, stopped: bool) -> None:
    dead_workers.release(pid, age, stopped=stopped)
    db.connection.close()
