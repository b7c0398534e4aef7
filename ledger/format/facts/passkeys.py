"""Events of the system chain about passkeys, and the signature that a passkey makes.

Bytes are written in base64url without padding, as WebAuthn writes them.
"""

from datetime import datetime
from typing import Literal

from ledger.format.facts.base import StrictRecord
from ledger.format.facts.system import AccountFacts

WayInKind = Literal["setup", "password_link", "single_sign_on", "totp_removal", "passkey_removal"]


class Assertion(StrictRecord):
    """A WebAuthn signature, with the exact bytes that it covers. `key` is a key's fingerprint."""

    key: str
    client_data: str
    authenticator_data: str
    signature: str


class WayIn(StrictRecord):
    """An earlier event of the system chain that let someone enrol a key with no voucher."""

    kind: WayInKind
    by: str
    seq: int
    at: datetime


class PasskeyFacts(AccountFacts, traits={"bundled"}):
    pass


class PasskeyEnrolled(PasskeyFacts, type="passkey.enrolled"):
    """A passkey was added. `public_key` is SubjectPublicKeyInfo in DER, for the host `rp_id`.

    `voucher` is the signature of one of the account's other keys. Without one, `ways_in` says how
    the person came to be able to add it.
    """

    credential: str
    public_key: str
    rp_id: str
    voucher: Assertion | None = None
    ways_in: tuple[WayIn, ...] = ()


class PasskeyRemoved(PasskeyFacts, type="passkey.removed"):
    """The passkey with the fingerprint `key` was removed."""

    key: str
