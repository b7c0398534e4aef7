"""Keeps a tool's outcome safe outside the child's process, while it waits to share a commit.

The child puts a copy in its `OutcomeBox`, which is shared memory, before the agent's code gets the
result. Normally the child then commits the outcome with its next call, and empties the box. If it
has not begun to within `HOLD` seconds, or if it dies, the supervisor takes the copy and records it.
A thread in the child could not promise that, since the agent's code may hold the GIL or crash.
"""

import contextlib
import math
import mmap
import os
import select
import struct
import time
import zlib
from collections.abc import Collection

HOLD = 0.005
"""The seconds for which an outcome may wait for another commit."""
TIME_TO_COMMIT = 0.1
"""Once the child has begun that commit, the supervisor leaves the outcome to it for this long."""
LONGEST_SILENCE = 1.0
"""A supervisor that has not looked at its boxes for this long is given no more outcomes."""
LARGEST = 256 * 1024

_DUE, _TAKEN = 0, 1
_HEADER, _HEADER_AT, _OUTCOME_AT = struct.Struct("dII"), 16, 32
"""When the outcome was put in the box, which identifies it, and its length and checksum."""


class OutcomeWatch:
    """The supervisor's side. Make it before forking."""

    def __init__(self) -> None:
        self._listen, self._ring = os.pipe()
        os.set_blocking(self._listen, False)
        os.set_blocking(self._ring, False)
        self._looked_at = memoryview(mmap.mmap(-1, 8)).cast("d")

    def sleep(self, seconds: float, boxes: Collection["OutcomeBox"]) -> None:
        """Sleep for that long, or until the outcome in one of the boxes is overdue."""
        until = time.monotonic() + seconds
        while True:
            was_rung = False
            with contextlib.suppress(BlockingIOError):
                was_rung = bool(os.read(self._listen, 65536))
            now = self._looked_at[0] = time.monotonic()
            due = min((box.due() for box in boxes), default=math.inf)
            if (left := min(due, until) - now) <= 0:
                return
            if was_rung or due < math.inf:
                # Do not wake for each outcome. One that comes meanwhile is not due any sooner.
                time.sleep(min(left, HOLD))
            else:
                select.select([self._listen], [], [], left)

    def ring(self) -> bool:
        """In a child, tell the supervisor to look at the boxes. False if it does not listen."""
        try:
            os.write(self._ring, b".")
        except OSError:
            return False
        return time.monotonic() < self._looked_at[0] + LONGEST_SILENCE


class OutcomeBox:
    """Room for one outcome. Each field has only one writer, so there is no lock to die with."""

    def __init__(self, watch: OutcomeWatch) -> None:
        self._watch = watch
        self._memory = mmap.mmap(-1, _OUTCOME_AT + LARGEST)
        self._times = memoryview(self._memory)[:24].cast("d")
        self.empty()

    def due(self) -> float:
        """When the supervisor should take the outcome, or infinity if there is none to take."""
        due, taken, put_at = self._times
        return math.inf if put_at == taken else due

    # In the child

    def put(self, outcome: bytes) -> bool:
        """Return False if the supervisor cannot answer for it, so that it must not wait."""
        if len(outcome) > LARGEST or self.due() < math.inf:
            return False
        now = time.monotonic()
        self._memory[_OUTCOME_AT : _OUTCOME_AT + len(outcome)] = outcome
        _HEADER.pack_into(self._memory, _HEADER_AT, now, len(outcome), zlib.crc32(outcome))
        self._times[_DUE] = now + HOLD
        if not (is_watched := self._watch.ring()):
            self.empty()
        return is_watched

    def begin_commit(self) -> None:
        self._times[_DUE] = time.monotonic() + TIME_TO_COMMIT

    def empty(self) -> None:
        self._times[_DUE] = math.inf

    # In the supervisor

    def take(self, by: float) -> bytes | None:
        """The outcome, if it is due by then. Whoever takes it must see that it is recorded."""
        if not self.due() < by:
            return None
        put_at, length, checksum = _HEADER.unpack_from(self._memory, _HEADER_AT)
        outcome = self._memory[_OUTCOME_AT : _OUTCOME_AT + length]
        if zlib.crc32(outcome) != checksum:
            return None  # The child is writing the next outcome, so it has committed this one.
        self._times[_TAKEN] = put_at
        return outcome
