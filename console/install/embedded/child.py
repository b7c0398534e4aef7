"""A PostgreSQL program run by the keeper. It holds the server lock and ends if the keeper does."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

from console.install.embedded.account import SystemUser
from console.install.embedded.log import Excerpt
from counterfoil.supervision.process_group import DeathPipe

FAST_SHUTDOWN = signal.SIGINT
IMMEDIATE_SHUTDOWN = signal.SIGQUIT


class PostgresProcess:
    def __init__(
        self, command: Sequence[str | Path], account: SystemUser, inherit: Sequence[int], log: Path
    ) -> None:
        self.output = Excerpt(log)
        self._death_pipe = DeathPipe()
        try:
            self.process = account.spawn(command, inherit=[*inherit, self._death_pipe.child_end])
        except OSError:
            os.close(self._death_pipe.child_end)
            self._death_pipe.close()
            raise
        self._death_pipe.arm(self.process.pid, FAST_SHUTDOWN)

    def finish(self, feed: bytes = b"") -> int:
        """Wait for the program to end, and return its exit status."""
        self.process.communicate(feed)
        self._death_pipe.close()
        return self.process.returncode
