"""The backend of a task in a runner. It differs from a remote task's where a worker's does."""

from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from counterfoil import codec
from counterfoil import protocol as p
from counterfoil._remote import encoding
from counterfoil._remote.backend import RemoteBackend
from counterfoil.protocol import messages as m
from counterfoil.protocol.runners import BlockRequest
from counterfoil.serve._channel import ServedChannel


class ServedBackend(RemoteBackend):
    """`before_work` is called just before each step, tool or hook."""

    _channel: ServedChannel

    def __init__(
        self, channel: ServedChannel, *, compensate: bool, before_work: Callable[[], None]
    ) -> None:
        super().__init__(channel)
        self._compensate, self._before_work = compensate, before_work

    def ask(self, request: p.Request) -> p.Answer | p.Assignment | p.Parked:
        reply = super().ask(request)
        if isinstance(reply, p.Assignment):
            self._before_work()
        return reply

    def report(self, request: p.Request, work: p.Assignment, outcome: p.Report) -> None:
        if isinstance(outcome, p.Raised):
            outcome = replace(outcome, interrupt=None)  # Only the supervisor ends this process.
        super().report(request, work, outcome)
        channel, unsent = self._channel, self._unsent.get(request.address, {})
        if channel.lease.must_stop and "outcome" in unsent:
            channel.report_late(encoding.call(request).model_copy(update=unsent))

    def abandon(self, request: p.Request) -> bool:
        """Tell the server at once. Only the agent's own code cancels a call here."""
        address = request.address
        self._channel.mark_visited(address)
        reply = self._channel.ask("abandon", m.AbandonRequest.build(address=address))
        if isinstance(reply, m.DoStop):
            self._channel.handle_stop(reply.standing)
        if address not in self._sent:
            self._watched.discard(address)
        return address in self._sent

    def finish(self, ending: p.Returned | p.Raised | p.IncompatibleState) -> NoReturn:
        if isinstance(ending, p.Returned):
            not_done = codec.plain(ending.not_done) if ending.not_done else []
            message = m.FinishRequest.build(result=ending.value.decode(), not_done=not_done)
        else:
            error = ending.error if isinstance(ending, p.IncompatibleState) else ending
            message = m.FinishRequest.build(
                error=encoding.error(error),
                compensate=self._compensate,
                incompatible=error is not ending,
            )
        self._end_with("finish", message)

    def fail(self, error: p.Raised) -> NoReturn:
        self.finish(error)

    def cannot_read(self, address: str, why: str) -> NoReturn:
        self._end_with("block", BlockRequest.build(address=address, why=why[: encoding.MAX_TEXT]))

    def _end_with(self, route: str, message: m.HolderRequest) -> NoReturn:
        self._channel.handle_stop(self._channel.send(route, message, m.RemoteStatus)[0])
        raise AssertionError
