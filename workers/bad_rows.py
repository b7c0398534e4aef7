"""Keeps one row that cannot be handled from holding up all those behind it."""

import logging
import time
from uuid import UUID

log = logging.getLogger(__name__)

SET_ASIDE_SECONDS = 30


class BadRows:
    def __init__(self) -> None:
        self._until: dict[UUID, float] = {}

    def set_aside(self, task: UUID, kind: str = "Task") -> None:
        """Call while handling the exception."""
        about = {kind.lower(): task}
        log.exception("%s %s is set aside for %s s.", kind, task, SET_ASIDE_SECONDS, extra=about)
        self._until[task] = time.monotonic() + SET_ASIDE_SECONDS

    def tasks(self) -> list[UUID]:
        now = time.monotonic()
        self._until = {task: until for task, until in self._until.copy().items() if until > now}
        return list(self._until)
