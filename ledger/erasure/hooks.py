"""What erasure needs from the packages that the ledger cannot import, such as caps and search.

`workers.apps` fills these in when Django starts, so every way of erasing has them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID


@dataclass(frozen=True)
class ScheduleInput:
    """A schedule whose input an erasure removes, or warns about."""

    id: UUID
    agent: str
    name: str
    version: str
    """It changes whenever the input does."""


keep_cap_amounts: Callable[[UUID], None]
"""Called with a task before any of its payloads is erased."""

forget_words: Callable[[UUID], None]
"""Called with a task when any of its payloads is erased, to take it out of the word index."""

forget_amounts: Callable[[UUID], None]
"""Called with a task once its erasure is recorded, to take erased amounts out of the register."""

prune_cap_amounts: Callable[[], None]
"""Deletes what caps and rate limits have kept of the calls that have left their windows."""

schedule_inputs: Callable[[], list[tuple[ScheduleInput, bytes]]]
"""Returns every schedule with its input, and locks them all until the transaction ends."""

erase_schedule_input: Callable[[str, UUID], None]
"""Called with an actor's id and a schedule's id, to erase its input and pause it."""
