"""Each alteration is signed again with the real key, so the log alone has to catch it."""

import json
from uuid import UUID, uuid4

import pytest

from ledger.format import events, parallel, records
from ledger.format import facts as f
from ledger.format.bundle import verifier
from ledger.format.bundle.archive import Archive, UnreadableBundle
from ledger.format.bundle.layout import BODIES, CHAINS, EVIDENCE, HALVES, HEADERS, PARTS, PROOFS
from ledger.format.events import SYSTEM, ChainEnd
from ledger.models import Unsealed
from ledger.store import clock, keyfile, reading, writer
from ledger.store.pieces import Pieces
from tests.ledger.exports.support import Bundle
from tests.support.tasks import insert_event, tamper

pytestmark = pytest.mark.slow


def header(lines, task, seq):
    return next(line for line in lines if (line["task"], line["seq"]) == (str(task), seq))


def change_a_byte(bundle, task):
    bundle.edit(HEADERS, lambda lines: header(lines, task, 3).update(actor="worker:x") or lines)


def change_a_body(bundle, task):
    def change(line):
        own = (line["chain"], line["seq"]) == (str(task), 3)
        return line | {"facts": line["facts"] + " "} if own else line

    bundle.edit(BODIES, lambda lines: list(map(change, lines)))


def change_a_part(bundle, task):
    bundle.edit(
        PARTS, lambda lines: [p | {"content": "1"} if p["chain"] == str(task) else p for p in lines]
    )


def delete_an_event(bundle, task):
    bundle.drop(task, [HEADERS, BODIES], lambda line: line["seq"] == 3)


def cut_the_tail(bundle, task):
    bundle.drop(task, [HEADERS, BODIES], lambda line: line["seq"] > 3)


def delete_the_task(bundle, task):
    bundle.drop(task, [HEADERS, BODIES, PARTS])


def swap_two_events(bundle, task):
    def swap(lines):
        one, two = (lines.index(header(lines, task, seq)) for seq in (3, 4))
        lines[one], lines[two] = lines[two], lines[one]
        return lines

    bundle.edit(HEADERS, swap)


def recompute_the_chain(bundle, task):
    def recompute(lines):
        hash = None
        for line in (line for line in lines if line["task"] == str(task)):
            line["prev"], line["at"] = hash, "2" + line["at"][1:-7] + "000000Z"
            hash = events.leaf_hash(json.dumps(line, separators=(",", ":")).encode())
        return lines

    bundle.edit(HEADERS, recompute)


def withhold_a_body(bundle, task):
    bundle.drop(task, [BODIES], lambda line: line["seq"] == 3)


def withhold_the_task(bundle, task):
    bundle.drop(task, [BODIES, PARTS, CHAINS])


def erase_with_no_record(bundle, task):
    bundle.drop(task, [PARTS])


@pytest.mark.parametrize(
    ("alter", "kind"),
    [
        (change_a_byte, "forged"),
        (change_a_body, "body"),
        (change_a_part, "part"),
        (delete_an_event, "missing"),
        (cut_the_tail, "truncated"),
        (delete_the_task, "deleted"),
        (swap_two_events, "reordered"),
        (recompute_the_chain, "rewritten"),
        (withhold_a_body, "withheld"),
        (withhold_the_task, "withheld"),
        (erase_with_no_record, "unerased"),
    ],
)
def test_each_alteration_is_caught_and_told_apart(story, own, alter, kind):
    task = story.gated.id
    alter(complete := Bundle.of(), task)
    alter(extract := Bundle.of(task=task), task)
    for bundle in (complete.sign_again(), extract):
        assert [(chain, k) for chain, _, k in bundle.findings() if k != "tree"] == [(task, kind)]


def test_a_task_removed_without_a_trace_breaks_the_root(story, own):
    bundle = Bundle.of()
    bundle.drop(story.gated.id, EVIDENCE[1:])
    assert bundle.sign_again().findings() == [(SYSTEM, None, "tree")]


@pytest.mark.parametrize("scope", [{"agents": []}, {"agents": ["a, b"]}, {"task": str(uuid4())}])
def test_a_scope_that_would_read_as_more_than_it_matches_is_refused(own, scope):
    with pytest.raises(UnreadableBundle, match="not a bundle's manifest"):
        Bundle.of().sign_again(scope=scope).verdict()


def test_the_arguments_of_a_call_that_was_asked_for_before_the_period_are_owed(story, own):
    bundle, intent = Bundle.of(start=story.before_vote.isoformat()), story.gated.intent
    assert bundle.findings() == []
    bundle.drop(intent.task, [PARTS], lambda line: line["commitment"] == intent.arguments)
    assert bundle.sign_again().findings() == [(intent.task, intent.seq, "unerased")]


def test_a_piece_of_a_part_is_owed(story, own):
    def add(draft):
        draft.add(
            f.NoteRecorded(address="0/9"), text=Pieces().pack(draft, b'["%s"]' % (b"x" * 300))
        )

    writer.append(writer.FromTables(task := story.pending.id), "command", add)
    since = clock.now().isoformat()
    again = f.NoteRecorded(
        address="0/10", parts={"text": story.pending.events()[-1].facts.parts["text"]}
    )
    writer.append(writer.FromTables(task), "command", lambda draft: draft.add(again))
    bundle = Bundle.of(start=since)
    assert bundle.findings() == []
    bundle.drop(task, [PARTS], lambda line: "xxx" in line["content"])
    assert bundle.sign_again().findings() == [(task, None, "unerased")]


def test_an_extract_needs_its_proofs(story, own):
    bundle = Bundle.of(task=story.gated.id)
    bundle.drop(story.gated.id, [PROOFS])
    assert bundle.sign_again().findings() == [(story.gated.id, 1, "unsealed")]


def test_a_grant_of_a_role_cannot_be_left_out_of_a_complete_bundle(story, own):
    bundle = Bundle.of(agents=[story.shop.agent])
    seq = reading.system_events(["role.granted"])[0].header.seq
    bundle.drop(SYSTEM, [BODIES], lambda line: line["seq"] == seq)
    assert bundle.sign_again().findings() == [(SYSTEM, seq, "withheld")]


@pytest.mark.parametrize("name", ["report.html", "effects.csv", "effects.jsonl"])
def test_an_edited_report_is_caught(own, name):
    bundle = Bundle.of()
    bundle[name] = bundle[name].replace(b"doubt", b"order")
    [damage] = bundle.verdict().found.damage
    assert (damage.kind, name in str(damage)) == ("file", True)


def rewrite(task, change):
    """A copy of the task, its events changed and then sealed by someone who holds the keys."""
    end = ChainEnd(uuid4())
    for old in change(task.events()):
        said = records.fields(old.header, "at", "actor", "agent", "ref", "action")
        facts = old.facts
        new, row = events.make(keyfile.keys(), end, facts, **said)
        copies = {name: said[name] for name in ("at", "actor", "agent")}
        insert_event(end.chain, type=facts.TYPE, **row._asdict(), **copies)
        Unsealed.objects.create(chain=end.chain, seq=row.seq)
        end = ChainEnd(end.chain, row.seq, new.hash)
    return end.chain


def without(*types):
    return lambda found: [event for event in found if event.header.type not in types]


def twice(type):
    return lambda found: [e for event in found for e in [event] * (1 + (event.header.type == type))]


def approval_spent_again(found):
    call = [e for e in found if isinstance(e.facts, f.AttemptStarted)]
    again = events.Event(call[0].header, records.replace(call[0].facts, attempt=2), "")
    return [*found[:-1], again]


def vote_for_another_action(found):
    def change(event):
        said = records.replace(event.header, action="0" * 64)
        return events.Event(said, event.facts, "") if event.header.type == "vote.cast" else event

    return list(map(change, found))


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (without("intent.created"), "its intent was never created"),
        (without("vote.cast"), "votes are missing"),
        (without("vote.cast", "approval.granted"), "awaiting_approval"),
        (twice("vote.cast"), "they already voted"),
        (vote_for_another_action, "another action"),
        (approval_spent_again, "the intent is succeeded"),
    ],
)
def test_sealed_events_that_break_a_promise_are_caught(story, own, change, why):
    forged = rewrite(story.gated, change)
    [damage] = Bundle.of().verdict().found.damage
    assert (damage.chain, damage.kind, why in str(damage)) == (forged, "meaning", True)


def test_a_sealed_erasure_excuses_its_parts_and_is_listed(story, own):
    task, erased = story.plain.id, f.PartsErased(request=uuid4(), why="request")
    asked = f.ErasureRequested(request=erased.request, task=task, tasks=1, erased=1)
    writer.record("command", asked, reason=b'"Asked for."')
    writer.append(writer.FromTables(task), "command", lambda draft: draft.add(erased))
    tamper("DELETE FROM ledger_part WHERE chain = %s", task)
    for bundle in (Bundle.of(), Bundle.of(task=task, end=story.before_vote.isoformat())):
        verdict = bundle.verdict()
        assert (verdict.found.damage, verdict.counts["erased"]) == ([], 1)
        [row] = [row for row in bundle.records("effects.jsonl") if row["task"] == str(task)]
        assert (row["omitted"]["arguments"], row["outcome"]) == ("erased", "succeeded")


def test_a_secret_part_stays_behind_and_the_bundle_verifies(story, own):
    parts = {"secret:token": b'"hunter2"', "text": b'"in the open"'}
    note = f.NoteRecorded(address="0/9")
    writer.append(writer.FromTables(story.pending.id), "command", lambda d: d.add(note, **parts))
    bundle = Bundle.of()
    assert bundle.findings() == []
    assert b"in the open" in bundle[PARTS]
    assert not any(b"hunter2" in content for content in bundle.values())


def test_two_processes_agree_with_one_and_miss_nothing_in_either_half(own, tmp_path, monkeypatch):
    def verdict(bundle):
        (path := tmp_path / "bundle.zip").write_bytes(bundle.zipped())
        return verifier.verify(Archive(path), [keyfile.keys().signers[0].key])

    created, ids = f.TaskCreated(version="1"), [UUID(digit * 32) for digit in "78"]
    for id in ids:
        writer.create(id, "command", "idle", lambda draft: draft.add(created, input=b"{}"))
    monkeypatch.setattr(parallel, "is_worth_it", lambda events: True)
    bundle, examine, examined = Bundle.of(), verifier._examine, []
    whole = bundle.verdict()
    monkeypatch.setattr(verifier, "_examine", lambda *a: examined.append(a[4]) or examine(*a))
    assert verdict(bundle) == whole
    assert (whole.found.count, examined) == (0, [HALVES[0]])
    erased = f.PartsErased(request=uuid4(), why="request")
    for facts in (f.TaskKilled(), erased):
        writer.append(writer.FromTables(ids[1]), "command", lambda d, facts=facts: d.add(facts))
    assert [d.kind for d in verdict(Bundle.of()).found.damage] == ["unauthorised"]
    for id in ids:
        change_a_part(altered := Bundle(bundle), id)
        assert [(d.chain, d.kind) for d in verdict(altered.sign_again()).found.damage] == [
            (id, "part")
        ]
