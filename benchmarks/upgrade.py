"""Times `counterfoil migrate` on a copy of a home from before the upgrade, and then verifies it.

The home must use the embedded database, and nothing may be running on it. It is not changed.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from verify import COUNTERFOIL, measure


def run() -> None:
    from console import startup

    startup.load_django(quiet=True)
    from ledger.store.database import query

    def size() -> str:
        return f"{query('SELECT pg_database_size(current_database())')[0][0] / 1e6:,.0f} MB"

    with startup.database():
        [(events,)] = query("SELECT count(*) FROM ledger_event")
        print(f"Before: {events:,} events in {size()}", flush=True)
        measure("migrate", events, "migrate")
        print(f"After: {size()}", flush=True)
        checked = subprocess.run([COUNTERFOIL, "verify"], stdout=subprocess.PIPE, text=True)
    # `pages.py` dates votes before the approver had the role, and those are found "unauthorised".
    kinds = sorted(set(re.findall(r"\[(\w+)\]$", checked.stdout, re.MULTILINE)))
    print(checked.stdout.splitlines()[-1], *(["Kinds:", *kinds] if kinds else []))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="such as one that `pages.py --home` filled")
    home = parser.parse_args().home
    if (home / "postgres" / "data" / "postmaster.pid").exists():
        sys.exit(f"The database in {home} is running, so it cannot be copied. Stop it first.")
    with tempfile.TemporaryDirectory(prefix="counterfoil-benchmark-") as folder:
        # Unlike shutil, cp keeps the owner of the data folder, which PostgreSQL insists on.
        subprocess.run(["cp", "-a", f"{home}/.", folder], check=True)
        os.environ.pop("DATABASE_URL", None)
        os.environ["COUNTERFOIL_HOME"] = folder
        run()
