"""The two ways round a signed vote that an admin has, as exceptions for auditors.

An admin can enrol a first passkey in an approver's name, or take `signed` out of the policy. The
register and a bundle's report both list these from here.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.passkeys import Keys, Passkey

NameOf = Callable[[str], str]
"""Gives the name of an actor."""

_WAYS_IN: dict[f.WayInKind, str] = {
    "setup": "the first admin's link, made by {by}",
    "password_link": "a password link made by {by}",
    "single_sign_on": "single sign-on, first used",
    "totp_removal": "the removal of its authenticator app by {by}",
    "passkey_removal": "the removal of an earlier passkey by {by}",
}


def unvouched(keys: Keys) -> list[Passkey]:
    """The keys that only the ledger's word ties to their owners, oldest first."""
    found = (key for held in keys.values() for key in held if not key.vouched)
    return sorted(found, key=lambda key: key.seq)


def describe_unvouched(key: Passkey, name: NameOf) -> str:
    ways = [
        f"{_WAYS_IN[way.kind].format(by=name(way.by))} on {way.at:%Y-%m-%d}" for way in key.ways_in
    ]
    return (
        f"Passkey {key.fingerprint[:12]} was enrolled for {name(f'user:{key.account}')} at "
        f"{key.enrolled_at:%Y-%m-%d %H:%M} UTC, and no earlier key vouched for it. "
        f"The way in was {', and '.join(ways) or 'not recorded'}"
    )


class DroppedSigning(NamedTuple):
    """A version of the policy under which some calls of a rule no longer need signed votes."""

    at: datetime
    seq: int
    """The event of the system chain that applied it."""
    by: str
    version: int
    rule: str

    def describe(self, name: NameOf) -> str:
        return (
            f"Rule {self.rule} needed signed votes, and version {self.version} of the policy no "
            f"longer needs them for all of its calls. It was applied by {name(self.by)} at "
            f"{self.at:%Y-%m-%d %H:%M} UTC"
        )


def signing_dropped(
    events: Iterable[Event], since: datetime | None, until: datetime | None
) -> Iterator[DroppedSigning]:
    """Those among these events of the system chain, from `since` to just before `until`."""
    for event in events:
        facts, header = event.facts, event.header
        is_in_period = (since is None or since <= header.at) and (
            until is None or header.at < until
        )
        if isinstance(facts, f.PolicyApplied) and is_in_period:
            for rule in facts.signing_dropped:
                yield DroppedSigning(header.at, header.seq, header.actor, facts.version, rule)
