"""The process that keeps a home's server running until the home has no users.

The user that starts it hands it the keeper lock, already taken, and the log as its output. It
never gives up on a server that fails: it leaves the reason for waiting users, and tries again.
"""

import contextlib
import signal
import sys
import time
from pathlib import Path

from console.install.embedded.errors import EmbeddedError, explaining_os_errors
from console.install.embedded.layout import Layout
from console.install.embedded.locks import Lock, wait_until
from console.install.embedded.server import PostgresServer

TICK_SECONDS = 0.05
RETRY_SECONDS = 2


def keep(layout: Layout) -> None:
    # Never closed: once we have taken it, newcomers must wait until this process has ended.
    users = Lock(layout.users_lock)
    server = PostgresServer(layout)
    while not users.try_exclusive():
        try:
            with explaining_os_errors(layout.home):
                server.tend()
        except EmbeddedError as error:
            _report(layout, str(error))
            wait_until(users.try_exclusive, RETRY_SECONDS)
        else:
            time.sleep(TICK_SECONDS)
    server.stop()


def _report(layout: Layout, failure: str) -> None:
    with contextlib.suppress(FileNotFoundError):  # The home has been deleted under us.
        draft = layout.failure.with_suffix(".draft")
        draft.write_text(failure, encoding="utf-8", errors="replace")
        draft.replace(layout.failure)


if __name__ == "__main__":
    # Ignored and blocked signals survive exec, and PostgreSQL would inherit them in turn.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(signum, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    keep(Layout(Path(sys.argv[1])))
