"""Events about who took or saw the record, and about what was removed from it."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts


class ExportRequested(Facts, type="export.requested"):
    """None means no limit of that kind. The period runs from `start` to just before `end`.

    `limited` says that whoever asked audits only some agents.
    """

    export: UUID
    start: datetime | None
    end: datetime | None
    agents: tuple[str, ...] | None
    task: UUID | None
    limited: bool


class ExportFinished(Facts, type="export.finished"):
    """`digest` is the SHA-256 of the bundle, and `size` is that of its checkpoint."""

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


class PartsErased(Facts, type="parts.erased"):
    """In the chain whose parts go. It must be sealed before any of them is deleted.

    It covers the parts that earlier events of its chain name: all of them, or those in `only`.
    `request` is the same on every chain that one decision erased. After retention, the part `case`
    has keyed hashes of the task's data subjects, so that an erasure can still find its copies.
    """

    request: UUID
    why: Literal["retention", "request", "inherited"]
    only: tuple[str, ...] | None = None


class ErasureRequested(Facts, type="erasure.requested"):
    """With no `task` it was for a data subject, of whom nothing is recorded.

    `tasks` and `erased` count the tasks that it touched and the parts that went.
    """

    request: UUID
    task: UUID | None
    tasks: int
    erased: int


class RetentionSet(Facts, type="retention.set"):
    """With no `days`, payloads are kept for ever."""

    agent: str
    days: int | None


class HoldPlaced(Facts, type="hold.placed"):
    """It has one of the three. `subject` is a keyed hash, and a part of that name has the text."""

    hold: UUID
    task: UUID | None
    agent: str | None
    subject: str | None


class HoldReleased(Facts, type="hold.released"):
    hold: UUID
