"""What people say about an item that needs attention.

An item that is about a task has these events in that task's chain. Any other has them in the
system chain.
"""

from ledger.format.facts.base import Facts


class ItemFacts(Facts):
    """`subject` is the id of what the item is about, or else an agent's name."""

    kind: str
    subject: str


class ItemClaimed(ItemFacts, type="item.claimed"):
    pass


class ItemReleased(ItemFacts, type="item.released"):
    pass


class ItemNoted(ItemFacts, type="item.noted"):
    pass


class TaskAcknowledged(Facts, type="task.acknowledged"):
    """A person has dealt with its failure, or with what it left undone."""
