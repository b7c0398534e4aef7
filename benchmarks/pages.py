"""Times every page through the web server, on a large ledger. Exits 1 if any p95 is over 150 ms."""

import argparse
import contextlib
import math
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import psutil

COUNTERFOIL = Path(sys.executable).with_name("counterfoil")
LIMIT_MS = 150
PATIENCE = 10
"""Seconds after which a slow page is asked for no more."""


def prepare(tasks: int, longest: int) -> None:
    """A home that was filled before is only brought up to date."""
    import pages_ledger

    from console import schema
    from ledger.database import query
    from ledger.models import Event, Task
    from ledger.sealing import sealer
    from workers.health import rollups

    schema.migrate()
    if is_new := not Task.objects.exists():
        print("Filling the ledger.", flush=True)
        pages_ledger.fill(tasks, longest)
        query("ANALYZE")
    if Task.objects.count() <= tasks:
        sys.exit(f"This home has fewer than {tasks:,} tasks. Delete it, or give a lower --tasks.")
    sealer.seal("command")
    while rollups.advance():
        pass
    if is_new:
        query("VACUUM ANALYZE")
    print(f"{Task.objects.count():,} tasks, {Event.objects.count():,} events", flush=True)


@contextlib.contextmanager
def web_server() -> Iterator[str]:
    from console.web import address

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([COUNTERFOIL, "web", "--quiet", f"--port={port}"])
    try:
        while not address.answers(port, "/readyz"):
            if server.poll() is not None:
                sys.exit("The web server did not start.")
            time.sleep(0.1)
        yield address.local_url(port)
    finally:
        server.terminate()
        server.wait()


def cpu_ms() -> float:
    """Used so far by the web server and its database connections. Waiting for a core adds none."""
    from ledger.database import query

    backends = query("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'")
    processes = [*psutil.Process().children(True), *(psutil.Process(pid) for (pid,) in backends)]
    return 1000 * sum(sum(process.cpu_times()[:2]) for process in set(processes))


def report(client: httpx.Client, name: str, path: str, requests: int) -> bool:
    """Whether the page is over the limit."""
    before, times = cpu_ms(), measure(client, path, requests)
    median, p95 = (times[math.ceil(len(times) * share) - 1] for share in (0.5, 0.95))
    cpu, load = (cpu_ms() - before) / len(times), os.getloadavg()[0]
    figures = f"{median:6.0f} {p95:6.0f} {times[-1]:7.0f} {cpu:6.0f} {load:5.1f}"
    over = p95 > LIMIT_MS and "no limit" not in name
    print(f"{name:<44} {figures}{'  over' * over}", flush=True)
    return over


def measure(client: httpx.Client, path: str, requests: int) -> list[float]:
    """Milliseconds until the last byte of each answer, in order of size. The first one counts."""
    times: list[float] = []
    while len(times) < requests and sum(times) < PATIENCE * 1000:
        began = time.perf_counter()
        status = client.get(path).status_code
        times.append((time.perf_counter() - began) * 1000)
        if status != 200:
            sys.exit(f"{path} was answered with {status}.")
    return sorted(times)


def run(options: argparse.Namespace) -> bool:
    from console import startup

    startup.load_django(quiet=True)
    import pages_paths

    from ledger.sealing import sealer

    over = 0
    with startup.database():
        prepare(options.tasks, options.longest)
        with web_server() as url:
            for who, cookies, paths in pages_paths.visitors():
                print(f"\n{who:<44} median    p95 slowest    CPU  load")
                with httpx.Client(base_url=url, cookies=cookies, trust_env=False, timeout=60) as c:
                    for name, path in paths.items():
                        if re.search(options.only, name):
                            over += report(c, name, path, options.requests)
        sealer.seal("command")
    print(f"\nOver {LIMIT_MS} ms: {over}")
    return not over


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="keep the ledger here, and reuse it next time")
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--longest", type=int, default=50_000, help="events in the longest task")
    parser.add_argument("--requests", type=int, default=40, help="for each page and account")
    parser.add_argument("--only", default="", help="only the pages whose names match this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="counterfoil-benchmark-") as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["COUNTERFOIL_HOME"] = str(options.home or folder)
        sys.exit(not run(options))
