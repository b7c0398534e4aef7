"""Real inputs, mangled. A parser reads each or refuses it, and nothing changed passes as signed."""

import contextlib
import json
import random
import re

import pytest

from approvals.policy import parsing
from counterfoil import codec
from counterfoil._errors import UnreadableValue
from ledger.errors import Invalid
from ledger.format.bundle import layout
from ledger.format.bundle.archive import UnreadableBundle
from ledger.format.events import Damaged
from ledger.format.tlog import checkpoints, merkle, notes
from tests.ledger.exports.support import Bundle
from tests.sdk.codec.vectors import VECTORS
from tests.support.processes import PROJECT
from tests.system.fuzz.effort import SCALE, SEED

TOKEN = re.compile(rb'"(?:\\.|[^"\\\n])*"|[\w+/=.-]+|.', re.DOTALL)
AWKWARD = [
    *rb"""null true 0 -1 1.5 1e999 nan inf [] {} [[]] "" "\u0000" "\ud800" """.split(),
    *rb'"$" \ " , : = #'.split(),
    *rb'9223372036854775808 0001-01-01T00:00:00Z "9999-12-31T23:59:59Z" 0x10 1e-999999999'.split(),
    *(b"", b" ", b"\n", b"\n\n", b"\r\n", b"\0", b"\xff", "\u2028".encode(), "²".encode()),
    *(b"9" * 5000, b"[" * 2000, b'{"a":' * 2000, b"a." * 500),
]


def mangled(originals, count):
    """Copies with up to three bytes, tokens or lines changed, often for others of that file."""
    dice = random.Random(SEED)
    for _ in range(count * SCALE):
        data = original = dice.choice(originals)
        for _ in range(dice.choice([1, 1, 2, 3])):
            grain = dice.choice([TOKEN, TOKEN, TOKEN, re.compile(rb".*\n?")])
            pieces = grain.findall(data) or [b""]
            at, others = dice.randrange(len(pieces)), dice.choice([AWKWARD, pieces])
            match dice.randrange(6):
                case 0:
                    pieces.insert(at, dice.choice(others))
                case 1:
                    cut = dice.randrange(len(pieces[at]) + 1)
                    pieces[at] = pieces[at][:cut] + dice.randbytes(1) + pieces[at][cut + 1 :]
                case _:
                    pieces[at] = dice.choice(others)
            data = b"".join(pieces)
        if data != original:
            yield data


@contextlib.contextmanager
def read_or_refused(data, *refusals):
    try:
        yield
    except refusals:
        pass
    except BaseException as error:
        error.add_note(f"The input was {data[:3000]!r}")
        raise


def test_the_codec():
    stored = [text.encode() for _, text in VECTORS]
    readers = (codec.decode, codec.canonical, codec.plain, codec.render, codec.structure)
    accepted = 0
    for data in mangled([*stored, b"[%b]" % b",".join(stored[:8])], 3000):
        for read in readers:
            with read_or_refused(data, UnreadableValue):
                read(data)
        with read_or_refused(data, UnreadableValue):
            value = codec.parse_json(data)
            accepted += 1
            assert type(json.loads(data, parse_int=str, parse_float=str)) in (type(value), str)
    assert accepted > 100


def test_checkpoints_keys_and_proofs():
    frontier, leaves = merkle.Frontier(), [b"first", b"second"]
    for leaf in leaves:
        frontier.append(merkle.leaf_hash(leaf))
    at = checkpoints.sign("example/log", seed := bytes(32), 2, frontier.root)
    path, keys = [merkle.leaf_hash(leaves[1])], [at.key]
    text = at.note.partition("\n\n")[0] + "\n"

    def variants(original):
        return (data.decode(errors="surrogateescape") for data in mangled([original.encode()], 500))

    for note in variants(at.note):
        with read_or_refused(note, notes.Unproven):
            read = checkpoints.read(note, keys)
            assert (read.size, read.root) == (at.size, at.root)
    for body in variants(text):  # Signed, so that the parser behind the signature is reached.
        with read_or_refused(body, notes.Unproven):
            note = notes.sign(body.encode(errors="replace").decode(), at.origin, seed)
            assert len(checkpoints.read(note, keys).root) == merkle.HASH_BYTES
    for key in variants(str(at.key)):
        with read_or_refused(key, notes.Unproven):
            pytest.fail(f"It was read as {notes.VerifierKey.parse(key)}.")
    for proof in variants(checkpoints.write_inclusion(leaves[0], 0, path, at)):
        with read_or_refused(proof, notes.Unproven):
            assert checkpoints.check_inclusion(proof, leaves[0], keys)[0] == 0
    for proof in variants(checkpoints.write_consistency(1, path, at)):
        with read_or_refused(proof, notes.Unproven):
            size, hashes = checkpoints.read_consistency(proof)
            holds = merkle.check_consistency(size, merkle.leaf_hash(leaves[0]), 2, at.root, hashes)
            assert not holds or (size, hashes) == (1, path)


def test_policies():
    policies = [(PROJECT / "console" / "demo" / "policy.toml").read_bytes()]
    guide = (PROJECT / "docs" / "policy.md").read_bytes()
    policies += re.findall(rb"```toml\n(.*?)```", guide, re.DOTALL)
    accepted = 0
    for data in mangled(policies, 1000):
        with read_or_refused(data, Invalid):
            policy = parsing.parse(parsing.normalise(data))
            policy.groups()
            for rule in policy.rule:
                assert rule.holds({"amount": 1, "currency": "EUR"}) in (True, False, None)
            accepted += 1
    assert accepted > 20


@pytest.mark.parametrize("extract", [False, True], ids=["whole", "one task"])
def test_bundles(own, story, extract):
    real = Bundle.of(task=story.gated.id) if extract else Bundle.of()
    for name in layout.REPORTS:  # They are only hashed, and would be most of the work.
        real[name] = b""
    totals = real.sign_again().verdict().totals
    for name in (layout.MANIFEST, layout.SIGNATURE, *layout.EVIDENCE):
        for data in mangled([real[name]], 8):
            bundle = Bundle(real | {name: data})
            # Whoever exports can sign anything, so the signature must not be all that stops it.
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                bundle.sign_again() if name != layout.SIGNATURE else None
            with read_or_refused((name, data), Damaged, UnreadableBundle):
                verdict = bundle.verdict()
                assert verdict.found.count or name == layout.MANIFEST or verdict.totals == totals
