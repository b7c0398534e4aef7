"""What one of a child's threads is doing, kept in memory that it shares with its supervisor.

Writing it costs no system call, and it can still be read after the child has hung or died.
"""

import math
import mmap
import struct
import time
import zlib
from dataclasses import dataclass
from uuid import UUID

from counterfoil.supervision.deadlines import Supervision
from counterfoil.supervision.outcome_boxes import OutcomeBox, OutcomeWatch

UNKNOWN_TASK = UUID(int=1)
"""Stands for the task while a runner's child waits to hear which one it has taken."""

_LAYOUT = struct.Struct("16s16s16sd200s")
_SIZE = _LAYOUT.size + 4  # A checksum follows.
_NONE = bytes(16)
_STOP = mmap.PAGESIZE - 1


@dataclass(frozen=True)
class CurrentJob:
    task: UUID
    readback: UUID | None = None
    deadline: float = math.inf
    """A time on the monotonic clock, or infinity while no user code is running."""
    step: str | None = None
    holder: UUID | None = None
    """In a runner, the holder id under which the child took this job."""


class JobSlot(Supervision):
    outcome_box: OutcomeBox

    def __init__(self, worker: str, watch: OutcomeWatch) -> None:
        self.worker, self.outcome_box = worker, OutcomeBox(watch)
        self._memory = mmap.mmap(-1, mmap.PAGESIZE)
        self._last_read: CurrentJob | None = None
        self._last_raw = b""
        self.clear()

    def begin(self, task: UUID, readback: UUID | None = None, holder: UUID | None = None) -> None:
        self._set_ids(task.bytes, _pack(readback), _pack(holder))

    def clear(self) -> None:
        self._set_ids(_NONE, _NONE, _NONE)

    def _set_ids(self, *ids: bytes) -> None:
        self._ids = ids
        self._with_no_deadline = self._record(math.inf, None)  # Half of all writes are this one.
        self.allow(math.inf)

    def allow(self, seconds: float, step: str | None = None) -> None:
        if seconds == math.inf and step is None:
            self._memory[:_SIZE] = self._with_no_deadline
        else:
            self._memory[:_SIZE] = self._record(time.monotonic() + seconds, step)

    def _record(self, deadline: float, step: str | None) -> bytes:
        record = _LAYOUT.pack(*self._ids, deadline, step.encode() if step else b"")
        return record + zlib.crc32(record).to_bytes(4)

    def job(self) -> CurrentJob | None:
        """What the child is doing. If the checksum shows a write under way, the last reading."""
        raw = self._memory[:_SIZE]
        if raw != self._last_raw and zlib.crc32(raw[:-4]).to_bytes(4) == raw[-4:]:
            self._last_raw = raw
            task, readback, holder, deadline, step = _LAYOUT.unpack(raw[:-4])
            address = step.rstrip(b"\0").decode() or None
            job = CurrentJob(
                UUID(bytes=task), _unpack(readback), deadline, address, _unpack(holder)
            )
            self._last_read = None if task == _NONE else job
        return self._last_read

    def ask_to_stop(self) -> None:
        self._memory[_STOP] = 1

    @property
    def stopping(self) -> bool:
        return bool(self._memory[_STOP])


def _pack(id: UUID | None) -> bytes:
    return id.bytes if id else _NONE


def _unpack(packed: bytes) -> UUID | None:
    return None if packed == _NONE else UUID(bytes=packed)
