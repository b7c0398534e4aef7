"""The ways to reach an upstream. Each also says what it can prove about a call that failed."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from typing import Any

import anyio
import httpx2
import psutil
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from counterfoil import codec
from counterfoil.supervision import orphans
from workers.gateway.config import Server

LONGEST_MESSAGE = 4 * codec.MAX_BYTES
MARK = "COUNTERFOIL_UPSTREAM"
"""A variable that every process of one run of an upstream inherits, even if it is orphaned."""

_responses: ContextVar[list[httpx2.Response]] = ContextVar("responses")
"""The responses to one call's POSTs: its own, and those of our replies to the server's requests."""


class Transport:
    """One connection. `lost` is called if it ends by itself."""

    owns_the_server = False
    """Whether closing it ends whatever the server was doing."""
    pid: int | None = None

    def __init__(self, server: Server, lost: Callable[[], None]) -> None:
        self._server, self._lost = server, lost
        self.fault: str | None = None
        """What went wrong, in words that quote nothing."""
        self.last_words = b""
        """The end of what the server has written to its standard error."""

    def open(self) -> contextlib.AbstractAsyncContextManager[Any]:
        """The pair of streams that the MCP client takes."""
        raise NotImplementedError

    def begin_call(self) -> None:
        """Call in the asyncio task that is about to send a call."""

    def why_unsent(self, error: Exception) -> str | None:
        """Why this task's call cannot have reached a tool, if that is certain."""
        return None


class Stdio(Transport):
    """Runs the server in this process's group, so that it is killed whenever this process is."""

    owns_the_server = True

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        mark = os.urandom(8).hex()
        process = await asyncio.create_subprocess_exec(
            *self._server.command,
            # The worker's own variables, such as DATABASE_URL, are not the server's business.
            env={**get_default_environment(), **self._server.env, MARK: mark},
            cwd=self._server.cwd,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=LONGEST_MESSAGE,
        )
        self.pid = process.pid
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        pumps = [
            asyncio.create_task(self._read(process, to_client)),
            asyncio.create_task(self._write(process, from_client)),
            asyncio.create_task(self._watch(process, mark)),
            asyncio.create_task(self._read_errors(process)),
        ]
        try:
            yield incoming, outgoing
        finally:
            with anyio.CancelScope(shield=True):
                await asyncio.to_thread(_end_processes, process, mark)
                await asyncio.wait(pumps[2:], timeout=1)
            for pump in pumps:
                pump.cancel()
            assert process.stdin
            process.stdin.close()

    async def _read(self, process: asyncio.subprocess.Process, to_client: Any) -> None:
        assert process.stdout
        with to_client, contextlib.suppress(anyio.BrokenResourceError):
            try:
                while line := await process.stdout.readline():
                    # Many servers print a greeting or a log among their messages.
                    with contextlib.suppress(ValueError):
                        text = line.decode(errors="replace")
                        message = jsonrpc_message_adapter.validate_json(text, by_name=False)
                        await to_client.send(SessionMessage(message))
            except ValueError:
                self.fault = f"It sent a message of more than {LONGEST_MESSAGE >> 20} MiB."
            finally:
                self._lost()

    async def _write(self, process: asyncio.subprocess.Process, from_client: Any) -> None:
        assert process.stdin
        with from_client:
            try:
                async for sent in from_client:
                    line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                    process.stdin.write(f"{line}\n".encode())
                    await process.stdin.drain()
            except OSError:
                self._lost()

    async def _watch(self, process: asyncio.subprocess.Process, mark: str) -> None:
        """Notice its exit. `wait` would not, while a process that it started has its pipes."""
        while (code := process.returncode) is None:
            await asyncio.sleep(0.2)
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        self.fault = self.fault or f"Its process {how}."
        await asyncio.to_thread(_end_processes, process, mark)

    async def _read_errors(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(1 << 16):
            self.last_words = (self.last_words + chunk)[-4000:]


def _end_processes(server: asyncio.subprocess.Process, mark: str) -> None:
    """Kill the server and all that it started. This process has adopted any that it orphaned."""
    give_up_at = time.monotonic() + orphans.PATIENCE
    while time.monotonic() < give_up_at:
        found = []
        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                is_server = child.pid == server.pid and server.returncode is None
                is_alive = child.status() != psutil.STATUS_ZOMBIE
                if is_alive and (is_server or child.environ().get(MARK) == mark):
                    found.append(child)
        if not found:
            return
        for process in found:
            orphans.kill_family(process)
        time.sleep(0.01)


class Http(Transport):
    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        client = httpx2.AsyncClient(
            headers=dict(self._server.headers),
            timeout=httpx2.Timeout(None, connect=5),  # Each call has its own deadline.
            # If the server closed an idle connection just as a call was sent, the call would be in
            # doubt. Few servers close one this early.
            limits=httpx2.Limits(keepalive_expiry=1),
            event_hooks={"response": [self._note_status]},
        )
        streams = streamable_http_client(
            self._server.url,
            http_client=client,
            terminate_on_close=False,
            max_sse_event_size=LONGEST_MESSAGE,
            keep_open_on_network_error=True,
        )
        async with client, streams as pair:
            yield pair

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            # The library sends in a copy of the caller's context.
            _responses.get([]).append(response)
            status = response.status_code
            self.fault = f"It answered with HTTP status {status}." if status >= 400 else None

    def begin_call(self) -> None:
        _responses.set([])

    def why_unsent(self, error: Exception) -> str | None:
        if own := next((each for each in _responses.get() if not each.is_redirect), None):
            return f"It answered {own.status_code}." if _is_turned_away(own) else None
        never_connected = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        return "It cannot be reached." if never_connected else None


def _is_turned_away(response: httpx2.Response) -> bool:
    """Whether the response shows that no tool saw the request."""
    if response.status_code == 404:
        # That is an ended session, or a proxy with no route. But protocol 2026-07-28, which has no
        # sessions, also gives this status to an error that a tool can raise after its effect.
        is_json = "json" in response.headers.get("Content-Type", "").lower()
        return "Mcp-Session-Id" in response.request.headers or not is_json
    return response.status_code in (401, 403, 429)


def for_server(server: Server, lost: Callable[[], None]) -> Transport:
    return {"stdio": Stdio, "http": Http}[server.transport](server, lost)
