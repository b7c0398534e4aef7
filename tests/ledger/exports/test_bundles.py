import base64
import csv
import hashlib
import hmac
import io
import json
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from counterfoil.codec import reveal
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.errors import Forbidden, Invalid
from ledger.exports import requests
from ledger.format import facts as f
from ledger.format.bundle.archive import UnreadableBundle
from ledger.format.bundle.verifier import KeptCheckpoint
from ledger.format.events import SYSTEM
from ledger.models import Account, Approval
from ledger.sealing import proofs, rotation, sealer
from ledger.store import clock, keyfile, reading, writer
from ledger.store.database import query
from tests.ledger.exports.support import Bundle
from tests.support.ledgers import PRIVATE
from tests.support.tasks import actor, approve
from workers import actions


def move_clock(hours):
    now = f"SELECT clock_timestamp() + interval '{hours} h'"
    query(f"CREATE OR REPLACE FUNCTION ledger_now() RETURNS timestamptz LANGUAGE sql AS $${now}$$")
    clock.observe(query(now)[0][0])
    writer.record("command", f.LogHeartbeat())
    return clock.now()


def test_the_report_has_a_row_for_each_effect_and_lists_the_exceptions(story, own):
    bundle = Bundle.of()
    verdict = bundle.verdict()
    assert (verdict.found.damage, verdict.found.tasks) == ([], 5)
    assert verdict.counts == {"in doubt": 1, "settled by hand": 1}
    assert bundle["effects.csv"].startswith(b"\xef\xbb\xbfrequested_at_utc,agent,")
    rows = list(csv.DictReader(io.StringIO(bundle["effects.csv"].decode("utf-8-sig"))))
    approver = Account.objects.get(id=story.approver.account).username
    assert [
        (r["outcome"], r["approved_by"], r["policy_version"], r["exceptions"]) for r in rows
    ] == [
        ("succeeded", "", "1", ""),
        ("succeeded", approver, "1", ""),
        ("in_doubt", "", "1", "in doubt"),
        ("failed", "", "1", "settled by hand"),
        ("awaiting_approval", "", "1", ""),
    ]
    assert PRIVATE in rows[0]["arguments"]
    assert rows[2]["error"] == "ConnectionResetError: The reply was lost."
    assert [row["intent"] for row in bundle.records("effects.jsonl")] == [r["intent"] for r in rows]
    assert f"<td>{approver}</td><td>approver</td>" in bundle["report.html"].decode()
    types = [e.header.type for e in reading.system_events(["export.requested", "export.finished"])]
    assert types == ["export.requested", "export.finished"]


def test_text_stays_text_in_the_sheet_and_the_page(story, own):
    approve(
        story.pending.pending_approval(),
        actor_for(accounts.add(COMMAND_LINE, "@SUM+1", ["approver"])),
    )
    hostile = '<script>\u202e,"\n.'
    actions.resolve(actor("operator"), story.doubted.intent.id, 1, "fail", hostile)
    note = f.PolicyApplied(version=2)
    writer.record("<script>", note)
    bundle = Bundle.of()
    rows = list(csv.DictReader(io.StringIO(bundle["effects.csv"].decode("utf-8-sig"))))
    assert (rows[-1]["approved_by"], rows[2]["error"]) == ("'@SUM+1", reveal(hostile))
    assert "\u202e" not in bundle["effects.csv"].decode()
    assert (rows[2]["verdict"], rows[2]["verdict_reason"]) == ("fail", rows[2]["error"])
    assert b" failed it: &lt;script&gt;" in bundle["report.html"]
    assert b"<script>" not in bundle["report.html"] and b"&lt;script&gt;" in bundle["report.html"]


@pytest.fixture
def period(story, own):
    """A vote one day, on a call from the day before, whose task is killed the day after."""
    approver, old = actor("approver"), sealer.seal("command")
    accounts.deactivate(COMMAND_LINE, Account.objects.get(id=story.approver.account))
    move_clock(12)
    start = move_clock(24) - timedelta(minutes=1)
    approve(Approval.objects.get(task=story.pending.id), approver)
    move_clock(36), move_clock(48)
    actions.kill(COMMAND_LINE, story.pending.id, "Only after the period.")
    return Bundle.of(start=start.isoformat(), end=(start + timedelta(hours=1)).isoformat()), old


def test_a_period_brings_along_what_its_matches_depend_on_and_no_other_payload(story, period):
    bundle, _ = period
    verdict, span = bundle.verdict(), json.loads(bundle["manifest.json"])["range"]
    assert (verdict.found.damage, verdict.found.tasks) == ([], 1)
    assert 0 < span["start"] < span["end"] < verdict.at.size
    assert verdict.completeness == "It is complete: no sealed event in its scope is left out."
    [row] = bundle.records("earlier.jsonl")
    assert (bundle.records("effects.jsonl"), verdict.calls) == ([], 0)
    assert (row["outcome"], len(row["approved_by"]), "order" in row["arguments"]) == (
        "ready",
        1,
        True,
    )
    assert b"default = " in bundle["parts.jsonl"]
    assert (
        b"Only after" not in bundle["parts.jsonl"] and PRIVATE.encode() not in bundle["parts.jsonl"]
    )
    retired = Account.objects.get(id=story.approver.account).username
    page = bundle["report.html"].decode()
    assert retired not in page and f"<td>{row['approved_by'][0]}</td><td>approver</td>" in page


@pytest.mark.parametrize("side", ["start", "end"])
def test_a_range_cannot_claim_a_longer_period_than_it_holds(period, side):
    bundle, _ = period
    scope = json.loads(bundle["manifest.json"])["scope"] | {side: None}
    assert (SYSTEM, None, "tree") in bundle.sign_again(scope=scope).findings()


def test_an_earlier_checkpoint_is_checked_by_the_range_or_by_a_proof(period):
    bundle, old = period
    with pytest.raises(UnreadableBundle, match=f"proof consistency {old.size} "):
        bundle.verdict(KeptCheckpoint(old.note))
    proof = proofs.consistency(old.size, bundle.verdict().at.size)
    assert (
        bundle.findings(KeptCheckpoint(old.note, proof))
        == Bundle.of().findings(KeptCheckpoint(old.note))
        == []
    )


def test_a_later_checkpoint_is_no_alarm_and_is_checked_by_a_proof(own):
    bundle, later = Bundle.of(), sealer.seal("command")
    size = bundle.verdict().at.size
    with pytest.raises(UnreadableBundle, match=f"went back.*proof consistency {size} {later.size}"):
        bundle.verdict(KeptCheckpoint(later.note))
    assert bundle.findings(KeptCheckpoint(later.note, proofs.consistency(size, later.size))) == []
    wrong = proofs.consistency(size - 1, later.size).replace(f"old {size - 1}", f"old {size}")
    assert bundle.findings(KeptCheckpoint(later.note, wrong)) == [(SYSTEM, None, "checkpoint")]


def test_a_log_that_its_owner_rewrote_does_not_extend_what_the_auditor_kept(own):
    backup, home = (
        own.back_up(),
        {path: path.read_bytes() for path in own.home.glob("*.checkpoint")},
    )
    writer.record("command", f.LogHeartbeat())
    kept = sealer.seal("command")
    own.restore(backup)
    for path, content in home.items():
        path.write_bytes(content)
    bundle = Bundle.of()
    assert (bundle.findings(), bundle.findings(KeptCheckpoint(kept.note))) == (
        [],
        [(SYSTEM, None, "checkpoint")],
    )


def test_bundles_from_before_and_after_a_rotation_verify_with_the_first_key(own):
    before = Bundle.of()
    rotation.rotate_signing(COMMAND_LINE), rotation.rotate_encryption(COMMAND_LINE)
    after = Bundle.of()
    assert before.findings() == after.findings(KeptCheckpoint(before["checkpoint"].decode())) == []
    assert after.verdict().at.key != before.verdict().at.key


def test_a_limited_auditor_gets_an_extract_with_nothing_of_other_agents(story, own):
    other, stranger = (
        story.shop.agent.replace("shop", "stubborn"),
        actor("operator", agents=["payroll"]),
    )
    hidden, _ = actions.start(COMMAND_LINE, other, {"order": "hidden", "tool": "plain"})
    auditor = actor("auditor", agents=[story.shop.agent])
    bundle = Bundle.of(auditor)
    verdict = bundle.verdict()
    assert (verdict.found.damage, verdict.found.tasks) == ([], 5)
    assert "Completeness is not proven" in bundle["report.html"].decode()
    for private in (hidden, other, "payroll", stranger.account, "default = "):
        assert not any(str(private).encode() in content for content in bundle.values()), private
    with pytest.raises(Invalid, match="no agent"):
        requests.prepare(auditor, agents=[other])
    with pytest.raises(Forbidden):
        requests.prepare(actor("admin"))


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("01/02/2026", None, "Write a day"),
        ("2026-03-31T17:00", None, "with its offset"),
        ("2026-02-30", None, "cannot be"),
        (None, "9999-12-31", "cannot be"),
        ("2026-03-31", "2026-03-30", "ends before it starts"),
    ],
)
def test_a_period_is_never_guessed_at(ledger, start, end, message):
    with pytest.raises(Invalid, match=message):
        requests.prepare(actor("auditor"), start, end)


@pytest.mark.parametrize("day", ["2001-01-01", "2999-01-01"])
def test_a_period_with_no_events_is_proven_empty(own, day):
    verdict = Bundle.of(start=day, end=day).verdict()
    assert (verdict.found.damage, verdict.found.events) == ([], 0)
    assert verdict.manifest.scope.end - verdict.manifest.scope.start == timedelta(days=1)


def test_the_manual_is_enough_to_check_a_bundle_without_this_projects_code(own):
    def sha(*pieces):
        return hashlib.sha256(b"".join(pieces)).digest()

    def root(leaves):
        split = 1 << max((len(leaves) - 1).bit_length() - 1, 0)
        return sha(b"\1", root(leaves[:split]), root(leaves[split:])) if leaves[1:] else leaves[0]

    def signed(note):
        text, line = note.split(b"\n\n")
        key = base64.b64decode(keyfile.keys().signers[0].verifier.split("+", 2)[2])[1:]
        Ed25519PublicKey.from_public_bytes(key).verify(
            base64.b64decode(line.split()[2])[4:], text + b"\n"
        )
        return text.split(b"\n")

    def commitment(line, field):
        return hmac.new(bytes.fromhex(line["salt"]), line[field].encode(), "sha256").hexdigest()

    bundle = Bundle.of()
    leaves, (_, size, signed_root) = (
        bundle["headers.jsonl"].splitlines(),
        signed(bundle["checkpoint"]),
    )
    assert (len(leaves), root([sha(b"\0", leaf) for leaf in leaves])) == (
        int(size),
        base64.b64decode(signed_root),
    )
    assert signed(bundle["manifest.sig"])[1].decode() == sha(bundle["manifest.json"]).hex()
    bodies = {(line["chain"], line["seq"]): line for line in bundle.records("bodies.jsonl")}
    parts = {commitment(line, "content") for line in bundle.records("parts.jsonl")}
    for header in map(json.loads, leaves):
        body = bodies[header["task"] or str(SYSTEM), header["seq"]]
        assert commitment(body, "facts") == header["body"]
        assert set(json.loads(body["facts"])["parts"].values()) <= parts
