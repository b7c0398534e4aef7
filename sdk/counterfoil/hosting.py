"""What a server needs of the SDK, besides `codec` and `protocol`, to load and run agents.

This is the whole of that interface: an import contract keeps the server out of the private modules.
It is not for agents' authors, and may change in any release.
"""

from counterfoil._agent import Agent
from counterfoil._decorators import agents, tools
from counterfoil._definitions import NAME, Definition, checked_name, version_of
from counterfoil._errors import CHILD_ADDRESS, UnreadableValue
from counterfoil._options import LONGEST, Budget, Money, backoff, nanos, stored
from counterfoil._origin import PLACE, mark
from counterfoil._runtime import loop
from counterfoil._secrets import Search
from counterfoil._senders import supervise
from counterfoil._tool import NO_COMPENSATION, Tool
from counterfoil._validated import GET

__all__ = [
    "CHILD_ADDRESS",
    "GET",
    "LONGEST",
    "NAME",
    "NO_COMPENSATION",
    "PLACE",
    "Agent",
    "Budget",
    "Definition",
    "Money",
    "Search",
    "Tool",
    "UnreadableValue",
    "agents",
    "backoff",
    "checked_name",
    "loop",
    "mark",
    "nanos",
    "stored",
    "supervise",
    "tools",
    "version_of",
]
