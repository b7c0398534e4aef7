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
from itertools import starmap
from pathlib import Path

import httpx

COUNTERFOIL = Path(sys.executable).with_name("counterfoil")
LIMIT_MS = 150
PATIENCE = 10
"""Seconds after which a slow page is asked for no more."""


def prepare(tasks: int, longest: int) -> None:
    """A home that was filled before is only brought up to date."""
    import pages_ledger

    from console.install import schema
    from ledger.models import Event, Task
    from ledger.sealing import sealer
    from ledger.store.database import query
    from workers.engine.tasks import outlines
    from workers.health import rollups
    from workers.register import keeping
    from workers.search import word_index

    schema.migrate()
    if is_new := not Task.objects.exists():
        print("Filling the ledger.", flush=True)
        pages_ledger.fill(tasks, longest)
        query("ANALYZE")
    if Task.objects.count() <= tasks:
        sys.exit(f"This home has fewer than {tasks:,} tasks. Delete it, or give a lower --tasks.")
    sealer.seal("command")
    while rollups.advance() or outlines.advance():
        pass
    began, behind = time.perf_counter(), keeping.FOLLOWER.backlog()
    while keeping.advance():
        pass
    if behind > keeping.BATCH:
        print(
            f"The register caught up on {behind:,} events in {time.perf_counter() - began:.0f} s."
        )
        query("VACUUM ANALYZE workers_registerentry, workers_registermark, workers_registertally")
    began = time.perf_counter()
    while word_index.advance():
        pass
    if is_new:
        print(f"Indexed their words in {time.perf_counter() - began:.0f} s.")
        query("VACUUM ANALYZE")
    print(f"{Task.objects.count():,} tasks, {Event.objects.count():,} events", flush=True)
    sizes = "pg_total_relation_size('workers_searchentry'), pg_database_size(current_database())"
    [(index, whole)] = query(f"SELECT {sizes}")
    print(f"The word index takes {index / 1e6:,.0f} MB of the database's {whole / 1e6:,.0f} MB.")


@contextlib.contextmanager
def web_server() -> Iterator[str]:
    from console.http import address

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


def measure(client: httpx.Client, paths: dict[str, str], requests: int) -> dict[str, list[float]]:
    """Milliseconds until the last byte of each answer. The first one counts.

    The pages take turns, so that each meets the machine's slow spells as often as any other.
    """
    times: dict[str, list[float]] = {name: [] for name in paths}
    for name in [*paths] * requests:
        if sum(times[name]) < PATIENCE * 1000:
            began = time.perf_counter()
            status = client.get(paths[name]).status_code
            times[name].append((time.perf_counter() - began) * 1000)
            if status != 200:
                sys.exit(f"{paths[name]} was answered with {status}.")
    return times


def report(name: str, times: list[float]) -> bool:
    """Whether the page is over the limit."""
    median, p95 = (sorted(times)[math.ceil(len(times) * share) - 1] for share in (0.5, 0.95))
    over = p95 > LIMIT_MS and "no limit" not in name
    print(f"{name:<44} {median:6.0f} {p95:6.0f} {max(times):7.0f}{'  over' * over}", flush=True)
    return over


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
                print(f"\n{who:<44} median    p95 slowest", flush=True)
                chosen = {
                    name: path for name, path in paths.items() if re.search(options.only, name)
                }
                with httpx.Client(base_url=url, cookies=cookies, trust_env=False, timeout=60) as c:
                    over += sum(starmap(report, measure(c, chosen, options.requests).items()))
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
