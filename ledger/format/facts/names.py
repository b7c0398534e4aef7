"""Who owns the name of a tool or an agent. These are events of the system chain."""

from typing import Literal

from ledger.format.facts.base import Facts


class NameAssigned(Facts, type="name.assigned"):
    """`claimed` and `adopted` are the system's doing, and the rest are an admin's.

    An owner is known by its `agents`, and by `marks`, which are hashes of its code. `others` names
    tools: those that were defined beside this one, or for `renamed` and `separated`, the old one.
    """

    kind: Literal["agent", "tool"]
    name: str
    how: Literal["claimed", "adopted", "shared", "handed_over", "released", "renamed", "separated"]
    agents: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    module: str | None = None
    others: tuple[str, ...] = ()
