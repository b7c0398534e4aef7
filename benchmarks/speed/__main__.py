"""Runs each speed benchmark in a new embedded PostgreSQL. Exits 1 if any misses its target."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile

# Each case is the function of its name in that module.
USUAL = {
    "throughput": "throughput",
    "remote": "throughput",
    "gateway": "gateway",
    "latency": "cases",
    "resume": "cases",
    "threads": "cases",
    "votes": "volume",
    "history": "volume",
    "caps": "volume",
}
LONG = dict.fromkeys(("continuations", "scale", "waiting", "crash"), "cases")
"""These take a quarter of an hour together, so they run only when they are asked for."""
CASES = USUAL | LONG


def run(name: str) -> bool:
    from console import startup

    startup.load_django(quiet=True)
    from django.conf import settings

    from benchmarks.speed.ours import Counterfoil
    from console.install import schema
    from ledger.store.database import query

    case = getattr(importlib.import_module(f"{__package__}.{CASES[name]}"), name)
    os.environ["BENCH_DATABASE"], met_all = settings.DATABASE_CONNINFO, True
    with startup.database():
        schema.migrate()
        for peer in ("dbos", "langgraph"):
            query(f"CREATE DATABASE {peer}")
        for line, met in case(Counterfoil()):
            print({True: "met   ", False: "MISSED", None: "      "}[met], line, flush=True)
            met_all = met_all and met is not False
    return met_all


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    which = f"which to run, or all; default: all but {', '.join(LONG)}"
    parser.add_argument("cases", nargs="*", default=[*USUAL], help=which)
    names = parser.parse_args().cases
    names = [*CASES] if names == ["all"] else names
    if unknown := set(names) - set(CASES):
        parser.error(f"There is no case {min(unknown)}. The cases are: {', '.join(CASES)}.")
    if len(names) > 1:
        return max(subprocess.call([sys.executable, "-m", __package__, n]) != 0 for n in names)
    with tempfile.TemporaryDirectory(prefix="counterfoil-benchmark-") as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["COUNTERFOIL_HOME"] = os.environ["BENCH_FOLDER"] = folder
        return not run(names[0])


if __name__ == "__main__":
    sys.exit(main())
