"""Measures sealing, `verify` and `export` on a new ledger. Exits 1 if any misses its limit."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import psutil

COUNTERFOIL = Path(sys.executable).with_name("counterfoil")
LEAST_RATE, MOST_MB, MOST_LAG = 20_000, 300, 2


def measure(name: str, events: int, *arguments: object) -> tuple[float, float]:
    """Events a second and peak memory, with the command's start-up and all of its processes."""
    began, peak = time.monotonic(), 0
    command = psutil.Popen([COUNTERFOIL, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        time.sleep(0.1)
    if command.returncode:
        sys.exit(f"{name} failed.")
    seconds = time.monotonic() - began
    load = os.getloadavg()[0]
    print(
        f"{name}: {seconds:.1f} s, {events / seconds:,.0f} events/s, "
        f"{peak / 1e6:.0f} MB, load {load:.1f}"
    )
    return events / seconds, peak / 1e6


def sealing_lag(seconds: float) -> float:
    """From an event's commit until its leaf is seen, while two writers append without a pause."""
    from django.db import connection

    from ledger.format import facts as f
    from ledger.models import Leaf
    from ledger.store import writer

    def append():
        created = f.TaskCreated(version="v1")
        writer.create(id := uuid4(), "command", "idle", lambda d: d.add(created, input=b"{}"))
        return id

    def lag() -> float:
        sealed, began = Leaf.objects.filter(chain=append()), time.monotonic()
        while not sealed.exists():
            time.sleep(0.02)
        return time.monotonic() - began

    def flood(_: int) -> int:
        with contextlib.closing(connection):
            return sum(1 for _ in iter(lambda: time.monotonic() < end and append(), False))

    watchdog = subprocess.Popen([COUNTERFOIL, "watchdog"], stderr=subprocess.DEVNULL)
    try:
        lag()
        end, lags = time.monotonic() + seconds, []
        with ThreadPoolExecutor(2) as pool:
            written = pool.map(flood, range(2))
            while time.monotonic() < end:
                lags.append(lag())
    finally:
        watchdog.terminate()
        watchdog.wait()
    print(
        f"Sealing lag at {sum(written) / seconds:,.0f} commits/s: "
        f"median {statistics.median(lags):.2f} s, "
        f"slowest {max(lags):.2f} s of {len(lags)}, load {os.getloadavg()[0]:.1f}"
    )
    return max(lags)


def run(events: int, home: Path) -> bool:
    from console import startup

    startup.load_django(quiet=True)
    import verify_ledger

    from console.install import schema
    from ledger.sealing import sealer
    from ledger.store.database import query
    from workers.register import keeping

    with startup.database():
        schema.migrate()
        verify_ledger.fill(events)
        began = time.monotonic()
        head = sealer.seal("command")
        print(
            f"Sealed {head.size:,} events at {head.size / (time.monotonic() - began):,.0f} a second"
        )
        while keeping.advance():  # `verify` checks the register too.
            pass
        query("VACUUM ANALYZE")
        bundle = home / "bundle.zip"
        live = measure("verify", head.size, "verify")
        export = measure("export", head.size, "export", bundle)
        print(f"The bundle has {bundle.stat().st_size / 1e6:,.0f} MB")
        offline = measure("verify BUNDLE", head.size, "verify", bundle, "--key", head.key)
        lag = sealing_lag(15)
    fast = min(live[0], offline[0]) >= LEAST_RATE
    return fast and max(live[1], export[1], offline[1]) < MOST_MB and lag < MOST_LAG


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory(prefix="counterfoil-benchmark-") as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["COUNTERFOIL_HOME"] = folder
        sys.exit(not run(parser.parse_args().events, Path(folder)))
