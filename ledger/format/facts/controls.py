"""Events of the system chain that govern tool calls."""

from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts


class PolicyApplied(Facts, type="policy.applied", traits={"controls", "bundled"}):
    """A policy came into force. The part `source` is its text.

    `caps` has a keyed hash of what each cap counts, and the first version to have had it.
    `signing_dropped` names each rule of the version before that needed signed votes, if this
    version does not need them for all of that rule's calls.
    """

    version: int
    caps: dict[str, int] = {}
    signing_dropped: tuple[str, ...] = ()


class StopEngaged(Facts, type="stop.engaged", traits={"controls"}):
    """An emergency stop began. With no `agent` and no `tool`, it stops everything.

    `rule` is the rule that tripped it. `diverged` is true if the reason is that the database does
    not extend the last checkpoint.
    """

    stop: UUID
    agent: str | None
    tool: str | None
    rule: str | None = None
    diverged: bool = False


class StopLifted(Facts, type="stop.lifted", traits={"controls"}):
    """An emergency stop ended."""

    stop: UUID


class DecisionRefused(Facts, type="decision.refused"):
    """The actor's vote or edit was refused, with the error `code`."""

    approval: UUID
    decision: Literal["approve", "reject", "request_changes", "edit"]
    code: str
