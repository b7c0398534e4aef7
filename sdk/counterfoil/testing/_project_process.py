"""A project's agents in a process of their own. `_project` starts it, and is the other side."""

import contextlib
import socket
import sys

from counterfoil._definitions.decorators import agents
from counterfoil.protocol import Ending, SavedState
from counterfoil.serve import _django
from counterfoil.supervision.apps import module_name
from counterfoil.testing._link import Link
from counterfoil.testing._separate import backend_over
from counterfoil.testing._stand_ins import AgentStandIn


class _Project:
    def __init__(self, link: Link) -> None:
        self._link = link

    def load(self, apps: list[str]) -> dict[str, AgentStandIn]:
        _django.load([module_name(app) for app in apps])
        return {name: AgentStandIn(agent) for name, agent in agents.items()}

    def run(self, agent: str, task: str, saved: SavedState) -> Ending:
        return agents[agent].run(backend_over(self._link.call, task), saved)


if __name__ == "__main__":
    link = Link(socket.socket(fileno=int(sys.argv[1])))
    link.target = _Project(link)
    with contextlib.suppress(EOFError, OSError):  # The command has ended.
        link.serve()
