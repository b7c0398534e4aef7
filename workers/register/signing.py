"""The register's exceptions about signed votes. They come from the system chain, in words."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from ledger.access import accounts
from ledger.format import facts as f
from ledger.format import signing_exceptions
from ledger.store import reading, system_chain


class Unvouched(NamedTuple):
    """A key that no earlier key of its account vouched for."""

    at: datetime
    seq: int
    """The event of the system chain that enrolled it."""
    account: UUID
    calls: int
    """How many calls had a vote in the period that this key, or one that rests on it, signed."""
    detail: str


class DroppedRule(NamedTuple):
    at: datetime
    seq: int
    version: int
    rule: str
    detail: str


def unvouched(
    signed: Mapping[int, int], enrolled_in: tuple[datetime, datetime] | None
) -> list[Unvouched]:
    """The keys that have a count of calls in `signed`, and those enrolled in that time."""
    keys = [
        key
        for key in signing_exceptions.unvouched(system_chain.current().passkeys)
        if key.seq in signed or (enrolled_in and enrolled_in[0] <= key.enrolled_at < enrolled_in[1])
    ]
    owners = [f"user:{key.account}" for key in keys]
    name = _name_of(owners + [way.by for key in keys for way in key.ways_in])
    return [
        Unvouched(
            at=key.enrolled_at,
            seq=key.seq,
            account=key.account,
            calls=signed.get(key.seq, 0),
            detail=signing_exceptions.describe_unvouched(key, name),
        )
        for key in keys
    ]


def dropped(since: datetime, until: datetime) -> list[DroppedRule]:
    versions = reading.system_events([f.PolicyApplied.TYPE], skip_damaged=True)
    found = list(signing_exceptions.signing_dropped(versions, since, until))
    name = _name_of(each.by for each in found)
    return [DroppedRule(d.at, d.seq, d.version, d.rule, d.describe(name)) for d in found]


def _name_of(actors: Iterable[str]) -> signing_exceptions.NameOf:
    return (accounts.names(actors) | {"command": "the command line"}).__getitem__
