"""The server's side of `counterfoil.testing`: a whole installation inside one process."""

from collections.abc import Mapping
from typing import Any

from console.testing import throwaway
from counterfoil.hosting import Agent, CrashPlan, EmbeddedServer, Tool


def start(
    policy: str,
    groups: list[str],
    plan: CrashPlan,
    agents: dict[str, Agent[..., Any]],
    tools: Mapping[str, Tool[..., Any]],
) -> EmbeddedServer:
    """Empty the ledger, and return a server for it. pyproject.toml advertises this function."""
    throwaway.start()
    from console.testing.installation import Installation  # It needs a loaded Django.

    return Installation(policy, groups, plan, agents, tools)
