"""Stops an AutoGen team when its task must wait."""

from collections.abc import Iterator
from contextlib import contextmanager

from autogen_core import MessageHandlerContext

from counterfoil._errors import ResultNotStored, Suspended


class TaskStopped(Exception):
    """Replaces `Suspended` inside a team. The task's own state decides what happens to it."""


@contextmanager
def ending_any_team() -> Iterator[None]:
    """Raise only an `Exception` in a team, which waits for ever after any other kind of error."""
    try:
        yield
    except Suspended as stop:
        try:
            MessageHandlerContext.agent_id()
        except RuntimeError:
            raise stop from None
        raise TaskStopped("The task must stop here for now. It has not failed.") from stop
    except ResultNotStored as error:
        raise RuntimeError(str(error)) from error
