"""What is said to a browser about passkeys, and how its answers are read.

fido2 reads a new key. Signatures are checked by `ledger.format.passkeys`, as they are offline.
"""

import ipaddress
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from django.conf import settings

from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format.passkeys import LEAST_RSA_BITS, BadSignature, Passkey, decode, encode
from ledger.models import Account

_ES256, _EDDSA, _RS256 = _ALGORITHMS = (-7, -8, -257)
_LONGEST_FIELD = 2048
"""Events keep these fields for ever. Real ones have a few hundred characters."""


@dataclass(frozen=True)
class Answer:
    """The JSON that a browser's passkey gave, and the origin of the page that asked for it."""

    json: str
    origin: str


def rp_id() -> str:
    """The host name that passkeys belong to. They work under no other."""
    return urlsplit(settings.PUBLIC_URL or "").hostname or "localhost"


def address_fault() -> str:
    """Why no browser would use a passkey at this installation's address, or "" if one would."""
    try:
        ipaddress.ip_address(rp_id())
    except ValueError:
        is_local = rp_id() == "localhost" or rp_id().endswith(".localhost")
        if is_local or str(settings.PUBLIC_URL).startswith("https:"):
            return ""
    return (
        f"Browsers allow no passkeys at {settings.PUBLIC_URL}. Whoever runs Counterfoil must set "
        "COUNTERFOIL_URL to an https address with a host name."
    )


def signing_options(keys: Sequence[Passkey], challenge: bytes) -> dict[str, Any]:
    """The options of `navigator.credentials.get`."""
    return {
        "challenge": encode(challenge),
        "rpId": rp_id(),
        "allowCredentials": _descriptors(keys),
        "userVerification": "required",
    }


def creation_options(account: Account, keys: Sequence[Passkey], challenge: bytes) -> dict[str, Any]:
    """The options of `navigator.credentials.create`. A device that has one of `keys` declines."""
    name = account.username
    return {
        "challenge": encode(challenge),
        "rp": {"id": rp_id(), "name": "Counterfoil"},
        "user": {"id": encode(account.id.bytes), "name": name, "displayName": name},
        "pubKeyCredParams": [{"type": "public-key", "alg": each} for each in _ALGORITHMS],
        "excludeCredentials": _descriptors(keys),
        "authenticatorSelection": {"residentKey": "preferred", "userVerification": "required"},
    }


def _descriptors(keys: Sequence[Passkey]) -> list[dict[str, str]]:
    return [{"type": "public-key", "id": key.credential} for key in keys]


def read_signature(answer: Answer, keys: Sequence[Passkey]) -> tuple[Passkey, f.Assertion]:
    """The signature in the answer, not yet checked, and which of the keys it names."""
    try:
        sent = json.loads(answer.json)
        key = next((key for key in keys if key.credential == sent["id"]), None)
        names = ("clientDataJSON", "authenticatorData", "signature")
        fields = [encode(decode(sent["response"][name])) for name in names]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BadSignature("it cannot be read") from None
    if key is None:
        raise BadSignature("that passkey is not one of this account's")
    if max(map(len, fields)) > _LONGEST_FIELD:
        raise BadSignature("it is too long")
    client_data, data, signature = fields
    return key, f.Assertion(
        key=key.fingerprint, client_data=client_data, authenticator_data=data, signature=signature
    )


def read_new_key(answer: Answer, challenge: bytes) -> tuple[str, str]:
    """The id and the public key of the credential that the browser made."""
    # Workers import this module too, and should not take the time to load fido2.
    from fido2.server import Fido2Server, reject_cross_origin
    from fido2.webauthn import PublicKeyCredentialRpEntity

    server = Fido2Server(
        PublicKeyCredentialRpEntity(name="Counterfoil", id=rp_id()),
        verify_origin=lambda origin: origin == answer.origin,  # By default it ignores the port.
        verify_top_origin=reject_cross_origin,
        allowed_algorithms=_ALGORITHMS,
    )
    state = {"challenge": encode(challenge), "user_verification": "required"}
    try:
        made = server.register_complete(state, json.loads(answer.json)).credential_data
        assert made
        credential, key = encode(made.credential_id), _public_key(made.public_key)
        der = key.public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        if max(len(credential), len(encode(der))) > _LONGEST_FIELD:
            raise ValueError("It is too long.")
    except Exception as error:  # fido2's parsers raise many kinds for input that is malformed.
        why = f" {str(error)[:100].rstrip('.')}." if type(error) is ValueError else ""
        raise Invalid(
            "invalid_passkey",
            f"That passkey cannot be used.{why} Load the page again, and use a device that checks "
            "a fingerprint, a face or a PIN.",
        ) from None
    return credential, encode(der)


def _public_key(cose: dict[int, Any]) -> PublicKeyTypes:
    """Convert a COSE key. Its numbered fields are those of RFC 9053 and RFC 8230."""
    if cose[3] == _ES256:
        point = b"\x04" + cose[-2] + cose[-3]
        return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
    if cose[3] == _EDDSA:
        return ed25519.Ed25519PublicKey.from_public_bytes(cose[-2])
    key = rsa.RSAPublicNumbers(int.from_bytes(cose[-2]), int.from_bytes(cose[-1])).public_key()
    if key.key_size < LEAST_RSA_BITS:
        raise ValueError("Its RSA key is too short.")
    return key
