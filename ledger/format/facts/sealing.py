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
    """A watchdog was running. It adds one of these each hour."""


class KeySuccession(Facts):
    key: str
    endorsements: tuple[str, ...]


class SigningKeyRotated(KeySuccession, type="signing_key.rotated"):
    """`key` signs from here on. `endorsements` lead to it from the key that signed before."""


class LogRestored(KeySuccession, type="log.restored", traits={"bundled"}):
    """A new log begins with `kept` leaves of the old log, which last signed `checkpoint`.

    `key` and `endorsements` are as in `signing_key.rotated`.
    """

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
    """New payloads are encrypted under the key with this id."""

    key: str


class AlarmRaised(Facts, type="alarm.raised"):
    """An integrity alarm began. `kind`, `task` and `seq` locate the first of `count` findings."""

    alarm: UUID
    cause: AlarmCause
    kind: str
    task: UUID | None
    seq: int | None
    count: int


class AlarmClosed(Facts, type="alarm.closed"):
    """An integrity alarm ended."""

    alarm: UUID


class VerificationFinished(Facts, type="verification.finished"):
    """A check of the whole ledger ended, with these counts."""

    tasks: int
    events: int
    findings: int


class TablesRebuilt(Facts, type="tables.rebuilt", traits={"state"}):
    """The query tables were rebuilt. `repaired` counts chains mended, and `left` those not."""

    repaired: int
    left: int
