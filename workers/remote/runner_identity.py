"""Who a runner is, and which agents its account may serve.

A runner's tasks are ordinary tasks, and whoever takes one reads its input, secrets included. So the
service role is not enough: the account must also own the agent's name, which it does by being the
first to publish it. That is recorded in the system chain.
"""

from collections.abc import Iterable
from uuid import UUID

from counterfoil import codec
from counterfoil.hosting import origin_mark
from ledger.access.actors import Actor, May
from ledger.store import keyfile
from workers.names import claims, owners


def process_id(actor: Actor, runner: UUID) -> str:
    """The runner's name in the ledger. It is a keyed hash, so no other account can act under it."""
    return f"runner:{keyfile.keys().mac('runner', codec.encode([actor.id, runner]))[:6].hex()}"


def account_mark(actor: Actor) -> str:
    return origin_mark("account", actor.id)


def served(actor: Actor, agents: Iterable[str]) -> list[str]:
    """Those of these agents whose tasks the actor's runners may take."""
    owned, mark = owners.current().of_agents, account_mark(actor)
    return [
        name
        for name in agents
        if name in owned and mark in owned[name].marks and actor.may(May.REPORT, name)
    ]


def once_served(actor: Actor, agent: str) -> bool:
    """Whether the agent was this account's until an admin released its name."""
    return account_mark(actor) in owners.current().released.get(agent, ())


def is_another_accounts(actor: Actor, agent: str) -> bool:
    """Whether the agent belongs to the runners of some other account."""
    owner = owners.current().of_agents.get(agent)
    return bool(owner and claims.account_marks(owner.marks) - {account_mark(actor)})
