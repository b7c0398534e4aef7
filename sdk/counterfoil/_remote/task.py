"""The block of code that is a remote task, from entering it to recording how it ended.

Entering and leaving are generators of the seconds to sleep for, so sync and async code share them.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from contextvars import Token
from typing import Any, Self

from counterfoil import codec
from counterfoil._definitions.agent_run import unpack
from counterfoil._definitions.decorators import tools
from counterfoil._definitions.tool import NO_COMPENSATION
from counterfoil._errors import Error, MisplacedCall, Pending, Suspended, TaskEnded
from counterfoil._remote import wire
from counterfoil._remote.backend import RemoteBackend
from counterfoil._remote.connection import Json
from counterfoil._remote.link import Link, Unwinding
from counterfoil._results import outcomes
from counterfoil._runtime import loop as loops
from counterfoil._runtime import unawaited
from counterfoil._runtime.context import Branch, Call, Execution, place
from counterfoil._runtime.scheduler import Scheduler
from counterfoil._source import fingerprints
from counterfoil.protocol import ReadBack


class RemoteTask:
    """Use it once, in `with` or `async with`. What is put in `result` is the task's result."""

    id: str
    key: str | None
    input: dict[str, Any]

    def __init__(self, link: Link, naming: Json, *, compensate: bool) -> None:
        self.result: Any = None
        self._link, self._naming, self._compensate = link, naming, compensate
        self._token: Token[Branch | Call | None] | None = None
        self._unnoticed: Error | None = None

    def __enter__(self) -> Self:
        self._link.code = fingerprints.of_caller()
        _sleep_through(self._enter())
        self._begin(free=False)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._end()
        _sleep_through(self._leave(error))
        self._raise_unnoticed()

    async def __aenter__(self) -> Self:
        self._link.code = fingerprints.of_caller()
        await self._await_through(self._enter())
        self._begin(free=True)
        self._execution.scheduler.adopt(asyncio.get_running_loop())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        late: BaseException | None = None
        if error is None:
            try:
                await unawaited.finish_tasks(self._execution.scheduler)
            except BaseException as raised:
                error = late = raised
        self._end()
        await self._await_through(self._leave(error))
        if late:
            raise late
        self._raise_unnoticed()

    async def _await_through(self, naps: Iterator[float]) -> None:
        try:
            while (nap := await loops.in_thread(lambda: next(naps, None))) is not None:
                await asyncio.sleep(nap)
        except asyncio.CancelledError as cancelled:
            self._link.halted = self._link.halted or cancelled
            self._link.lease.end()
            raise

    def _begin(self, *, free: bool) -> None:
        self._backend = RemoteBackend(self._link)
        self._execution = Execution(Scheduler(self._backend), 0)
        self._token = place.set(Branch(self._execution, free=free))

    def _end(self) -> None:
        assert self._token
        place.reset(self._token)
        self._execution.scheduler.leave()

    def _judge(self, error: BaseException | None) -> BaseException | None:
        """What the block came to, which may be an error that it did not notice."""
        try:
            if error is None:
                self._execution.check_awaited()
                self._ending = _result(*unpack(self._execution, self.result))
        except Error as unnoticed:
            error = self._unnoticed = unnoticed
        if isinstance(error, Exception):
            self._execution.scheduler.timers.blame(error)
            self._ending = wire.outcome(outcomes.raised(error)) | {"compensate": self._compensate}
        return error

    def _raise_unnoticed(self) -> None:
        if self._unnoticed:
            raise self._unnoticed

    def _enter(self) -> Iterator[float]:
        link = self._link
        if link.task:
            raise MisplacedCall("This task was entered before. Call client.task() again.")
        with self._letting_go_if_it_fails():
            claimed = link.claim(self._naming)
            while claimed["recorded"] is None:
                yield link.nap()
                claimed = link.claim(self._naming)
            self.id, self.key = link.task, claimed["key"]
            self.input = codec.decode(claimed["input"].encode())
            if link.replaying:
                self._read_back()
            return
        yield from self._stop(None)

    def _leave(self, error: BaseException | None) -> Iterator[float]:
        link = self._link
        exiting = isinstance(error, asyncio.CancelledError | KeyboardInterrupt | SystemExit)
        with self._letting_go_if_it_fails():
            self._execution.scheduler.close(raised=error is not None, report=not exiting)
        error = self._judge(error)
        if exiting or not (link.halted or isinstance(error, Exception | None)):
            link.let_go()  # The process is exiting, and the task has not failed.
            return
        with self._letting_go_if_it_fails():
            yield from self._finish()
        yield from self._stop(error)

    @contextlib.contextmanager
    def _letting_go_if_it_fails(self) -> Iterator[None]:
        """Or the lease would be renewed for code that has gone. A suspension is no failure."""
        try:
            yield
        except Suspended:
            pass
        except (Exception, KeyboardInterrupt, SystemExit):
            self._link.let_go()
            raise

    def _finish(self) -> Iterator[float]:
        link = self._link
        while True:
            if self._backend.is_in_touch():
                standing, _ = link.send("finish", self._ending)
                if standing["status"] == "completed":
                    link.standing = standing
                    return
                link.stopped(standing)
            link.claim()
            if not self._backend.is_in_touch():
                yield link.nap()

    def _stop(self, error: BaseException | None) -> Iterator[float]:
        """Do what the task still needs of this process, and raise why its code was stopped."""
        link = self._link
        try:
            if isinstance(link.halted, Unwinding):
                with contextlib.suppress(Suspended):
                    yield from self._unwind()
            if isinstance(link.halted, TaskEnded | None):
                link.lease.end()
                self._read_back()
        finally:
            link.let_go()
        failed = isinstance(link.halted, TaskEnded) and link.halted.status == "failed"
        is_raised = link.halted is error or isinstance(error, Exception if failed else Pending)
        if link.halted and not is_raised:
            raise link.halted from (error if isinstance(error, Exception) else None)

    def _unwind(self) -> Iterator[float]:
        link, ended = self._link, Json()
        link.halted, link.undoing = None, True
        backend = RemoteBackend(link)
        while True:
            while not link.lease.held:
                self._read_back()
                link.claim(when_ready=True)
                if not link.lease.held:
                    yield link.nap()
            reply, _ = link.send("undo", ended)
            if reply["do"] == "stop":
                link.stopped(reply["standing"])
                continue
            tool, effect = tools.get(reply["tool"]), wire.move(reply)
            failure = tool.undo(backend, effect) if tool else NO_COMPENSATION
            ended = {"undone": effect.key, "failure": failure and failure[:20_000]}

    def _read_back(self) -> None:
        """Settle what is in doubt among the calls that the code will not make again."""
        link = self._link
        path, holder = f"{link.task}/readback", {"holder": link.lease.holder}
        with contextlib.suppress(Error):  # They stay in the queue for a person.
            while link.standing.get("readback_due"):
                reply, _ = link.connection.post(path, holder | {"tools": list(tools)})
                if not isinstance(work := wire.move(reply), ReadBack):
                    link.standing["readback_due"] = False
                    return
                reading = tools[reply["tool"]].perform(link.task, work)
                try:
                    link.connection.post(path, holder | wire.reading(reply["ticket"], reading))
                finally:
                    if interrupt := getattr(getattr(reading, "detail", None), "interrupt", None):
                        raise interrupt


def _result(result: object, not_done: list[str]) -> Json:
    return {"result": codec.encode(result).decode(), "not_done": not_done}


def _sleep_through(naps: Iterator[float]) -> None:
    with loops.hide_running_loop():
        for nap in naps:
            time.sleep(nap)
