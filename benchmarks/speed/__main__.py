"""Runs each speed benchmark in a new embedded PostgreSQL. Exits 1 if any misses its target."""

import argparse
import os
import subprocess
import sys
import tempfile

CASES = ("throughput", "latency", "gateway", "resume", "threads", "scale", "crash", "waiting")


def run(name: str) -> bool:
    from console import startup

    startup.load_django(quiet=True)
    from django.conf import settings

    from benchmarks.speed import cases
    from benchmarks.speed.ours import Counterfoil
    from console.install import schema
    from ledger.store.database import query

    os.environ["BENCH_DATABASE"], met_all = settings.DATABASE_CONNINFO, True
    with startup.database():
        schema.migrate()
        for peer in ("dbos", "langgraph"):
            query(f"CREATE DATABASE {peer}")
        for line, met in getattr(cases, name)(Counterfoil()):
            print({True: "met   ", False: "MISSED", None: "      "}[met], line, flush=True)
            met_all = met_all and met is not False
    return met_all


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="which to run; default: all")
    names = parser.parse_args().cases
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
