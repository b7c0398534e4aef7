"""Runs `counterfoil migrate` again and again, and kills it with SIGKILL at each kind of moment."""

import contextlib
import os
import signal
import sys

from console import startup

MOMENTS = [
    # Between two batches, inside the last transaction, and after it but before Django knows.
    ("Converting events", 2),
    ("Converting events", 1),
    ("Indexing events", 3),
    ("Indexing events", "end"),
    ("Converting payloads", 2),
    ("Indexing payloads", "end"),
    ("Converting leaves", 2),
    ("Indexing leaves", "end"),
    ("Converting calls", 1),
    ("Indexing calls", 2),
    ("Indexing calls", "end"),
]


def migrate_until(moment):
    @contextlib.contextmanager
    def shown(doing):
        seen = []

        def reach(when):
            if (doing, when) == moment:
                print(f"{doing}: {seen[-1]:.4f}", flush=True)
                os.kill(os.getpid(), signal.SIGKILL)

        yield lambda done: (seen.append(done), reach(len(seen)))
        reach("end")

    progress.shown, conversion.BATCH = shown, 50
    installation.migrate([])


if __name__ == "__main__":
    startup.load_django(quiet=True)
    from console.cli.commands import installation, progress
    from ledger.store import conversion

    for moment in MOMENTS:
        if not (child := os.fork()):
            migrate_until(moment)
            sys.exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, moment
