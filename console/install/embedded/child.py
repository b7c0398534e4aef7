"""A PostgreSQL program run by the keeper. It holds the server lock and ends if the keeper does."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

from console.install.embedded.account import Account
from console.install.embedded.log import Excerpt
from workers.processes.process_group import Tether

FAST_SHUTDOWN = signal.SIGINT
IMMEDIATE_SHUTDOWN = signal.SIGQUIT


class Child:
    def __init__(
        self, command: Sequence[str | Path], account: Account, inherit: Sequence[int], log: Path
    ) -> None:
        self.output = Excerpt(log)
        self._tether = Tether()
        try:
            self.process = account.spawn(command, inherit=[*inherit, self._tether.child_end])
        except OSError:
            os.close(self._tether.child_end)
            self._tether.close()
            raise
        self._tether.tie(self.process.pid, FAST_SHUTDOWN)

    def finish(self, feed: bytes = b"") -> int:
        """Wait for the program to end, and return its exit status."""
        self.process.communicate(feed)
        self._tether.close()
        return self.process.returncode
