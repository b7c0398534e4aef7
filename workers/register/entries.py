"""What the register keeps of one call, and the marks that follow from it.

A *mark* is something that is true of a call for a span of days, such as "succeeded". A mark that
begins and ends on one day was never true at the end of a period, so it is not kept.
"""

from collections import defaultdict
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import Literal, NamedTuple
from uuid import UUID

import msgspec

from ledger.format import facts as f
from ledger.format import oversight
from ledger.format.amounts import Amount, Gap
from ledger.format.events import Event
from ledger.format.oversight import Oversight
from ledger.format.passkeys import Keys, signer

NEVER = date(9999, 1, 1)
"""The end of a mark that still holds. A period must end before it."""

Status = Literal[
    "open", "in_doubt", "succeeded", "failed", "rejected", "returned", "withdrawn", "reversed"
]
"""A call is "returned" if an approver sent it back for changes."""
SUMMED = ("succeeded", "reversed")
_ENDINGS: dict[type[f.Facts], Status] = {
    f.IntentSucceeded: "succeeded",
    f.IntentFailed: "failed",
    f.IntentRejected: "rejected",
    f.IntentWithdrawn: "withdrawn",
    f.IntentReversed: "reversed",
}
_MARK_OF: dict[Status, str] = {"open": "unfinished", "in_doubt": "unfinished"}
_MARK_OF |= {"failed": "not_done", "withdrawn": "not_done"}
_MARK_OF |= {"rejected": "not_done", "returned": "not_done"}
_ATTEMPTS = (f.AttemptStarted, f.AttemptDoubted, f.AttemptSucceeded, f.AttemptFailed)
_FOLLOWED = (f.IntentCreated, f.IntentRuled, f.ReadbackAnswered)
_ALL: tuple[type[f.Facts], ...] = (*_FOLLOWED, *_ATTEMPTS, *_ENDINGS, *oversight.FACTS)
TYPES = sorted({kind.TYPE for kind in _ALL})


class Mark(NamedTuple):
    """It holds at the end of each day from `since` to the one before `until`."""

    name: str
    since: date
    until: date = NEVER


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


class Entry(msgspec.Struct, array_like=True):
    id: UUID
    task: UUID
    agent: str
    tool: str
    requested_at: datetime
    statuses: dict[date, Status] = {}
    """Its status at the end of each day on which that changed."""
    arguments: dict[date, str] = {}
    """Likewise, the commitment of its arguments."""
    result: str | None = None
    gated: date | None = None
    """The day on which it first needed an approval."""
    votes: list[tuple[str, date]] = []
    """The marks of its votes and of their signatures, with the day of each."""
    overseen: Oversight | None = None
    attempts: dict[int, Literal["in_flight", "in_doubt"]] = {}
    """Those that have no outcome yet."""
    amounts: list[Amount] = []
    gap: Gap | None = None
    has_no_amount: bool = False
    """Its arguments were read, and had none. This outlasts their erasure."""

    @classmethod
    def begin(cls, event: Event, facts: f.IntentCreated) -> "Entry":
        header = event.header
        assert header.task and header.agent
        entry = cls(facts.intent, header.task, header.agent, facts.tool, header.at)
        entry.statuses[entry.requested] = "open"
        return entry

    @property
    def requested(self) -> date:
        return day_of(self.requested_at)

    @property
    def is_summed(self) -> bool:
        return self.status_before(NEVER) in SUMMED

    def status_before(self, end: date) -> Status:
        return next((s for day, s in reversed(self.statuses.items()) if day < end), "open")

    def arguments_before(self, end: date) -> str | None:
        return next((part for day, part in reversed(self.arguments.items()) if day < end), None)

    def apply(self, event: Event, keys: Keys) -> None:
        """`keys` are the passkeys that have been enrolled. Only a signed vote needs them."""
        # Writers' clocks differ a little, and a call's days must not run backwards.
        facts, day = event.facts, max(day_of(event.header.at), *self.statuses)
        if isinstance(facts, f.IntentCreated | f.IntentRevised):
            self.arguments[day] = facts.parts["arguments"]
        if isinstance(facts, f.IntentCreated | f.IntentRevised | f.IntentRuled) and facts.gate:
            self.gated = self.gated or day
        if isinstance(facts, f.IntentSucceeded | f.AttemptSucceeded):
            self.result = self.result or facts.parts["result"]
        if isinstance(facts, f.VoteCast):
            way = "approved_by" if facts.approve else "refused_by"
            self.votes.append((f"{way} {event.header.actor}", day))
            if facts.signature and (key := signer(keys, event.header.actor, facts.signature)):
                self.votes.append((f"signed_with {key.rests_on}", day))
        if isinstance(facts, oversight.FACTS):
            self.overseen = (self.overseen or oversight.NONE).after(event)
        status = before = self.status_before(NEVER)
        if isinstance(facts, f.IntentRejected) and facts.why == "changes":
            status = "returned"
        elif type(facts) in _ENDINGS:
            status = _ENDINGS[type(facts)]
        elif before in ("open", "in_doubt"):
            self._follow_attempts(facts)
            status = "in_doubt" if set(self.attempts.values()) == {"in_doubt"} else "open"
        if status != before:
            self.statuses[day] = status

    def _follow_attempts(self, facts: f.Facts) -> None:
        match facts:
            case f.AttemptStarted():
                self.attempts[facts.attempt] = "in_flight"
            case f.AttemptDoubted():
                self.attempts[facts.attempt] = "in_doubt"
            case f.AttemptSucceeded() | f.AttemptFailed():
                self.attempts.pop(facts.attempt, None)
            case f.ReadbackAnswered():
                for attempt in facts.cleared:
                    self.attempts.pop(attempt, None)
            case f.IntentResolved(verdict="retry" | "fail"):
                self.attempts.clear()

    def marks(self) -> set[Mark]:
        found = {Mark("calls", self.requested)}
        if self.gated:
            found.add(Mark("gated", self.gated))
        # An act's mark ends when the same act is done again. So the call counts in each period
        # that has such an act, and only once in a period that has several.
        for name, days in self._days_of_acts().items():
            found.update(Mark(name, *span) for span in pairwise([*sorted(days), NEVER]))
        for since, until in pairwise([*self.statuses, NEVER]):
            status = self.statuses[since]
            found.add(Mark(_MARK_OF.get(status, status), since, until))
            if status == "in_doubt":
                found.add(Mark(status, since, until))
        return found

    def _days_of_acts(self) -> dict[str, set[date]]:
        """The days of its votes and its exceptions, by the name of their mark."""
        days: dict[str, set[date]] = defaultdict(set)
        for name, day in self.votes:
            days[name].add(day)
        for kind, at in self.overseen.exceptions if self.overseen else ():
            if kind != "reversed":  # That is a status.
                days[kind.replace(" ", "_")].add(max(day_of(at), self.requested))
        return days
