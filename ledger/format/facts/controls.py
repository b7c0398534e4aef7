"""Events of the system chain that govern tool calls."""

from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts


class PolicyApplied(Facts, type="policy.applied"):
    version: int


class StopEngaged(Facts, type="stop.engaged"):
    """With no agent and no tool it stops everything. `rule` names the one that tripped it.

    `diverged` marks the stop for a database that does not extend the last checkpoint.
    """

    stop: UUID
    agent: str | None
    tool: str | None
    rule: str | None = None
    diverged: bool = False


class StopLifted(Facts, type="stop.lifted"):
    stop: UUID


class DecisionRefused(Facts, type="decision.refused"):
    approval: UUID
    decision: Literal["approve", "reject", "request_changes", "edit"]
    code: str
