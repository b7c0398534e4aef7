"""The files of a bundle, the shape of their lines, and the events that must always be included."""

import hashlib
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple, TypedDict
from uuid import UUID

from msgspec import Meta

from counterfoil.hosting import NAME_PATTERN
from ledger.format import facts as f
from ledger.format.events import Header

FORMAT = 1

MANIFEST, SIGNATURE, CHECKPOINT = "manifest.json", "manifest.sig", "checkpoint"
HEADERS, CONTEXT, CHAINS = "headers.jsonl", "context.jsonl", "chains.jsonl"
BODIES, PARTS, PROOFS = "bodies.jsonl", "parts.jsonl", "proofs.jsonl"
REPORT, EFFECTS_CSV, EFFECTS_JSONL = "report.html", "effects.csv", "effects.jsonl"
EARLIER_CSV, EARLIER_JSONL = "earlier.csv", "earlier.jsonl"
REPORTS = (REPORT, EFFECTS_CSV, EFFECTS_JSONL, EARLIER_CSV, EARLIER_JSONL)
EVIDENCE = (CHECKPOINT, HEADERS, CONTEXT, CHAINS, BODIES, PARTS, PROOFS)

MARGIN = timedelta(minutes=5)
"""The log is in commit order. We assume that events are never further out of time order."""

GOVERNING = frozenset(f.types_with("bundled", "roles", "retention"))
"""The system chain's events that every match depends on, whenever they happened."""
HOLDS = (f.HoldPlaced.TYPE, f.HoldReleased.TYPE)
"""These may name a data subject, so their parts are included only if the event is in scope."""

Hash = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Name = Annotated[str, Meta(pattern=rf"^{NAME_PATTERN.pattern}\Z")]
AwareDatetime = Annotated[datetime, Meta(tz=True)]


class ExportScope(f.StrictRecord):
    """None means no limit of that kind. The period runs from `start` to just before `end`."""

    start: AwareDatetime | None = None
    end: AwareDatetime | None = None
    agents: Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None
    task: UUID | None = None

    def matches(self, header: Header) -> bool:
        return (
            (self.start is None or header.at >= self.start)
            and (self.end is None or header.at < self.end)
            and (self.agents is None or header.agent in self.agents)
            and (self.task is None or header.task == self.task)
        )

    def __str__(self) -> str:
        what = f"agent {', '.join(self.agents)}" if self.agents else "every agent"
        what = f"task {self.task} of {what}" if self.task else what
        start = f"from {self.start:%Y-%m-%d %H:%M:%S %Z}" if self.start else "from the beginning"
        end = f" until {self.end:%Y-%m-%d %H:%M:%S %Z}" if self.end else ""
        return f"{what}, {start}{end}"


class Range(f.StrictRecord):
    """The leaves from `start` to just before `end`, and what ties them to the checkpoint."""

    start: Annotated[int, Meta(ge=0)]
    end: Annotated[int, Meta(ge=1)]
    frontier: tuple[Hash, ...]
    consistency: tuple[Hash, ...]


class FileDigest(f.StrictRecord):
    size: int
    sha256: Hash


class Manifest(f.StrictRecord):
    format: int
    log: UUID
    export: UUID
    by: str
    at: AwareDatetime
    scope: ExportScope
    range: Range | None
    """None in an extract, which does not prove that nothing was left out."""
    endorsements: tuple[str, ...]
    files: dict[str, FileDigest]

    def __post_init__(self) -> None:
        if self.range and self.scope.task:
            raise ValueError("One task is always an extract.")

    @property
    def has_first_edition(self) -> bool:
        """Whether its own rows are those that the first release wrote."""
        return EFFECTS_JSONL in self.files and EARLIER_JSONL not in self.files


def statement(manifest: bytes) -> str:
    """The text that is signed for this manifest."""
    return f"counterfoil bundle v1\n{hashlib.sha256(manifest).hexdigest()}\n"


class ChainRange(NamedTuple):
    """The chains whose ids, as text, run from `low` to just before `high`.

    The check of every range reads the system chain too, but only the first range reports on it.
    """

    low: str
    high: str


WHOLE, HALVES = ChainRange("", "~"), (ChainRange("", "8"), ChainRange("8", "~"))


# Files of these lines are sorted by `chain`, then `seq`. The system chain's id is all zeros.
class ChainLine(TypedDict):
    chain: str
    seq: int
    hash: str


class BodyLine(TypedDict):
    chain: str
    seq: int
    salt: str
    facts: str


class PartLine(TypedDict):
    chain: str
    commitment: str
    salt: str
    content: str


class ProofLine(TypedDict):
    chain: str
    seq: int
    index: int
    path: list[Hash]
