"""The stored format, worked out here from its description and not from the code that writes it."""

import hashlib
import hmac
import json
import re

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ledger.format.facts import TYPES
from ledger.models import Part
from ledger.store import keyfile, reading

FIELDS = [
    "action",
    "actor",
    "agent",
    "at",
    "body",
    "log",
    "prev",
    "ref",
    "seq",
    "task",
    "type",
    "v",
]


def test_a_header_is_canonical_and_commits_to_its_body_and_its_predecessor(held):
    first, second = reading.stored_events(held.id, 0, 2)
    header = json.loads(second.header)
    assert list(header) == FIELDS
    assert json.dumps(header, separators=(",", ":")).encode() == second.header
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", header["at"])
    assert header["prev"] == hashlib.sha256(b"\x00" + first.header).hexdigest()
    assert header["body"] == hmac.new(second.salt, second.facts, "sha256").hexdigest()


def test_a_part_is_salted_encrypted_and_committed_to(task):
    [first] = reading.stored_events(task.id, 0, 1)
    part = Part.objects.get(chain=task.id)
    key = hmac.digest(keyfile.keys().encryption[part.key], task.id.bytes, "sha256")
    sealed = bytes(part.ciphertext)
    clear = AESGCM(key).decrypt(sealed[:12], sealed[12:], None)
    assert clear[16:] == b'{"card":"4242-private"}'
    commitment = hmac.new(clear[:16], clear[16:], "sha256").hexdigest()
    assert json.loads(first.facts)["parts"] == {"input": commitment}


def test_every_type_is_dotted():
    assert [name for name in TYPES if not re.fullmatch(r"[a-z_]+\.[a-z_]+", name)] == []


def test_an_event_adds_to_the_traits_of_its_base_and_may_change_its_category():
    step, reply = TYPES["step.completed"], TYPES["model.replied"]
    assert reply.TRAITS == step.TRAITS == {"after_end", "progress", "routine"}
    assert (step.CATEGORY, reply.CATEGORY) == ("steps", "models")
    with pytest.raises(AssertionError, match="Misspelt"):

        class Misspelt(step, type="step.misspelt", traits={"rutine"}):
            pass

    assert "step.misspelt" not in TYPES
