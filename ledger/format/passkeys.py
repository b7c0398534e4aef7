"""What a passkey signs, how its signature is checked, and which keys an account had at a time.

The web server, the engine and the offline verifier all check signatures here, with nothing but
`cryptography`. docs/ledger.md specifies the same for an independent verifier.

A key is known by the hash of its public half. So no later event, even one that is written by the
holder of the ledger's keys, can put another key in its place.
"""

import base64
import contextlib
import hashlib
import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from urllib.parse import urlsplit
from uuid import UUID

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.records import Record, replace

TYPES = (f.PasskeyEnrolled.TYPE, f.PasskeyRemoved.TYPE)
LEAST_RSA_BITS = 2048

_PRESENT_AND_VERIFIED = 0x01 | 0x04
_LEEWAY = timedelta(minutes=1)
"""A vote that began just before its key was removed may commit just after."""


class BadSignature(Exception):
    """Its message says what is wrong, in words that can follow "since"."""


class Passkey(Record):
    account: UUID
    credential: str
    public_key: str
    rp_id: str
    label: str | None
    """The commitment of a part of the system chain."""
    seq: int
    """The event that enrolled it."""
    enrolled_at: datetime
    rests_on: int
    """The event that enrolled the unvouched key to which its vouchers lead back, or else `seq`."""
    ways_in: tuple[f.WayIn, ...]
    removed_at: datetime | None = None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.public_key)

    @property
    def vouched(self) -> bool:
        return self.rests_on != self.seq


Keys = dict[str, tuple[Passkey, ...]]
"""Every key that each account has had, by the account's id as an actor."""


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decode(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)


def fingerprint(public_key: str) -> str:
    return hashlib.sha256(public_key.encode()).hexdigest()


def challenge(purpose: str, log: UUID, *names: object) -> bytes:
    """Each purpose has its own first line, so a signature for one is of no use for another."""
    lines = (f"counterfoil {purpose} v1", log, *names)
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).digest()


def vote_challenge(
    log: UUID, task: UUID, approval: UUID, action: str, stage: int, voter: str, decision: f.VoteKind
) -> bytes:
    """A person votes once on a request, so a signature over this cannot be used twice.

    It names the task because a verifier knows only that a request's id is new in its own task.
    """
    return challenge("vote", log, task, approval, action, stage, voter, decision)


def voucher_challenge(log: UUID, owner: str, public_key: str) -> bytes:
    """A key is enrolled once for an account, so a signature over this cannot be used twice."""
    return challenge("voucher", log, owner, fingerprint(public_key))


def check(key: Passkey, signed: f.Assertion, expected: bytes, origin: str | None = None) -> None:
    """Raise `BadSignature` unless the key signed that challenge, for a person whom it verified.

    Only the web server knows its exact `origin`. Anyone else accepts any port of the key's host.
    """
    try:
        client_data, data = decode(signed.client_data), decode(signed.authenticator_data)
        message = data + hashlib.sha256(client_data).digest()
        _verify(decode(key.public_key), decode(signed.signature), message)
        client = json.loads(client_data.decode())
        kind, asked, made_at = client["type"], client["challenge"], str(client["origin"])
        site, flags = urlsplit(made_at), data[32]
    except InvalidSignature:
        raise BadSignature("that passkey did not make it") from None
    except (ValueError, LookupError, TypeError, RecursionError, UnsupportedAlgorithm):
        raise BadSignature("it cannot be read") from None
    if kind != "webauthn.get" or asked != encode(expected):
        raise BadSignature("it was made for something else")
    if (
        data[:32] != hashlib.sha256(key.rp_id.encode()).digest()
        or site.hostname != key.rp_id
        or origin not in (None, made_at)
        or client.get("crossOrigin")
    ):
        raise BadSignature("it was made on another site")
    if flags & _PRESENT_AND_VERIFIED != _PRESENT_AND_VERIFIED:
        raise BadSignature("the device did not check a fingerprint, a face or a PIN")


def _verify(public_key: bytes, signature: bytes, message: bytes) -> None:
    key = serialization.load_der_public_key(public_key)
    if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
        key.verify(signature, message, ec.ECDSA(hashes.SHA256()))
    elif isinstance(key, ed25519.Ed25519PublicKey):
        key.verify(signature, message)
    elif isinstance(key, rsa.RSAPublicKey) and key.key_size >= LEAST_RSA_BITS:
        key.verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
    else:
        raise InvalidSignature


def signer(
    keys: Mapping[str, tuple[Passkey, ...]], voter: str, signed: f.Assertion
) -> Passkey | None:
    """The voter's key that a signature names. This does not check the signature."""
    return next((key for key in keys.get(voter, ()) if key.fingerprint == signed.key), None)


def vote_fault(
    keys: Mapping[str, tuple[Passkey, ...]],
    voter: str,
    at: datetime,
    signed: f.Assertion,
    expected: bytes,
) -> str:
    """What is wrong with the signature of a vote that was cast at that time, or "" if nothing."""
    key = signer(keys, voter, signed)
    try:
        if key is None or at + _LEEWAY < key.enrolled_at:
            raise BadSignature("no event had enrolled that passkey for them")
        if key.removed_at and key.removed_at < at - _LEEWAY:
            raise BadSignature("that passkey had been removed")
        check(key, signed, expected)
    except BadSignature as fault:
        return f"the signature of {voter}'s vote is not valid, since {fault}"
    return ""


def apply(keys: Keys, event: Event) -> None:
    """Follow one event of the system chain. It replaces an account's tuple, and changes no key."""
    facts, header = event.facts, event.header
    if not isinstance(facts, f.PasskeyFacts):
        return
    owner = f"user:{facts.account}"
    held = keys.get(owner, ())
    if isinstance(facts, f.PasskeyRemoved):
        keys[owner] = tuple(
            replace(key, removed_at=key.removed_at or header.at)
            if key.fingerprint == facts.key
            else key
            for key in held
        )
    # A second enrolment counts for nothing, or an old voucher could bring a removed key back.
    elif isinstance(facts, f.PasskeyEnrolled) and not is_among(held, facts.public_key):
        expected = voucher_challenge(header.log, owner, facts.public_key)
        voucher = _voucher(held, facts.voucher, expected)
        new = Passkey(
            account=facts.account,
            credential=facts.credential,
            public_key=facts.public_key,
            rp_id=facts.rp_id,
            label=facts.parts.get("label"),
            seq=header.seq,
            enrolled_at=header.at,
            rests_on=voucher.rests_on if voucher else header.seq,
            ways_in=facts.ways_in,
        )
        keys[owner] = (*held, new)


def is_among(held: Iterable[Passkey], public_key: str) -> bool:
    return any(key.public_key == public_key for key in held)


def _voucher(
    held: Iterable[Passkey], signed: f.Assertion | None, expected: bytes
) -> Passkey | None:
    """The key that made this signature, if it is one of these and the signature is valid."""
    for key in held:
        if signed and key.fingerprint == signed.key and not key.removed_at:
            with contextlib.suppress(BadSignature):
                check(key, signed, expected)
                return key
    return None


def enrolled_by(events: Iterable[Event]) -> Keys:
    keys: Keys = {}
    for event in events:
        apply(keys, event)
    return keys
