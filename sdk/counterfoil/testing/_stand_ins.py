"""What the bench's server has in place of agents and tools, when it is in a process of its own.

Each is made in the test's process and sent across. Running one calls back to the real one.
"""

from typing import Any, ClassVar, cast

from counterfoil._definitions.agent import Agent
from counterfoil.protocol import Assignment, Backend, Ending, Report, SavedState, Verify
from counterfoil.supervision.code import DefinitionSummary
from counterfoil.testing._link import Link


class StandIn(DefinitionSummary):
    link: ClassVar[Link]
    backend: ClassVar[Backend]
    """The backend of the task that is running, which the test's process calls."""


class AgentStandIn(StandIn):
    def __init__(self, agent: Agent[..., Any]) -> None:
        super().__init__(agent)
        self.timeout, self.secret, self.fingerprint = agent.timeout, agent.secret, agent.fingerprint
        self.compensate_on_failure = agent.compensate_on_failure

    def run(self, backend: Backend, saved: SavedState) -> Ending:
        StandIn.backend = backend
        return cast(Ending, self.link.call("run", self.name, backend.task, saved))


class ToolStandIn(StandIn):
    def perform(self, task: str, work: Assignment) -> Report:
        return cast(Report, self.link.call("perform", self.name, task, work))

    def undo(self, backend: Backend, effect: Verify) -> str | None:
        StandIn.backend = backend
        return cast(str | None, self.link.call("undo", self.name, backend.task, effect))
