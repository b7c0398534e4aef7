"""The `with` block that is a remote task: claiming it on entry, and recording how it ended on exit.

Entry and exit may both have to wait. They are generators that yield the seconds to sleep for, so
that `with` and `async with` share one implementation.
"""

import asyncio
import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

from counterfoil import codec
from counterfoil._definitions.agent_run import unpack
from counterfoil._definitions.decorators import tools
from counterfoil._errors import Error, MisplacedCall, Pending, Suspended, TaskEnded
from counterfoil._remote import encoding
from counterfoil._remote.backend import RemoteBackend
from counterfoil._remote.channel import TaskChannel, Unwinding
from counterfoil._remote.undoing import Undoer
from counterfoil._results import outcomes
from counterfoil._runtime import lifecycle, unawaited
from counterfoil._runtime import loop as loops
from counterfoil._runtime.context import Branch, place
from counterfoil._source import fingerprints
from counterfoil._tracing import nesting
from counterfoil.protocol import ReadBack
from counterfoil.protocol import messages as m


class RemoteTask:
    """Use it once, in `with` or `async with`. Set `result` to give the task a result."""

    id: str
    key: str | None
    input: dict[str, Any]

    def __init__(self, channel: TaskChannel, claim: m.RemoteClaim, *, compensate: bool) -> None:
        self.result: Any = None
        self._channel, self._claim, self._compensate = channel, claim, compensate
        self._unnoticed: Error | None = None

    def __enter__(self) -> Self:
        self._note_caller()
        _sleep_through(self._enter())
        self._begin(any_thread=False)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        late = self._end()
        _sleep_through(self._leave(error or late))
        if late and not error:
            raise late
        self._raise_unnoticed()

    async def __aenter__(self) -> Self:
        self._note_caller()
        await self._await_through(self._enter())
        self._begin(any_thread=True)
        lifecycle.adopt(self._execution, asyncio.get_running_loop())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        late: BaseException | None = None
        if error is None:
            try:
                await unawaited.finish_tasks(self._execution.scheduler)
            except BaseException as raised:
                error = late = raised
        if (unclosed := self._end()) and not error:
            error = late = unclosed
        await self._await_through(self._leave(error))
        if late:
            raise late
        self._raise_unnoticed()

    def _note_caller(self) -> None:
        self._module = fingerprints.calling_module()
        self._channel.code = fingerprints.of_module(self._module)

    async def _await_through(self, delays: Iterator[float]) -> None:
        try:
            while (delay := await loops.in_thread(lambda: next(delays, None))) is not None:
                await asyncio.sleep(delay)
        except asyncio.CancelledError as cancelled:
            self._channel.halted = self._channel.halted or cancelled
            self._channel.lease.end()
            raise

    def _begin(self, *, any_thread: bool) -> None:
        self._backend = RemoteBackend(self._channel)
        self._execution = lifecycle.start(self._backend, module=self._module)
        branch = Branch(self._execution, any_thread=any_thread)
        self._in_block = contextlib.ExitStack()
        self._in_block.enter_context(place.for_block(branch, sys._getframe(1), self._moved))
        self._in_block.enter_context(nesting.under_task(self.id, self._backend.is_behind))

    def _moved(self) -> None:
        """The block is in a generator, and this is the thread that runs it now."""
        self._execution.scheduler.home_thread = threading.get_ident()

    def _end(self) -> BaseException | None:
        """Returns any error that came of closing what the block left open."""
        try:
            self._execution.at_end.close()
        except BaseException as error:
            return error
        finally:
            self._in_block.close()
            self._execution.scheduler.leave()
        return None

    def _prepare_ending(self, error: BaseException | None) -> BaseException | None:
        """Build the `finish` request. Return the block's error, or one that it did not notice."""
        try:
            if error is None:
                self._execution.check_awaited()
                result, not_done = unpack(self._execution, self.result)
                stored = codec.encode(result).decode()
                self._ending = m.FinishRequest.build(result=stored, not_done=not_done)
        except Error as unnoticed:
            error = self._unnoticed = unnoticed
        if isinstance(error, Exception):
            self._execution.scheduler.timers.blame(error)
            failure = encoding.error(outcomes.raised(error))
            self._ending = m.FinishRequest.build(error=failure, compensate=self._compensate)
        return error

    def _raise_unnoticed(self) -> None:
        if self._unnoticed:
            raise self._unnoticed

    def _enter(self) -> Iterator[float]:
        channel = self._channel
        if channel.task:
            raise MisplacedCall("This task was entered before. Call client.task() again.")
        with self._releasing_on_error():
            claimed = channel.claim(self._claim)
            while claimed.recorded is None:
                yield channel.poll_delay()
                claimed = channel.claim(self._claim)
            self.id, self.key = channel.task, claimed.key
            self.input = codec.decode(claimed.input.encode())
            if channel.replaying:
                self._read_back()
            return
        yield from self._stop(None)

    def _leave(self, error: BaseException | None) -> Iterator[float]:
        channel = self._channel
        interrupts = asyncio.CancelledError, KeyboardInterrupt, SystemExit, GeneratorExit
        exiting = isinstance(error, interrupts)
        with self._releasing_on_error():
            lifecycle.close(self._execution, raised=error is not None, report=not exiting)
        error = self._prepare_ending(error)
        if exiting or not (channel.halted or isinstance(error, Exception | None)):
            channel.release()  # The process is exiting, and the task has not failed.
            return
        with self._releasing_on_error():
            yield from self._finish()
        yield from self._stop(error)

    @contextlib.contextmanager
    def _releasing_on_error(self) -> Iterator[None]:
        """Release the task on an error, or its lease would never end. Ignore `Suspended`."""
        try:
            yield
        except Suspended:
            pass
        except (Exception, KeyboardInterrupt, SystemExit):
            self._channel.release()
            raise

    def _finish(self) -> Iterator[float]:
        channel = self._channel
        while True:
            if self._backend.can_ask():
                status, _ = channel.send("finish", self._ending, m.RemoteStatus)
                if status.status == "completed":
                    channel.status = status
                    return
                channel.handle_stop(status)
            channel.claim()
            if not self._backend.can_ask():
                yield channel.poll_delay()

    def _stop(self, error: BaseException | None) -> Iterator[float]:
        """Run any compensations and readbacks that are due, and raise what halted the code."""
        channel = self._channel
        try:
            if isinstance(channel.halted, Unwinding):
                with contextlib.suppress(Suspended):
                    yield from self._unwind()
            if isinstance(channel.halted, TaskEnded | None):
                channel.lease.end()
                self._read_back()
        finally:
            channel.release()
        failed = isinstance(channel.halted, TaskEnded) and channel.halted.status == "failed"
        is_raised = channel.halted is error or isinstance(error, Exception if failed else Pending)
        if channel.halted and not is_raised:
            raise channel.halted from (error if isinstance(error, Exception) else None)

    def _unwind(self) -> Iterator[float]:
        channel = self._channel
        channel.halted, channel.undoing = None, True
        undoer = Undoer(channel, RemoteBackend(channel))
        while True:
            while not channel.lease.held:
                self._read_back()
                channel.claim(when_ready=True)
                if not channel.lease.held:
                    yield channel.poll_delay()
            undoer.undo_next()

    def _read_back(self) -> None:
        """Run the readbacks of calls that are in doubt, and that the code will not make again."""
        channel = self._channel

        def post(message: m.ReadbackRequest) -> m.Instruction:
            path = f"{channel.task}/readback"
            return channel.lease.post(path, message, m.InstructionReply)[0].root

        with contextlib.suppress(Error):  # The calls then stay in doubt, for a person to settle.
            while channel.status.readback_due:
                reply = post(m.ReadbackRequest.build(tools=list(tools)))
                work = encoding.unpack(reply)
                if not (isinstance(reply, m.DoReadBack) and isinstance(work, ReadBack)):
                    channel.status.readback_due = False
                    return
                result = tools[reply.tool].perform(channel.task, work)
                try:
                    post(encoding.readback_answer(reply.ticket, result))
                finally:
                    if interrupt := getattr(getattr(result, "detail", None), "interrupt", None):
                        raise interrupt


def _sleep_through(delays: Iterator[float]) -> None:
    with loops.hide_running_loop():
        for delay in delays:
            time.sleep(delay)
