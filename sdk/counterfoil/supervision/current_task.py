"""Which task this code is running for, so that whatever it logs can name that task."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from uuid import UUID

task: ContextVar[UUID | None] = ContextVar("task", default=None)


@contextlib.contextmanager
def for_task(id: UUID) -> Iterator[None]:
    token = task.set(id)
    try:
        yield
    finally:
        task.reset(token)
