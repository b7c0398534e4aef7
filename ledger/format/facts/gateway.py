"""Events of the MCP gateway: its calls, and the tools of the servers behind it."""

from typing import Literal

from ledger.format.facts.base import Facts, StrictRecord

GatewayAnswer = Literal["pending", "in_doubt", "lost", "outcome", "repeat"]
ToolAspect = Literal["added", "removed", "schema", "description", "read_only", "settings"]


class GatewayFacts(Facts, category="tools"):
    """An event of a task that the gateway started. It changes nothing in the task's state."""


class GatewayCalled(GatewayFacts, type="gateway.called"):
    """An MCP client called the tool. `effect` is false for a read."""

    tool: str
    effect: bool


class GatewayAnswered(GatewayFacts, type="gateway.answered", traits={"after_end"}):
    """What the caller was told. `lost` means that it had hung up, and so was told nothing.

    A call that ends at once, and whose outcome goes to the request that made it, has no such event.
    """

    answer: GatewayAnswer


class ToolChange(StrictRecord):
    """`read_only` is the upstream's hint, and `configured` what the admin's file says instead."""

    name: str
    version: str
    aspects: tuple[ToolAspect, ...]
    read_only: bool
    configured: bool | None
    idempotent: bool = False
    """The upstream's hint that a second equal call adds nothing to the first."""


class UpstreamListed(Facts, type="upstream.listed", traits={"state"}):
    """How an upstream's tools differ from its last listing. Its part is `instructions`."""

    agent: str
    changes: tuple[ToolChange, ...]


class ToolClassified(Facts, type="upstream.tool_classified", traits={"state"}):
    """An admin said whether a tool of an upstream only reads."""

    agent: str
    name: str
    read_only: bool
