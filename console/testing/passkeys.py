"""A passkey in software, for the people that a test plays. It answers as a browser would."""

import hashlib
import json
import os

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from fido2.cose import ES256, CoseKey
from fido2.webauthn import AttestationObject, AttestedCredentialData, AuthenticatorData

from ledger.access import passkeys, webauthn
from ledger.access.actors import Actor
from ledger.access.webauthn import Answer
from ledger.format.passkeys import encode
from ledger.models import Account

_FLAG = AuthenticatorData.FLAG


class SoftwarePasskey:
    def __init__(self) -> None:
        self.id, self.rp_id = os.urandom(16), webauthn.rp_id()
        self.origin, self.flags = f"http://{self.rp_id}", _FLAG.UP | _FLAG.UV
        self._private = ec.generate_private_key(ec.SECP256R1())

    def enrol(self, actor: Actor, voucher: "SoftwarePasskey | None" = None) -> "SoftwarePasskey":
        made = self.create(actor)
        signed = voucher.sign(passkeys.voucher_challenge(actor, made)) if voucher else None
        passkeys.enrol(actor, made, voucher=signed)
        return self

    def create(self, actor: Actor) -> Answer:
        assert actor.account
        challenge = passkeys.creation_options(Account.objects.get(id=actor.account))["challenge"]
        credential = AttestedCredentialData.create(bytes(16), self.id, self._public_key())
        data = AuthenticatorData.create(self._rp_hash, self.flags | _FLAG.AT, 0, credential)
        return self._answer(
            clientDataJSON=self._client_data("webauthn.create", challenge),
            attestationObject=AttestationObject.create("none", data, {}),
        )

    def sign(self, challenge: bytes) -> Answer:
        client_data = self._client_data("webauthn.get", encode(challenge))
        data = AuthenticatorData.create(self._rp_hash, self.flags, 0)
        signature = self._signature(data + hashlib.sha256(client_data).digest())
        return self._answer(clientDataJSON=client_data, authenticatorData=data, signature=signature)

    def _public_key(self) -> CoseKey:
        public = self._private.public_key()
        key: CoseKey = ES256.from_cryptography_key(public)  # type: ignore[no-untyped-call]
        return key

    def _signature(self, message: bytes) -> bytes:
        return self._private.sign(message, ec.ECDSA(hashes.SHA256()))

    @property
    def _rp_hash(self) -> bytes:
        return hashlib.sha256(self.rp_id.encode()).digest()

    def _client_data(self, type: str, challenge: str) -> bytes:
        return json.dumps({"type": type, "challenge": challenge, "origin": self.origin}).encode()

    def _answer(self, **fields: bytes) -> Answer:
        id, response = encode(self.id), {name: encode(value) for name, value in fields.items()}
        sent = {"id": id, "rawId": id, "type": "public-key", "response": response}
        return Answer(json.dumps(sent), self.origin)
