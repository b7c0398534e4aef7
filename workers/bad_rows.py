"""Postpones a task or a schedule that raises an error, so that it holds up none behind it."""

import contextlib
import logging
import time
from collections.abc import Iterator
from uuid import UUID

from ledger.store.database import Unreachable

log = logging.getLogger(__name__)

POSTPONE_SECONDS = 30


class BadRows:
    def __init__(self) -> None:
        self._until: dict[UUID, float] = {}

    def postpone(self, id: UUID, kind: str = "Task") -> None:
        """Call this while handling the exception, which it logs."""
        about = {kind.lower(): id}
        log.exception("%s %s is set aside for %s s.", kind, id, POSTPONE_SECONDS, extra=about)
        self._until[id] = time.monotonic() + POSTPONE_SECONDS

    @contextlib.contextmanager
    def postponing_on_error(self, id: UUID, kind: str = "Task") -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except Exception:
            self.postpone(id, kind)

    def tasks(self) -> list[UUID]:
        now = time.monotonic()
        self._until = {id: until for id, until in self._until.copy().items() if until > now}
        return list(self._until)
