"""The server's side of `counterfoil.testing`: a whole installation inside a test's process."""

from console.testing import throwaway
from counterfoil.hosting import CrashPlan, EmbeddedServer


def start(policy: str, groups: list[str], plan: CrashPlan) -> EmbeddedServer:
    """Empty the ledger, and return a server for it. pyproject.toml advertises this function."""
    throwaway.start()
    from console.testing.installation import Installation  # It needs a loaded Django.

    return Installation(policy, groups, plan)
