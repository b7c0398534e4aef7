"""The bench's server in a process of its own. `_separate` starts it, and is the other side."""

import contextlib
import operator
import socket
import sys
from typing import Any

from counterfoil.protocol import Backend
from counterfoil.testing._embedded import EmbeddedServer, load_server
from counterfoil.testing._link import Link, Proxy
from counterfoil.testing._stand_ins import AgentStandIn, StandIn, ToolStandIn


class _Service:
    server: EmbeddedServer

    def __init__(self, link: Link) -> None:
        self._link = link
        self._tools: dict[str, ToolStandIn] = {}

    @property
    def backend(self) -> Backend:
        return StandIn.backend

    def set_tools(self, tools: dict[str, ToolStandIn]) -> None:
        self._tools.clear()
        self._tools.update(tools)

    def start(self, policy: str, groups: list[str], agents: dict[str, AgentStandIn]) -> None:
        plan = Proxy(self._link.call, "plan")
        self.server = load_server()(policy, groups, plan, agents, self._tools)

    def act(self, method: str, *arguments: Any) -> Any:
        with self.server.acting():
            return operator.attrgetter(method)(self)(*arguments)


if __name__ == "__main__":
    StandIn.link = Link(socket.socket(fileno=int(sys.argv[1])))
    StandIn.link.target = _Service(StandIn.link)
    with contextlib.suppress(EOFError, OSError):  # The tests have ended.
        StandIn.link.serve()
