"""Events that record who exported or viewed the ledger, and what was erased from it."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts


class ExportRequested(Facts, type="export.requested"):
    """The actor asked for a bundle. A null filter matches everything, and `end` is excluded.

    `limited` is true if the actor may audit only some agents.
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
    """The actor downloaded a file of an export."""

    export: UUID
    file: str


class PayloadsOpened(Facts, type="payloads.opened"):
    """The actor was shown payloads of these tasks for the first time that day, in UTC."""

    tasks: tuple[UUID, ...]


class PartsErased(Facts, type="parts.erased", traits={"after_end", "privileged", "bundled"}):
    """The parts of this chain's earlier events are erased: all of them, or those in `only`.

    This event is sealed before any part is deleted. One decision gives the same `request` to every
    chain that it erases. After retention, the part `case` keeps keyed hashes of the task's data
    subjects, so that a later request can still find copies of its data.
    """

    request: UUID
    why: Literal["retention", "request", "inherited"]
    only: tuple[str, ...] | None = None


class ErasureRequested(Facts, type="erasure.requested", traits={"retention"}):
    """The actor asked to erase `task`, or if that is null, a data subject, who is not named.

    `tasks` counts the tasks that it affected, and `erased` the parts.
    """

    request: UUID
    task: UUID | None
    tasks: int
    erased: int


class RetentionSet(Facts, type="retention.set", traits={"retention"}):
    """The agent's payloads are kept for `days`, or for ever if that is null."""

    agent: str
    days: int | None


class HoldPlaced(Facts, type="hold.placed", traits={"retention"}):
    """A legal hold began on a `task`, an `agent` or a `subject`, which is a keyed hash."""

    hold: UUID
    task: UUID | None
    agent: str | None
    subject: str | None


class HoldReleased(Facts, type="hold.released", traits={"retention"}):
    """A legal hold ended."""

    hold: UUID
