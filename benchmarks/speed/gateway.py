"""Times one call with the official MCP client: straight to a server, and through the gateway."""

import contextlib
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from benchmarks.speed import marks
from benchmarks.speed.running import running
from console.http import address
from ledger.access import accounts, tokens
from ledger.access.actors import COMMAND_LINE

SERVER = {"command": sys.executable, "args": ["-m", "benchmarks.speed.upstream"]}
Timed = Callable[[str], float]


@contextlib.contextmanager
def clients() -> Iterator[tuple[Timed, Timed]]:
    """Two functions that each make a call and return its seconds: directly, and by the gateway."""
    file = Path(os.environ["BENCH_FOLDER"], "mcp.json")
    file.write_text(json.dumps({"mcpServers": {"bench": SERVER}}))
    token = tokens.add_token(COMMAND_LINE, accounts.add(COMMAND_LINE, "client", ["service"]))
    with socket.create_server((address.LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    parts = ("console", "worker", f"--mcp={file}"), ("console", "web", f"--port={port}")
    with running(*parts), start_blocking_portal() as portal, contextlib.ExitStack() as stack:
        marks.until(lambda: address.answers(port, "/readyz"), "the web server")

        def connect(client: Client) -> Timed:
            stack.enter_context(portal.wrap_async_context_manager(client))

            async def call(name: str) -> float:
                began = time.monotonic()
                result = await client.call_tool("act", {"name": name})
                took = time.monotonic() - began
                assert result.structured_content == {"result": name} and len(result.content) == 1
                return took

            return lambda name: portal.call(call, name)

        direct = Client(StdioServerParameters.model_validate(SERVER))
        through = Client(f"{address.local_url(port)}/mcp/bench", auth=BearerAuth(token))
        yield connect(direct), connect(through)
