"""Times one call with the official MCP client: straight to a server, and through the gateway."""

import contextlib
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from benchmarks.speed.measuring import Lines, spread
from benchmarks.speed.ours import Counterfoil
from benchmarks.speed.running import running
from benchmarks.speed.web import new_token, web_server

SERVER = {"command": sys.executable, "args": ["-m", "benchmarks.speed.upstream"]}
Timed = Callable[[str], float]


def gateway(ours: Counterfoil) -> Lines:
    with ours.running(2), clients() as (direct, through):
        took: list[list[float]] = [[], [], []]
        for number in range(45):
            for samples, measure in zip(took, (ours.first_step, direct, through), strict=True):
                time.sleep(random.uniform(0.1, 0.2))
                samples.append(measure(f"gateway-{number}") * 1000)
    first_step, alone, guarded = (samples[5:] for samples in took)  # The first few warm it up.
    yield (
        f"An MCP call: {spread(alone, ' ms', 1)}; by the gateway {spread(guarded, ' ms', 1)}",
        None,
    )
    added = median(guarded) - median(alone)
    ratio = added / median(first_step)
    said = f"{added:.1f} ms, {ratio:.2f}x start to first step, {spread(first_step, ' ms', 1)}"
    yield f"The gateway adds {said}; target 2x", ratio <= 2


@contextlib.contextmanager
def clients() -> Iterator[tuple[Timed, Timed]]:
    """Two functions that each make a call and return its seconds: directly, and by the gateway."""
    file = Path(os.environ["BENCH_FOLDER"], "mcp.json")
    file.write_text(json.dumps({"mcpServers": {"bench": SERVER}}))
    with (
        running(("console", "worker", f"--mcp={file}")),
        web_server() as (url, _),
        start_blocking_portal() as portal,
        contextlib.ExitStack() as stack,
    ):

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
        through = Client(f"{url}/mcp/bench", auth=BearerAuth(new_token("service")))
        yield connect(direct), connect(through)
