"""The fold of an MCP server's listings: which tools it has, and which count as reads.

Nothing that the server says can make a tool less guarded than it was. Only an admin can.
"""

from ledger.format import facts as f
from ledger.format.records import Record, replace


class ToolState(Record):
    version: str
    offered: bool = True
    hint: bool = False
    always_hinted: bool = False
    """Whether every version so far was marked read-only."""
    always_idempotent: bool = False
    """Whether every version so far was marked idempotent."""
    unreviewed: bool = False
    """It appeared while another tool was missing. It may be that one, renamed out of its rules."""
    configured: bool | None = None
    decided: bool | None = None
    """What an admin said in the console: True for a read."""

    @property
    def is_read(self) -> bool:
        said = self.configured if self.decided is None else self.decided
        return self.always_hinted and not self.unreviewed if said is None else said


class UpstreamState(Record):
    tools: dict[str, ToolState] = {}
    """Every tool that it has ever had, by the name that it gives the tool."""
    instructions: str | None = None


def after_listing(known: UpstreamState | None, listed: f.UpstreamListed) -> UpstreamState:
    tools = dict(known.tools) if known else {}
    for change in listed.changes:
        if change.name in tools:
            tools[change.name] = _changed(tools[change.name], change)
    one_is_missing = not all(tool.offered for tool in tools.values())
    for change in listed.changes:
        if change.name not in tools:
            tools[change.name] = ToolState(
                version=change.version,
                hint=change.read_only,
                always_hinted=change.read_only,
                always_idempotent=change.idempotent,
                unreviewed=one_is_missing and change.configured is None,
                configured=change.configured,
            )
    return UpstreamState(tools=tools, instructions=listed.parts.get("instructions"))


def _changed(tool: ToolState, change: f.ToolChange) -> ToolState:
    decided = tool.decided
    if change.configured not in (None, tool.configured):
        decided = None  # The file has the admin's later word.
    elif decided and change.aspects != ("settings",):
        decided = None  # The admin vouched for the tool as it was.
    return ToolState(
        version=change.version,
        offered="removed" not in change.aspects,
        hint=change.read_only,
        always_hinted=tool.always_hinted and change.read_only,
        always_idempotent=tool.always_idempotent and change.idempotent,
        unreviewed=tool.unreviewed and change.configured is None,
        configured=change.configured,
        decided=decided,
    )


def after_decision(known: UpstreamState, decision: f.ToolClassified) -> UpstreamState:
    if (tool := known.tools.get(decision.name)) is None:
        return known  # The event that listed it has been lost.
    # Once it has been called an effect, it does not go back to its hint when a later word lapses.
    always_hinted = tool.always_hinted and decision.read_only
    tool = replace(tool, decided=decision.read_only, unreviewed=False, always_hinted=always_hinted)
    return replace(known, tools=known.tools | {decision.name: tool})
