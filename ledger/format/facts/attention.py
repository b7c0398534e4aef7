"""Events that record what people do about an item on the Attention page.

They go in the chain of the task that the item is about, or in the system chain if it has no task.
"""

from ledger.format.facts.base import Facts


class ItemFacts(Facts, traits={"after_end"}):
    kind: str
    subject: str


class ItemClaimed(ItemFacts, type="item.claimed"):
    """The actor took on an item. `subject` is the id of what it is about, or an agent's name."""


class ItemReleased(ItemFacts, type="item.released"):
    """The actor gave up their claim."""


class ItemNoted(ItemFacts, type="item.noted"):
    """The actor added a note."""


class TaskAcknowledged(Facts, type="task.acknowledged", traits={"after_end"}):
    """A person has dealt with the task's failure, or with the work that it left unfinished."""
