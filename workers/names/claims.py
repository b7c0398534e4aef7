"""Admits code that uses a name if it is the owner's, or if the name has no owner yet.

Code is the owner's if it has one of the owner's agents or origin marks, such as its file. What is
admitted is recorded, so an owner is still recognised after any number of small changes.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from django.db import transaction

from counterfoil.hosting import PLACE_MARK_PREFIX, origin_mark
from counterfoil.protocol import ToolCall
from ledger.errors import StartupError
from ledger.format import facts as f
from ledger.models import Agent, Definition, Intent
from ledger.store import writer
from workers.models import Process
from workers.names import owners
from workers.names.owners import Owner, Owners

_MOST_NAMED = 5


class Declared(Protocol):
    """An agent or a tool, or the supervisor's summary of one."""

    @property
    def version(self) -> str: ...
    @property
    def origin(self) -> tuple[str, ...]: ...
    def document(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class _Claim:
    tool: str
    agents: frozenset[str]
    marks: frozenset[str]
    module: str | None
    defined_with: Collection[str]


def for_worker(worker: str, agents: Mapping[str, Declared], tools: Mapping[str, Declared]) -> None:
    """Claim a worker's names before its agents are published. The system chain must be locked."""
    known = adopt(worker)
    for name, tool in tools.items():
        claim = _Claim(name, frozenset(agents), frozenset(tool.origin), tool.__module__, tools)
        if not _is_admitted(known, claim):
            agent = min(agents)
            raise StartupError(
                f"{_refusal(known, name, f'the one in {tool.__module__}', agent)} The commands for "
                f"that are `counterfoil name share {name} --with {agent}` and "
                f"`counterfoil name hand-over {name} --to {agent}`."
            )
        if assigned := _new_assignment(known, claim):
            writer.record(worker, assigned)
    for name in agents:
        _claim_agent(worker, known.of_agents.get(name), name, agents, tools)


def for_call(known: Owners, actor: str, agent: str, call: ToolCall) -> tuple[Owners, str | None]:
    """Claim the name of a tool as it is called. Returns the owners, and why it is refused, if so.

    This is how remote processes and frameworks claim names, and how a running worker learns of a
    handover. `known` are the owners as the caller last saw them.
    """
    claim = _claim_of(known, agent, call)
    if not _is_admitted(known, claim) or _new_assignment(known, claim):
        with transaction.atomic():
            writer.lock_system_chain()
            known = adopt(actor)
            claim = _claim_of(known, agent, call)  # A teammate may have just taken the name.
            if not _is_admitted(known, claim):
                refusal = _refusal(known, call.name, f"that of agent {agent}", agent)
                return known, f"Tool {call.name} did not run. {refusal}"
            if assigned := _new_assignment(known, claim):
                writer.record(actor, assigned)
        known = owners.current()
    return known, None


def _claim_of(known: Owners, agent: str, call: ToolCall) -> _Claim:
    marks, owner, own = set(call.origin), known.of_tool(call.name), known.of_agents.get(agent)
    if owner and own and agent not in owner.agents:
        # Agents that one worker runs are of one team.
        is_teammate = any(origin_mark("agent", other) in own.marks for other in owner.agents)
        marks |= owner.marks if is_teammate else set()
    return _Claim(call.name, frozenset([agent]), frozenset(marks), None, call.keyed_tools or ())


def _is_admitted(known: Owners, claim: _Claim) -> bool:
    owner = known.of_tool(claim.tool)
    if owner is None or owner.agents & claim.agents:
        return True
    if any(known.for_agent(claim.tool, agent) not in (None, owner) for agent in claim.agents):
        return False  # An admin took the name from these agents.
    if owner.marks & claim.marks:
        return True
    # Before owners were recorded, the module was all that told two teams apart.
    is_elsewhere = claim.module and owner.modules and claim.module not in owner.modules
    return bool(owner.presumed & claim.agents) and not is_elsewhere


def _new_assignment(known: Owners, claim: _Claim) -> f.NameAssigned | None:
    """The event that records what is new in an admitted claim, if anything is."""
    owner = known.of_tool(claim.tool)
    agents = claim.agents - (owner.agents if owner else set())
    marks = claim.marks - (owner.marks if owner else set())
    if not (agents or _are_worth_recording(marks)):
        return None
    is_first = not (owner and (owner.marks or owner.presumed))
    return f.NameAssigned(
        kind="tool",
        name=claim.tool,
        how="claimed",
        agents=tuple(sorted(agents)),
        marks=tuple(sorted(marks)),
        module=claim.module,
        others=tuple(sorted({*claim.defined_with} - {claim.tool})) if is_first else (),
    )


def _are_worth_recording(marks: Collection[str]) -> bool:
    """A new place alone is not recorded, since each new container would then add an event."""
    return any(not mark.startswith(PLACE_MARK_PREFIX) for mark in marks)


def _refusal(known: Owners, tool: str, newcomer: str, agent: str) -> str:
    owner = known.of_tool(tool)
    assert owner
    return (
        f"Two tools are named {tool}: {newcomer}, and that of {describe(owner)}, which owns the "
        "name. They would share business keys and policy, so give yours another name=. Or an admin "
        f"can share the tool with agent {agent}, or hand the name over, under Agents, Tool names."
    )


def describe(owner: Owner) -> str:
    agents = sorted(owner.agents or owner.presumed)
    more = f" and {len(agents) - _MOST_NAMED} more" if agents[_MOST_NAMED:] else ""
    where = f" (in {', '.join(sorted(owner.modules))})" if owner.modules else ""
    return f"agent{'s' if agents[1:] else ''} {', '.join(agents[:_MOST_NAMED])}{more}{where}"


def _claim_agent(
    worker: str,
    owner: Owner | None,
    name: str,
    agents: Mapping[str, Declared],
    tools: Mapping[str, Declared],
) -> None:
    """A deploy may change anything in an agent, so only one with nothing in common is refused."""
    agent = agents[name]
    marks = {*agent.origin, origin_mark("module", agent.__module__)}
    marks |= {origin_mark("agent", other) for other in agents if other != name}
    marks |= {origin_mark("tool", tool) for tool in tools}
    if owner and account_marks(owner.marks) != account_marks(marks):
        whose = "another account's runners" if account_marks(marks) else "a runner"
        raise StartupError(
            f"Agent {name} belongs to {whose if account_marks(owner.marks) else 'a worker'}. Give "
            "yours another name=. To move it here with its tasks, an admin can run "
            f"`counterfoil name release {name}`."
        )
    if (
        owner
        and owner.marks.isdisjoint(marks)
        and _shares_a_worker(marks) & _shares_a_worker(owner.marks)
    ):
        raise StartupError(
            f"Two agents are named {name}: the one in {agent.__module__}, and one in "
            f"{', '.join(sorted(owner.modules))}, which owns the name. They have no code, tool or "
            "other agent in common, and would take each other's tasks, so give yours another "
            f"name=. To replace the other, an admin can run `counterfoil name release {name}`."
        )
    new = marks - (owner.marks if owner else set())
    if _are_worth_recording(new):
        claimed = f.NameAssigned(
            kind="agent", name=name, how="claimed", marks=(*sorted(new),), module=agent.__module__
        )
        writer.record(worker, claimed)


def account_marks(marks: Collection[str]) -> set[str]:
    """The mark of the account whose runners serve an agent. A worker's agent has none."""
    return {mark for mark in marks if mark.startswith("account:")}


def _shares_a_worker(marks: Collection[str]) -> bool:
    """An agent that is alone in its worker cannot be recognised once it is moved and edited."""
    return any(mark.startswith(("agent:", "tool:")) for mark in marks)


def adopt(actor: str) -> Owners:
    """Give owners to the tools that were used or published before owners were recorded.

    The system chain must be locked. Returns the owners as they then are.
    """
    known = owners.current()
    named = Definition.objects.filter(kind="tool").values_list("name", flat=True).distinct()
    if not (unowned := set(named) - known.terms.keys()):
        return known
    published = dict(Agent.objects.values_list("name", "tools"))
    users = {tool: _users(tool, published) for tool in sorted(unowned)}
    for tool, agents in users.items():
        if agents:
            # The row of a worker that is running, or has crashed, still names the module.
            rows = Process.objects.filter(agents__contains=agents[:1], tools__has_key=tool)
            defined_with = (other for other, theirs in users.items() if {*theirs} & {*agents})
            adopted = f.NameAssigned(
                kind="tool",
                name=tool,
                how="adopted",
                agents=tuple(agents),
                module=next((row.tools[tool] for row in rows.order_by("-alive_until")), None),
                others=tuple(other for other in defined_with if other != tool),
            )
            writer.record(actor, adopted)
    return owners.current()


def _users(tool: str, published: Mapping[str, Mapping[str, str]]) -> list[str]:
    """The agents that have called the tool, its first caller first, and those that had it too."""
    calls = Intent.objects.filter(tool=tool)
    first = list(calls.order_by("status_at").values_list("agent", flat=True)[:1])
    called = set(calls.values_list("agent", "version").distinct())
    callers = {agent for agent, _ in called}
    versions = {version for _, version in called}
    versions |= {published.get(agent, {}).get(tool, "") for agent in callers}
    having = {
        agent
        for agent, tools in published.items()
        if tool in tools and (tools[tool] in versions or not called)
    }
    return [*first, *sorted((callers | having) - {*first})]
