"""The public formats: their published vectors, and every proof of every small tree."""

import base64
import hmac
import json
from datetime import UTC, datetime
from uuid import uuid4

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.format import events
from ledger.format.facts import TaskPaused
from ledger.format.keys import Keyring, commit
from ledger.format.tlog import checkpoints, merkle, notes
from ledger.format.tlog.notes import Unproven, VerifierKey
from tests.support.processes import PROJECT

KEYS = Keyring.generate()
VECTORS = PROJECT.parent / "shared" / "vectors"
published = pytest.mark.skipif(not VECTORS.is_dir(), reason="No vectors are beside the repository")


def cases(kind):
    found = [json.loads(path.read_text()) for path in (VECTORS / "rfc6962" / kind).rglob("*.json")]
    assert len(found) > 50
    for case in found:
        case["proof"] = [base64.b64decode(hash) for hash in case["proof"] or ()]
        hashes = {"root", "root1", "root2", "leafHash"} & case.keys()
        yield case | {name: base64.b64decode(case[name] or "") for name in hashes}


@published
def test_rfc_6962_vectors():
    vectors, frontier = (
        json.loads((VECTORS / "rfc6962" / "roots.json").read_text()),
        merkle.Frontier(),
    )
    roots = [frontier.root.hex()]
    for leaf in vectors["leaves_hex"]:
        frontier.append(merkle.leaf_hash(bytes.fromhex(leaf)))
        roots.append(frontier.root.hex())
    assert roots == vectors["roots_hex_by_size"]
    for c in cases("inclusion"):
        given = c["leafHash"], c["leafIdx"], c["treeSize"], c["root"], c["proof"]
        assert merkle.check_inclusion(*given) != c["wantErr"], c
    for c in cases("consistency"):
        given = c["size1"], c["root1"], c["size2"], c["root2"], c["proof"]
        assert merkle.check_consistency(*given) != c["wantErr"], c


@published
def test_signed_note_vectors():
    go = json.loads((VECTORS / "signed-note" / "go-note.json").read_bytes())
    note = go["text"] + "\n" + "".join(signer["signature_line"] for signer in go["signers"])
    for signer in go["signers"]:
        key = VerifierKey.parse(signer["vkey"])
        assert (str(key), notes.read(note, [key])) == (signer["vkey"], (go["text"], key))
        with pytest.raises(Unproven, match="does not match"):
            notes.read(note.replace("cryptography", "Cryptography"), [key])
    example = VECTORS / "signed-note-c2sp"
    key = VerifierKey.parse((example / "example.vkey").read_text().strip())
    assert notes.read((example / "example.note").read_bytes().decode(), [key])[1] == key


def root_by_definition(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return merkle.node_hash(root_by_definition(leaves[:split]), root_by_definition(leaves[split:]))


def spoiled(proof):
    for place, hash in enumerate(proof):
        yield [*proof[:place], bytes([hash[0] ^ 1]) + hash[1:], *proof[place + 1 :]]
    yield [*proof, bytes(32)]
    if proof:
        yield proof[:-1]


def test_every_proof_up_to_100_leaves_holds_and_no_corruption_of_it_does():
    frontier, stored, leaves, roots = merkle.Frontier(), [], [], [None]

    def read(subtrees):
        return {subtree: stored[subtree.last][subtree.level] for subtree in subtrees}

    for size in range(1, 101):
        leaves.append(merkle.leaf_hash(b"%d" % size))
        stored.append(frontier.append(leaves[-1]))
        roots.append(root := root_by_definition(leaves))
        assert frontier.root == merkle.Frontier.at(size, read).root == root
        for index, leaf in enumerate(leaves):
            proof, old = merkle.prove_inclusion(index, size, read), index + 1
            assert merkle.check_inclusion(leaf, index, size, root, proof)
            assert not any(
                merkle.check_inclusion(leaf, index, size, root, p) for p in spoiled(proof)
            )
            proof = merkle.prove_consistency(old, size, read)
            assert merkle.check_consistency(old, roots[old], size, root, proof)
            assert not merkle.check_consistency(old, bytes(32), size, root, proof)
            assert not any(
                merkle.check_consistency(old, roots[old], size, root, p) for p in spoiled(proof)
            )


def test_trust_passes_only_forward_along_endorsements():
    first = Keyring.generate()
    third = first.with_next_signer().with_next_signer()
    keys = [signer.key for signer in third.signers]
    endorsements = third.endorsements_after(keys[0])
    assert list(notes.succession(keys[0], endorsements)) == keys
    assert list(notes.succession(keys[1], endorsements)) == keys[1:]
    assert list(notes.succession(keys[0], endorsements[1:])) == keys[:1]
    assert [signer.seed is None for signer in third.signers] == [True, True, False]
    with pytest.raises(Unproven, match="not a checkpoint"):
        checkpoints.read(endorsements[0], keys)


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(actor=st.text(), agent=st.none() | st.text(), seq=st.integers(0, 2**53 - 2))
def test_a_header_is_in_the_form_of_rfc_8785(actor, agent, seq):
    after, at = events.ChainEnd(uuid4(), seq, "ab" * 32), datetime(2030, 1, 1, tzinfo=UTC)
    _, stored = events.make(KEYS, after, TaskPaused(), at=at, actor=actor, agent=agent)
    assert stored.header == rfc8785.dumps(json.loads(stored.header))
    assert b'"2030-01-01T00:00:00.000000Z"' in stored.header


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.binary(max_size=100), st.binary())
def test_commitments_and_tags_are_hmac_sha256(salt, content):
    assert commit(salt, content) == hmac.digest(salt, content, "sha256").hex()
    keys = Keyring(**dict(KEYS) | {"root": salt.ljust(32, b"x")[:32]})
    assert keys.tag(content) == hmac.digest(keys.root, b"event\0" + content, "sha256")[:16]
