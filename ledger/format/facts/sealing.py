"""Events of the system chain about the ledger's own integrity."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts

AlarmCause = Literal["diverged", "unsealable", "damaged", "restored"]
"""The database does not extend a checkpoint, the sealer refused an event, a check failed, or
PostgreSQL shows that the database is a copy."""
RestoreSign = Literal["timeline", "cluster", "database", "tables", "declared"]


class LogHeartbeat(Facts, type="log.heartbeat"):
    pass


class KeySuccession(Facts):
    """`key` signs from here on. `endorsements` lead to it from the key that signed before."""

    key: str
    endorsements: tuple[str, ...]


class SigningKeyRotated(KeySuccession, type="signing_key.rotated"):
    pass


class LogRestored(KeySuccession, type="log.restored"):
    """A new log begins with `kept` leaves of the one whose last known note was `checkpoint`."""

    checkpoint: str | None
    kept: int


class DatabaseIdentified(Facts, type="database.identified"):
    """PostgreSQL's system identifier and timeline, if it gives them, and the database's oid.

    `loaded_by` is the transaction that wrote the row of the ledger's first event.
    """

    cluster: str | None
    timeline: int | None
    database: int
    loaded_by: int


class RestoreNoticed(Facts, type="restore.noticed"):
    """The database may have forgotten what was done between `since` and `until`."""

    sign: RestoreSign
    since: datetime
    until: datetime


class RestoreClosed(Facts, type="restore.closed"):
    """Calls are no longer put in doubt for having perhaps been forgotten."""


class EncryptionKeyRotated(Facts, type="encryption_key.rotated"):
    key: str


class AlarmRaised(Facts, type="alarm.raised"):
    """`kind`, `task` and `seq` locate the first of `count` findings. Part `detail` words it."""

    alarm: UUID
    cause: AlarmCause
    kind: str
    task: UUID | None
    seq: int | None
    count: int


class AlarmClosed(Facts, type="alarm.closed"):
    alarm: UUID


class VerificationFinished(Facts, type="verification.finished"):
    tasks: int
    events: int
    findings: int


class TablesRebuilt(Facts, type="tables.rebuilt"):
    """How many chains had rows replaced, and how many have damage that this cannot repair."""

    repaired: int
    left: int
