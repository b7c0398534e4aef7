"""Ties a process group's life to this process, so that even `kill -9` leaves nothing behind.

The group holds the reading end of a pipe, set to signal its owner; we hold the only writing end.
However we end, the kernel closes that end and sends the signal. No code of the group's has to
run, so this reaches a process that is stopped or stuck in a C call.
"""

import fcntl
import os
import signal


class DeathPipe:
    """Make one before starting a child, let the child inherit `child_end`, then call `arm`."""

    def __init__(self) -> None:
        self.child_end, self._own_end = os.pipe()

    def arm(self, group: int, signum: signal.Signals = signal.SIGKILL) -> None:
        fcntl.fcntl(self.child_end, fcntl.F_SETOWN, -group)
        if hasattr(fcntl, "F_SETSIG"):
            fcntl.fcntl(self.child_end, fcntl.F_SETSIG, signum)
        fcntl.fcntl(self.child_end, fcntl.F_SETFL, os.O_ASYNC)
        os.close(self.child_end)

    def arm_for_own_group(self) -> None:
        """Call in a forked child that leads its group, so that it is never unprotected."""
        os.set_inheritable(os.dup(self.child_end), True)
        self.arm(os.getpid())

    def close(self) -> None:
        """Signal whatever is left of the group. In a forked child this only closes its copy."""
        os.close(self._own_end)


def die_with_parent() -> None:
    """Call in the child. Only Linux lets the signal be chosen, and other systems send SIGIO."""
    if not hasattr(fcntl, "F_SETSIG"):
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
