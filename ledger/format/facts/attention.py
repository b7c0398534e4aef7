"""Events that record what people do about an item on the Attention page.

They go in the chain of the task that the item is about, or in the system chain if it has no task.
"""

from ledger.format.facts.base import Facts


class ItemFacts(Facts, traits={"after_end"}):
    """`subject` is the id of what the item is about, or else an agent's name."""

    kind: str
    subject: str


class ItemClaimed(ItemFacts, type="item.claimed"):
    pass


class ItemReleased(ItemFacts, type="item.released"):
    pass


class ItemNoted(ItemFacts, type="item.noted"):
    pass


class TaskAcknowledged(Facts, type="task.acknowledged", traits={"after_end"}):
    """A person has dealt with the task's failure, or with the work that it left unfinished."""
