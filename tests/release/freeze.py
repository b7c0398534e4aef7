"""Runs the agents of frozen/VERSION until each waits, and stores the installation beside them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from console.startup import load_django


def freeze(version):
    from tests.release.filling import Filler
    from tests.release.site import Site

    frozen = Path(__file__).with_name("frozen") / version
    with tempfile.TemporaryDirectory() as name:
        shutil.copy(frozen / "agents.py", folder := Path(name))
        with Site.at(folder, FREEZING=1, PYTHONDONTWRITEBYTECODE=1) as site:
            filler = Filler(site)
            filler.add_history()
            filler.add_waiting()
            filler.store()
        shutil.rmtree(frozen)
        shutil.copytree(folder, frozen, ignore=shutil.ignore_patterns("*.lock", ".*", "port"))
    sdk = ["git", "archive", "--output", frozen / "sdk.zip", "HEAD:sdk", "counterfoil"]
    subprocess.run(sdk, check=True, cwd=Path(__file__).parents[2])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as unused:
        os.environ["COUNTERFOIL_HOME"] = unused
        load_django()
        freeze(sys.argv[1])
