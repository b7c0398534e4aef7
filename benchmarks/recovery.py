"""Times takeovers and kills, with real processes, a new embedded database and the default lease.

Exits 1 if any run is over its limit. docs/benchmarks.md has the method and the figures.
"""

import argparse
import contextlib
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

import httpx
import psutil

COUNTERFOIL = Path(sys.executable).with_name("counterfoil")
DEFAULT_LEASE = 30
PATIENCE = 120


def until(condition: Callable[[], object], what: str) -> None:
    give_up = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > give_up:
            sys.exit(f"Gave up after {PATIENCE} s of waiting for {what}.")
        time.sleep(0.01)


def has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Installation:
    """The parts, each as its own command, so that no launcher restarts what is killed."""

    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self._folder, self._cleanup = folder, cleanup
        ours = ("COUNTERFOIL_", "DATABASE_URL")
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self._env["COUNTERFOIL_HOME"] = str(folder / "home")
        self._run("migrate")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._start("is listening", "web", "--port", str(port))
        self._start("is running", "watchdog")
        self._run("user", "add", "operator", "--role", "operator")
        self.api = httpx.Client(
            base_url=f"http://127.0.0.1:{port}/api/v1",
            headers={"Authorization": f"Bearer {self._run('token', 'add', 'operator')}"},
            timeout=PATIENCE,
            trust_env=False,
        )
        cleanup.callback(self.api.close)

    def _run(self, *arguments: str) -> str:
        done = subprocess.run(
            [COUNTERFOIL, *arguments], env=self._env, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout.strip()

    def _start(self, sign_of_life: str, *arguments: str) -> None:
        log = self._folder / f"{uuid4()}.log"
        with log.open("w") as output:
            part = subprocess.Popen(
                [COUNTERFOIL, *arguments], env=self._env, cwd=Path(__file__).parent, stderr=output
            )
        self._cleanup.callback(part.wait)
        self._cleanup.callback(part.terminate)
        until(lambda: sign_of_life in log.read_text() or part.poll() is not None, arguments[0])
        if part.poll() is not None:
            sys.exit(log.read_text())

    def add_worker(self) -> None:
        self._start("is running", "worker", "--app", "recovery_agents", "--concurrency", "1")

    def start_hanging(self, agent: str, **input: str) -> tuple[str, Path, psutil.Process]:
        """A task, the file that it marks, and the process that it hangs in."""
        mark = self._folder / str(uuid4())
        body = {"agent": agent, "input": {"mark": str(mark), **input}}
        task = self.api.post("/tasks", json=body).raise_for_status().json()["id"]
        until(mark.exists, "the call to begin")
        return task, mark, psutil.Process(int(mark.read_text()))


@contextlib.contextmanager
def installed() -> Iterator[Installation]:
    with contextlib.ExitStack() as cleanup:
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        path = Path(cleanup.enter_context(folder))
        path.chmod(0o755)  # Under root, PostgreSQL runs as another user.
        yield Installation(path, cleanup)


def time_takeover(mark: Path, victim: psutil.Process) -> float:
    began = time.monotonic()
    victim.kill()
    until(Path(f"{mark}.again").exists, "the task to be taken up")
    return time.monotonic() - began


def killed_child(installation: Installation) -> float:
    _, mark, child = installation.start_hanging("interrupted")
    time.sleep(1 + random.random())
    return time_takeover(mark, child)


def lost_worker(installation: Installation) -> float:
    """Killed at once, while the whole lease is still to run."""
    installation.add_worker()
    _, mark, child = installation.start_hanging("interrupted")
    supervisor = child.parent()
    assert supervisor
    return time_takeover(mark, supervisor)


def killed_task(how: str, installation: Installation) -> float:
    task, _, process = installation.start_hanging("hung", how=how)
    time.sleep(1 + random.random())  # Land anywhere between two of the supervisor's looks.
    began = time.monotonic()
    installation.api.post(f"/tasks/{task}/kill").raise_for_status()
    until(partial(has_ended, process), "the call to end")
    return time.monotonic() - began


CASES: list[tuple[str, float, Callable[[Installation], float]]] = [
    ("A killed child's task is taken up", 2, killed_child),
    ("Kill ends a Python loop that swallows exceptions", 5, partial(killed_task, "loop")),
    ("Kill ends a C call that holds the GIL", 5, partial(killed_task, "gil")),
    ("Kill ends a subprocess", 5, partial(killed_task, "subprocess")),
    ("A lost worker's task is taken up by another", DEFAULT_LEASE + 2, lost_worker),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs of each case (default: 5)")
    runs = parser.parse_args().runs
    if runs < 1:
        parser.error("--runs takes 1 or more")
    within_limits = True
    with installed() as installation:
        installation.add_worker()
        print("| Case | Limit | Fastest | Median | Slowest | Load |\n|---|---|---|---|---|---|")
        for name, limit, measure in CASES:
            times = [measure(installation) for _ in range(runs)]
            figures = (f"{pick(times):.2f} s" for pick in (min, statistics.median, max))
            row = [name, f"{limit} s", *figures, f"{os.getloadavg()[0]:.1f}"]
            print(f"| {' | '.join(row)} |", flush=True)
            within_limits &= max(times) <= limit
    return 0 if within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
