"""Events of a match: one comparison of a provider's statement with the calls of a tool."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts, StrictRecord

DifferenceKind = Literal["differing", "duplicated", "only_in_statement", "only_in_ledger"]
Discrepancy = Literal[
    "amount",
    "currency",
    "in_doubt",
    "not_done",
    "reversed",
    "erased",
    "count",
    "shown_elsewhere",
    "no_call",
    "like_a_doubt",
    "no_row",
    "near_the_end",
    "no_reference",
]
DISCREPANCY_WORDS: dict[Discrepancy, str] = {
    "amount": "The amounts differ.",
    "currency": "The currencies differ.",
    "in_doubt": "The call was in doubt, and the statement shows it.",
    "not_done": "The ledger says that the call had no effect, and the statement shows it.",
    "reversed": "The call is marked as reversed, and the statement does not show it coming back.",
    "erased": "The call's payloads were erased, so it cannot be compared.",
    "count": "The reference is there more than once, and the two sides do not agree.",
    "shown_elsewhere": (
        "The statement of another period shows this call too. "
        "Either it was paid twice, or the two statements overlap."
    ),
    "no_call": "No call accounts for it.",
    "like_a_doubt": "No call has its reference, but one that was in doubt has its amount.",
    "no_row": "The statement does not show the call.",
    "near_the_end": "It was sent on the period's last day, so the next statement may show it.",
    "no_reference": "The call has no value in the field that was chosen as the reference.",
}


class StatementFacts(Facts, traits={"after_end"}):
    pass


class StatementMatched(StatementFacts, type="statement.matched"):
    """A statement with the SHA-256 `file` was compared with a tool's calls.

    The counts are of references. The part `calls` lists the ids of the calls that agreed.
    """

    file: str
    tool: str
    start: datetime | None
    end: datetime | None
    rows: int
    matched: int
    differing: int
    duplicated: int
    only_in_statement: int
    only_in_ledger: int


class FoundDifference(StrictRecord):
    """`fingerprint` is a keyed hash of what differs, by which a later match recognises it.

    `repeats` is the difference of an earlier match that had the same fingerprint. `entry` names the
    part that has the statement's side of it, if the statement has one.
    """

    id: UUID
    kind: DifferenceKind
    why: Discrepancy
    fingerprint: str
    at: datetime
    calls: tuple[UUID, ...]
    repeats: UUID | None
    entry: str | None


class DifferencesFound(StatementFacts, type="statement.differed", traits={"problem"}):
    """The match found these differences."""

    tool: str
    differences: tuple[FoundDifference, ...]


class DifferencesExplained(StatementFacts, type="statement.explained"):
    """These differences were explained, by the actor or by the later `match`."""

    differences: tuple[UUID, ...]
    match: UUID | None = None
