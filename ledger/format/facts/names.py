"""Who owns the name of a tool or an agent. These are events of the system chain."""

from typing import Literal

from ledger.format.facts.base import Facts


class NameAssigned(Facts, type="name.assigned"):
    """`claimed` and `adopted` happen automatically. An admin makes the other assignments.

    An owner is identified by its `agents`, and by `marks`, which are hashes of its code. `others`
    lists the tools that were defined beside this one. For `renamed` and `separated` it names the
    old tool instead.
    """

    kind: Literal["agent", "tool"]
    name: str
    how: Literal["claimed", "adopted", "shared", "handed_over", "released", "renamed", "separated"]
    agents: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    module: str | None = None
    others: tuple[str, ...] = ()
