"""Keeps one MCP server connected and its tools listed, and sends it calls.

All upstreams share one event loop, in a thread of its own. The worker's threads call the methods
without an underscore, which wait for that loop. Nothing leaves here with a credential in it.
"""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import Implementation, ToolListChangedNotification

from counterfoil.protocol import ReadBack, Run
from ledger.errors import Invalid
from ledger.store.database import Unreachable, release_connection
from workers.gateway import listing, status, transports
from workers.gateway.config import Server
from workers.gateway.credentials import Scrubber
from workers.gateway.listing import Document
from workers.names import catalog

log = logging.getLogger(__name__)

START_TIMEOUT = 120.0
"""The first start of a server may have to download it."""
WAIT_FOR_START = 15.0
LIST_TIMEOUT = 30.0
LIST_EVERY = 15.0
"""Not every server says when its tools change. Listing them also shows that it still answers."""
GRACE_FOR_NEIGHBOURS = 2.0
STEADY_AFTER = 10.0
LONGEST_PAUSE = 15.0
MOST_PAGES = 100


class Unsent(Exception):
    """The call did not reach a tool."""


class ErrorReply(Exception):
    """The upstream answered with a JSON-RPC error. That does not prove that nothing was done."""


class NoReply(Exception):
    """The call was sent. `stopped` says whether the upstream is done with it, as far as we know."""

    def __init__(self, why: str, *, stopped: bool, timed_out: bool = False) -> None:
        super().__init__(why)
        self.stopped, self.timed_out = stopped, timed_out


@dataclass
class _Connection:
    transport: transports.Transport
    client: Client
    calls: int = 0
    closed: asyncio.Event = field(default_factory=asyncio.Event)


class Upstream:
    def __init__(self, server: Server, worker: str, loop: asyncio.AbstractEventLoop) -> None:
        self.server, self._worker, self._loop = server, worker, loop
        self._scrub = Scrubber(server.secrets)
        known = listing.current(server.name)
        recorded = known.tools if known else {}
        self.tools = {name: catalog.document_of(tool.version) for name, tool in recorded.items()}
        """Each tool that it has ever had, since a waiting call may name one that has gone."""
        self.offered = frozenset(name for name, tool in recorded.items() if tool.offered)
        self.tried = threading.Event()
        """Set once the first start has worked or failed."""
        self._listed: list[dict[str, Any]] | None = None
        self._notes: list[str] = []
        self._shown: object = None
        self._connection: _Connection | None = None
        self._fault: str | None = None
        """Why it is down. None while it is connected, or is being started after running well."""
        self._must_close = False
        self._lister: asyncio.Timeout | None = None
        """The deadline of the listing that is under way."""
        self._attention, self._listing = asyncio.Event(), asyncio.Lock()
        self._keeper = asyncio.run_coroutine_threadsafe(self._keep(), loop)
        self._keeper.add_done_callback(_exit_after_fault)

    # For the worker's threads

    def call(
        self, tool: Document, arguments: dict[str, Any], work: Run | ReadBack, *, effect: bool
    ) -> dict[str, Any]:
        """Send a call, provided that the tool is still as given. Returns MCP's result."""
        # A server that knows of these can book the key with the effect, and look it up later.
        meta = {"counterfoil/key": work.key, "counterfoil/attempt": work.attempt}
        params = {"name": tool["mcp"]["name"], "arguments": arguments, "meta": meta}
        sending = self._call(tool, params, effect)
        return asyncio.run_coroutine_threadsafe(sending, self._loop).result()

    def list_again(self) -> None:
        """Bring `tools` up to date, or raise `Unsent`."""
        asyncio.run_coroutine_threadsafe(self._list_again(), self._loop).result()

    # Calls

    async def _connected(self) -> _Connection:
        give_up_at = time.monotonic() + WAIT_FOR_START
        while (connection := self._connection) is None:
            if self._fault or time.monotonic() > give_up_at:
                why = self._fault or "It is still starting."
                raise Unsent(f"The server {self.server.name} is not available. {why}")
            await asyncio.sleep(0.02)
        return connection

    async def _call(self, tool: Document, params: dict[str, Any], effect: bool) -> dict[str, Any]:
        connection, name = await self._connected(), tool["mcp"]["name"]
        if name not in self.offered or self.tools[name]["mcp"] != tool["mcp"]:
            raise Unsent(f"The server {self.server.name} has changed or removed {name}.")
        try:
            result = await self._send(connection, params, tool["behaviour"]["timeout"])
        except NoReply as failure:
            if connection.transport.owns_the_server and (effect or not failure.timed_out):
                # The server would go on with the call even if we cancelled it. Ending the server
                # is the only way to know that the effect cannot come later.
                self._close(connection)
                await connection.closed.wait()
                failure.stopped = True
            self._attention.set()
            raise
        dumped = result.model_dump(by_alias=True, mode="json", exclude_unset=True)
        kept = ("content", "structuredContent", "isError")
        return {key: self._scrub.value(dumped[key]) for key in kept if dumped.get(key) is not None}

    async def _send(self, connection: _Connection, params: dict[str, Any], timeout: float) -> Any:
        connection.calls += 1
        connection.transport.begin_call()
        try:
            async with asyncio.timeout(timeout):
                # `Client.call_tool` may send a call again by itself. The session never does.
                return await connection.client.session.call_tool(**params)
        except TimeoutError:
            why = f"The server did not answer within {timeout:g} s."
            raise NoReply(why, stopped=False, timed_out=True) from None
        except MCPError as error:
            if unsent := connection.transport.why_unsent(error):
                self._attention.set()
                raise Unsent(f"The server {self.server.name} took no call. {unsent}") from None
            if isinstance(error, ConnectionClosedError):
                raise NoReply("The connection ended before an answer.", stopped=True) from None
            raise ErrorReply(self._scrub.message(error.error.message)) from None
        except Exception as error:
            raise ErrorReply(f"Its answer is no tool result ({type(error).__name__}).") from None
        finally:
            connection.calls -= 1

    # The connection

    async def _keep(self) -> None:
        pause, failures = 0.0, 0
        while True:
            began, self._must_close = time.monotonic(), False
            transport = transports.for_server(self.server, self._close)
            # Some older servers exit or hang when they are asked for the newer protocol.
            mode = "legacy" if failures % 2 else "auto"
            why, had_started = await self._connect(transport, mode)
            failures = 0 if had_started else failures + 1
            is_steady = had_started and time.monotonic() > began + STEADY_AFTER
            pause = 0 if is_steady else min(pause * 2 + 0.1, LONGEST_PAUSE if failures else 1)
            if had_started:
                log.warning("Upstream %s is being started again. %s", self.server.name, why)
            elif failures > 1:
                if why != self._fault:
                    # It has had no call, so its output holds no payload.
                    said = self._scrub.message(transport.last_words.decode(errors="replace"))
                    lines = "".join(f"\n  {line}" for line in said.splitlines()[-10:])
                    log.warning("Upstream %s is down. %s%s", self.server.name, why, lines)
                self._fault = why
            await self._show("down" if self._fault else "starting", why)
            if self._fault:
                self.tried.set()
            await asyncio.sleep(pause)

    async def _connect(self, transport: transports.Transport, mode: str) -> tuple[str, bool]:
        """Serve calls until the connection ends. Returns why it did, and whether it had started."""
        client = Client(
            transport.open(),
            mode=mode,
            client_info=Implementation(name="counterfoil", version=version("counterfoil")),
            validate_tool_results=False,  # That would raise after the effect, and lose the result.
            cache=None,
            message_handler=self._on_message,
        )
        connection, had_started, why = _Connection(transport, client), False, None
        try:
            async with asyncio.timeout(START_TIMEOUT) as start, client:
                self._listed = None
                await self._list(connection)
                start.reschedule(None)
                self._connection, self._fault, had_started = connection, None, True
                await self._watch(connection)
        except Exception as error:
            why = _explain(error)
        finally:
            self._connection = None
            connection.closed.set()
        return transport.fault or why or "The connection ended.", had_started

    async def _watch(self, connection: _Connection) -> None:
        try:
            while not self._must_close:
                await self._show("ready", " ".join(self._notes), connection.transport.pid)
                self.tried.set()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._attention.wait(), LIST_EVERY)
                self._attention.clear()
                try:
                    if not self._must_close:
                        await self._list(connection)
                except Unreachable:
                    pass  # The change is recorded at the next listing.
                except (MCPError, TimeoutError):
                    if not connection.calls:  # Otherwise it may only be busy.
                        raise
        finally:
            self._connection = None
            give_up_at = time.monotonic() + GRACE_FOR_NEIGHBOURS
            while connection.calls and time.monotonic() < give_up_at:
                await asyncio.sleep(0.02)

    def _close(self, connection: _Connection | None = None) -> None:
        """Take no more calls, and have the keeper connect again."""
        if connection is None or connection is self._connection:
            self._connection, self._must_close = None, True
            self._attention.set()
            if self._lister and not self._lister.expired():
                self._lister.reschedule(0)  # A server that hangs would keep the keeper waiting.
                self._lister = None

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._attention.set()

    # Its tools

    async def _list_again(self) -> None:
        try:
            await self._list(await self._connected())
        except (MCPError, TimeoutError, *Unreachable) as error:
            self._attention.set()
            raise Unsent(f"The tools could not be listed. {_explain(error)}") from None

    async def _list(self, connection: _Connection) -> None:
        async with self._listing:
            try:
                async with asyncio.timeout(LIST_TIMEOUT) as self._lister:
                    listed = await _all_tools(connection.client)
            finally:
                self._lister = None
            if listed != self._listed:
                advice = self._scrub.value(connection.client.instructions)
                await _in_thread(self._record, self._scrub.value(listed), advice)
                self._listed = listed

    def _record(self, listed: list[dict[str, Any]], advice: str | None) -> None:
        tools, notes = {}, []
        for tool in listed:
            try:
                if self.server.serves(tool["name"]):
                    tools[tool["name"]] = listing.define(self.server, tool)
            except Invalid as error:
                notes.append(f"Tool {tool['name'][:100]!r} is not offered. {error}")
        settings = self.server.settings.tools
        named = {*settings, *(own.readback.tool for own in settings.values() if own.readback)}
        for name in sorted(named - tools.keys()):
            notes.append(f"The file names a tool {name!r}, which this server does not offer.")
        listing.record(self._worker, self.server.name, tools, advice)
        if notes != self._notes and notes:
            log.warning("Upstream %s: %s", self.server.name, " ".join(notes))
        self.tools, self.offered, self._notes = self.tools | tools, frozenset(tools), notes

    async def _show(self, state: status.State, detail: str, pid: int | None = None) -> None:
        if (shown := (self.server.transport, state, detail, pid)) != self._shown:
            with contextlib.suppress(*Unreachable):
                await _in_thread(status.save, self._worker, self.server.name, *shown)
                self._shown = shown


def _exit_after_fault(keeper: Future[None]) -> None:
    """A keeper never ends by design. If one does, the supervisor must replace this process."""
    error = None if keeper.cancelled() else keeper.exception()
    log.error("An upstream is no longer looked after.", exc_info=error)
    os._exit(1)


async def _all_tools(client: Client) -> list[dict[str, Any]]:
    tools, cursor = [], None
    for _ in range(MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += [t.model_dump(by_alias=True, mode="json", exclude_none=True) for t in page.tools]
        if not (cursor := page.next_cursor):
            break
    return tools


async def _in_thread(function: Callable[..., None], *arguments: Any) -> None:
    """Use the database, which must not be done on an event loop."""

    def run() -> None:
        try:
            function(*arguments)
        finally:
            release_connection()

    await asyncio.to_thread(run)


def _explain(error: BaseException) -> str:
    """Say what went wrong without the error's own message, which may quote the URL."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    if isinstance(error, Unreachable):
        return "The database could not be reached to record its tools."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    return f"The connection failed with {type(error.__cause__ or error).__name__}."
