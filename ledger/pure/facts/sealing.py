"""Events of the system chain about the ledger's own integrity."""

from typing import Literal
from uuid import UUID

from ledger.pure.facts.base import Facts

AlarmCause = Literal["diverged", "unsealable", "damaged"]
"""The database does not extend a checkpoint, the sealer refused an event, or a check failed."""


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
