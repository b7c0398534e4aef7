"""Events of the system chain about the ledger's own integrity."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts

AlarmCause = Literal["diverged", "unsealable", "damaged", "restored"]
"""In order: the database does not extend a checkpoint, the sealer refused an event, verification
failed, or PostgreSQL shows that the database is a copy."""
RestoreSign = Literal["timeline", "cluster", "database", "tables", "declared"]


class LogHeartbeat(Facts, type="log.heartbeat", traits={"heartbeat"}):
    pass


class KeySuccession(Facts):
    """`key` signs from here on. `endorsements` lead to it from the key that signed before."""

    key: str
    endorsements: tuple[str, ...]


class SigningKeyRotated(KeySuccession, type="signing_key.rotated"):
    pass


class LogRestored(KeySuccession, type="log.restored", traits={"bundled"}):
    """A new log begins with `kept` leaves of the old log, which last signed `checkpoint`."""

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


class RestoreNoticed(Facts, type="restore.noticed", traits={"controls", "bundled"}):
    """The database may have forgotten what was done between `since` and `until`."""

    sign: RestoreSign
    since: datetime
    until: datetime


class RestoreClosed(Facts, type="restore.closed", traits={"controls"}):
    """From here on, calls are not put in doubt because of the restore."""


class EncryptionKeyRotated(Facts, type="encryption_key.rotated"):
    key: str


class AlarmRaised(Facts, type="alarm.raised"):
    """`kind`, `task` and `seq` locate the first of `count` findings. Part `detail` explains it."""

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


class TablesRebuilt(Facts, type="tables.rebuilt", traits={"state"}):
    """`repaired` counts chains whose rows were replaced, and `left` those still damaged."""

    repaired: int
    left: int
