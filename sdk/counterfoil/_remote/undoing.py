"""Runs the compensations of a task that is unwinding, in the order that the server gives."""

from counterfoil._definitions.decorators import tools
from counterfoil._definitions.tool import NO_COMPENSATION
from counterfoil._remote import encoding
from counterfoil._remote.channel import TaskChannel
from counterfoil.protocol import Backend, Verify
from counterfoil.protocol import messages as m


class Undoer:
    def __init__(self, channel: TaskChannel, backend: Backend) -> None:
        self._channel, self._backend = channel, backend
        self._last_ending = m.UndoRequest.build()

    def undo_next(self) -> None:
        """Report how the last compensation ended, and run the next. The channel halts after all."""
        reply = self._channel.ask("undo", self._last_ending)
        if isinstance(reply, m.DoStop):
            self._channel.handle_stop(reply.standing)
            return
        effect = encoding.unpack(reply)
        assert isinstance(reply, m.DoVerify) and isinstance(effect, Verify)
        tool = tools.get(reply.tool)
        failure = tool.undo(self._backend, effect) if tool else NO_COMPENSATION
        failure = failure and failure[: encoding.MAX_TEXT]
        self._last_ending = m.UndoRequest.build(undone=effect.key, failure=failure)
