"""What people and the policy did to a call, gathered from its events.

The register and a bundle's report both use this, so they agree on what an exception is.
"""

from datetime import datetime
from typing import Literal

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.records import Record, replace

Kind = Literal[
    "settled by hand", "edited", "approved by its editor", "denied", "reversed", "conflicting"
]
FACTS = (
    f.EditProposed,
    f.IntentRevised,
    f.VoteCast,
    f.IntentResolved,
    f.IntentRejected,
    f.IntentReversed,
    f.IntentConflicted,
)
"""The events that `after` looks at."""


class Act(Record):
    by: str
    at: datetime
    reason: str | None
    """The commitment of the part that holds it."""


class Oversight(Record):
    proposal: Act | None = None
    edits: tuple[Act, ...] = ()
    """The proposals that a worker accepted."""
    reversal: Act | None = None
    exceptions: tuple[tuple[Kind, datetime], ...] = ()
    """Each time that something exceptional happened to the call, oldest first."""

    def after(self, event: Event) -> "Oversight":
        act = Act(by=event.header.actor, at=event.header.at, reason=event.facts.parts.get("reason"))
        match event.facts:
            case f.EditProposed():
                return replace(self, proposal=act)
            case f.IntentRevised(why="edit") if self.proposal:
                edited = replace(self, proposal=None, edits=(*self.edits, self.proposal))
                return edited._with("edited", act.at)
            case f.VoteCast(approve=True) if any(edit.by == act.by for edit in self.edits):
                return self._with("approved by its editor", act.at)
            case f.IntentResolved():
                return self._with("settled by hand", act.at)
            case f.IntentRejected(why="policy" | "vote"):
                return self._with("denied", act.at)
            case f.IntentReversed():
                return replace(self, reversal=act)._with("reversed", act.at)
            case f.IntentConflicted():
                return self._with("conflicting", act.at)
        return self

    def _with(self, kind: Kind, at: datetime) -> "Oversight":
        return replace(self, exceptions=(*self.exceptions, (kind, at)))


NONE = Oversight()
