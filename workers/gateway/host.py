"""The worker that `--mcp` starts. Its one child holds the connections to the upstreams."""

import asyncio
import logging
import threading
import time

from counterfoil.hosting import agents
from counterfoil.supervision.slot import JobSlot
from ledger.errors import StartupError
from ledger.store import writer
from ledger.store.queries.catalog import agent_definition
from workers.gateway import notices, status
from workers.gateway.agent import UpstreamAgent
from workers.gateway.config import Server
from workers.gateway.upstream import WAIT_FOR_START, Upstream
from workers.models import Process
from workers.names import owners
from workers.processes import child
from workers.processes.host import WorkerHost


class GatewayHost(WorkerHost):
    def __init__(self, process: Process, servers: list[Server]) -> None:
        super().__init__(process, self._start_upstreams)
        self._servers = servers
        self._agents: list[UpstreamAgent] = []
        for server in servers:
            _require_free(server.name)
        status.forget_dead_workers()

    def _start_upstreams(self) -> None:
        # These libraries log URLs and messages, which may hold credentials and payloads.
        for name in ("mcp", "client", "httpx2", "httpcore2"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="upstreams", daemon=True).start()
        self._agents = [UpstreamAgent(Upstream(server, self.id, loop)) for server in self._servers]
        # Have their tools on record before any client is served, unless one is very slow to start.
        give_up_at = time.monotonic() + WAIT_FOR_START
        for agent in self._agents:
            agent.upstream.tried.wait(max(give_up_at - time.monotonic(), 0))
            agents[agent.name] = agent

    def serve(self, slots: list[JobSlot]) -> None:
        # The tools are registered only now. The supervisor would stop the worker if it saw that
        # a new child had other tools than the first.
        for agent in self._agents:
            for name in agent.upstream.tools:
                agent.tool(name)
        # A call's outcome may be held until the commit that ends its task.
        writer.on_end.append(notices.announce_outcome)
        names = {server.name for server in self._servers}

        def listen(threads: child.Threads) -> None:
            notices.wake_on_calls(names, threads.wake_for_new_task, threads.wake_one)

        child.serve(slots, listen)


def _require_free(name: str) -> None:
    published, owner = agent_definition(name), owners.current().of_agents.get(name)
    if owner and published and "gateway" not in published.document:
        modules = ", ".join(sorted(owner.modules))
        raise StartupError(
            f"The MCP server {name} has the name of an agent in {modules}. Rename the server. "
            f"To replace the agent, run `counterfoil name release {name}`."
        )
