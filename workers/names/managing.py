"""What an admin can do about a name. Each action is one event in the system chain."""

from typing import Literal

from django.db import transaction

from approvals.policy import controls
from approvals.policy.rules import any_matches
from counterfoil.hosting import NAME_PATTERN
from ledger.access import grants
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import UNFINISHED
from ledger.models import Agent, Task
from ledger.store import writer
from workers.models import Process, Schedule
from workers.names import claims
from workers.names.owners import Owner, Owners


@transaction.atomic
def hand_over(actor: Actor, tool: str, agent: str) -> Owner:
    """Give the name to the agent's own tool, with keys of its own. Returns the earlier owner."""
    owner = _owner(_begin(actor, tool, agent), tool)
    if (owner.agents | owner.presumed) == {agent}:
        raise Conflict("already_owner", f"Agent {agent} already has the name {tool} to itself.")
    assigned = f.NameAssigned(kind="tool", name=tool, how="handed_over", agents=(agent,))
    writer.record(actor.id, assigned)
    return owner


@transaction.atomic
def share(actor: Actor, tool: str, agent: str) -> Owner:
    """Say that the agent's tool is the owner's, so that the two have the same keys."""
    owner = _owner(_begin(actor, tool, agent), tool)
    if agent not in owner.agents:
        assigned = f.NameAssigned(kind="tool", name=tool, how="shared", agents=(agent,))
        writer.record(actor.id, assigned)
    return owner


@transaction.atomic
def relate(actor: Actor, old: str, new: str, how: Literal["renamed", "separated"]) -> None:
    """Record whether `new` is the tool that was named `old`, and so whether it has its keys."""
    _owner(_begin(actor, old, new), old)
    if old == new:
        raise Invalid("invalid_name", "Give two names: the tool's old one, and then its new one.")
    if how == "renamed":
        _require_same_rules(old, new)
    writer.record(actor.id, f.NameAssigned(kind="tool", name=new, how=how, others=(old,)))


def _require_same_rules(old: str, new: str) -> None:
    """Rules match a tool by its name, so a rename could silently drop its approvals and caps."""
    left_behind = [
        repr(rule.name)
        for rule in controls.current().policy.rule
        if rule.then != "allow" and not rule.observe
        if any_matches(rule.tool, old) and not any_matches(rule.tool, new)
    ]
    if left_behind:
        raise Conflict(
            "rules_not_renamed",
            f"The policy has rules that cover {old} and not {new}: {', '.join(left_behind)}. "
            f"Add {new} to each rule's tool, apply the policy, and then record the rename.",
        )


@transaction.atomic
def release(actor: Actor, agent: str) -> None:
    """Let the next worker or runner that defines an agent of this name have it, with its tasks."""
    known = _begin(actor, agent)
    # An agent that only release 0.1 has published has no recorded owner.
    published = Agent.objects.filter(name=agent).exclude(definition=None)
    if agent not in known.of_agents and (agent in known.released or not published.exists()):
        raise Invalid("unknown_agent", f"No worker owns an agent named {agent}.")
    writer.record(actor.id, f.NameAssigned(kind="agent", name=agent, how="released"))


@transaction.atomic
def remove(actor: Actor, agent: str) -> None:
    """Withdraw an agent that was mistyped or is no longer used. Its tasks stay on record."""
    _begin(actor, agent)
    published = Agent.objects.filter(name=agent).exclude(definition=None)
    if not published.exists():
        raise Invalid("unknown_agent", f"No agent named {agent} is published.")
    obstacles = {
        "a live worker. Stop that": Process.alive("worker").filter(agents__contains=[agent]),
        "unfinished tasks. Cancel them": Task.objects.filter(agent=agent, status__in=UNFINISHED),
        "a schedule. Remove that": Schedule.objects.filter(agent=agent),
    }
    for words, rows in obstacles.items():
        if rows.exists():
            raise Conflict("agent_in_use", f"Agent {agent} still has {words} first.")
    published.update(definition=None, concurrency=None, topics=[], tools={})
    writer.record(actor.id, f.NameAssigned(kind="agent", name=agent, how="removed"))
    grants.forget_unused_agents()


@transaction.atomic
def everything(actor: Actor) -> Owners:
    return _begin(actor)


def _begin(actor: Actor, *names: str) -> Owners:
    actor.require(May.ADMINISTER)
    for name in names:
        if not NAME_PATTERN.fullmatch(name):
            raise Invalid("invalid_name", f"{name[:100]!r} cannot name a tool or an agent.")
    writer.lock_system_chain()
    return claims.adopt(actor.id)


def _owner(known: Owners, tool: str) -> Owner:
    if (owner := known.of_tool(tool)) is None:
        message = f"No tool named {tool} has an owner. Check its spelling in the list of names."
        raise Invalid("unknown_tool", message)
    return owner
