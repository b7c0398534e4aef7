"""Tells the embedded database from the orphans that an agent's code has left."""

from pathlib import Path

import psutil
from django.conf import settings


def is_embedded_database(pid: int) -> bool:
    """The embedded database descends from whichever command started it, so it may be our orphan."""
    try:
        process, folder = psutil.Process(pid), Path(settings.HOME, "postgres").resolve()
        is_keeper = "console.install.embedded.keeper" in process.cmdline()
        return is_keeper or Path(process.cwd()).is_relative_to(folder)
    except (OSError, psutil.Error):
        return False
