"""Tells someone who is waiting on a long command how far it is, on standard error."""

import contextlib
import sys
import time
from collections.abc import Iterator

from counterfoil.codec import reveal
from ledger.format.findings import Findings, Progress


@contextlib.contextmanager
def shown(doing: str) -> Iterator[Progress]:
    """A terminal has one line that changes. A log gets a line every ten seconds."""
    terminal = sys.stderr.isatty()
    every = 0.5 if terminal else 10
    due = time.monotonic() + every

    def show(done: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + every
            print(
                f"{doing}: {done:.0%}", end="\r" if terminal else "\n", file=sys.stderr, flush=True
            )

    try:
        yield show
    finally:
        if terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def print_findings(found: Findings) -> None:
    for damage in found.damage:
        print(f"{reveal(str(damage))} [{damage.kind}]")
    if found.count > len(found.damage):
        print(f"And {found.count - len(found.damage):,} more.")
