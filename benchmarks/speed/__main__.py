"""Runs the speed benchmarks in a new embedded PostgreSQL. Exits 1 if any misses its target."""

import argparse
import os
import sys
import tempfile


def run(names: list[str]) -> bool:
    from console import startup

    startup.load_django(quiet=True)
    from django.conf import settings

    from benchmarks.speed import cases
    from benchmarks.speed.ours import Counterfoil
    from console import schema
    from ledger.database import query

    if unknown := set(names) - cases.ALL.keys():
        sys.exit(f"There is no case {min(unknown)}. The cases are: {', '.join(cases.ALL)}.")
    os.environ["BENCH_DATABASE"], met_all = settings.DATABASE_CONNINFO, True
    with startup.database():
        schema.migrate()
        for peer in ("dbos", "langgraph"):
            query(f"CREATE DATABASE {peer}")
        ours = Counterfoil()
        for name in filter(lambda name: name in names or not names, cases.ALL):
            for line, met in cases.ALL[name](ours):
                print({True: "met   ", False: "MISSED", None: "      "}[met], line, flush=True)
                met_all = met_all and met is not False
    return met_all


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="which to run; default: all")
    with tempfile.TemporaryDirectory(prefix="counterfoil-benchmark-") as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["COUNTERFOIL_HOME"] = os.environ["BENCH_FOLDER"] = folder
        sys.exit(not run(parser.parse_args().cases))
