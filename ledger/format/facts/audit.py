"""Events that record who exported or viewed the ledger, and what was erased from it."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts


class ExportRequested(Facts, type="export.requested"):
    """A filter that is None matches everything. The period includes `start` but not `end`.

    `limited` is true if the requester may audit only some agents.
    """

    export: UUID
    start: datetime | None
    end: datetime | None
    agents: tuple[str, ...] | None
    task: UUID | None
    limited: bool


class ExportFinished(Facts, type="export.finished"):
    """`digest` is the SHA-256 of the bundle. `size` is the number of leaves in its checkpoint."""

    export: UUID
    size: int
    digest: str
    findings: int


class ExportDownloaded(Facts, type="export.downloaded"):
    export: UUID
    file: str


class PayloadsOpened(Facts, type="payloads.opened"):
    """The actor was shown payloads of these tasks for the first time that day, in UTC."""

    tasks: tuple[UUID, ...]


class PartsErased(Facts, type="parts.erased", traits={"after_end", "privileged", "bundled"}):
    """Added to the chain whose parts are erased. It must be sealed before any part is deleted.

    It covers the parts of the chain's earlier events: all of them, or those in `only`. One decision
    gives the same `request` to every chain that it erases. After erasure for retention, the part
    `case` keeps keyed hashes of the task's data subjects, so that a later request can still find
    copies of the task's data.
    """

    request: UUID
    why: Literal["retention", "request", "inherited"]
    only: tuple[str, ...] | None = None


class ErasureRequested(Facts, type="erasure.requested", traits={"retention"}):
    """With no `task`, the request was for a data subject, about whom nothing is recorded.

    `tasks` counts the tasks that it affected, and `erased` the parts that it erased.
    """

    request: UUID
    task: UUID | None
    tasks: int
    erased: int


class RetentionSet(Facts, type="retention.set", traits={"retention"}):
    """With no `days`, payloads are kept for ever."""

    agent: str
    days: int | None


class HoldPlaced(Facts, type="hold.placed", traits={"retention"}):
    """One of `task`, `agent` and `subject` is set. `subject` is a keyed hash of that part."""

    hold: UUID
    task: UUID | None
    agent: str | None
    subject: str | None


class HoldReleased(Facts, type="hold.released", traits={"retention"}):
    hold: UUID
