"""The server's side of `counterfoil.testing`: a whole installation inside a test's process."""

from typing import TYPE_CHECKING

from console.testing import throwaway
from counterfoil.testing._crashes import Plan

if TYPE_CHECKING:
    from console.testing.installation import Installation


def fresh(policy: str, groups: list[str], plan: Plan) -> "Installation":
    throwaway.start()
    from console.testing.installation import Installation  # It needs a loaded Django.

    installation = Installation(plan)
    installation.call("prepare", policy, groups)
    return installation
