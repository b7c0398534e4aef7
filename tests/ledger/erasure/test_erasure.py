"""Erasure on request, checked by decrypting everything that is left."""

import subprocess

import pytest
from django.db import DatabaseError, transaction

from ledger import jobs
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import holds, purging, requests
from ledger.errors import Conflict
from ledger.exports import writing
from ledger.format import facts as f
from ledger.models import Chunk, Part, Purge, Tag
from ledger.sealing import proofs, sealer
from ledger.store import reading, writer
from ledger.store.database import query
from ledger.verify import rebuilding
from tests.ledger.erasure.support import (
    DATA,
    OWN,
    SUBJECT,
    People,
    erase,
    exported,
    findings,
    holding,
)
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, actor, tamper
from workers import actions

pytestmark = pytest.mark.slow


def test_a_dump_holds_no_payload_in_clear(tale, copy):
    exported()
    holds.place(COMMAND_LINE, OWN, subject=SUBJECT)
    [(folder,)] = query("SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    dump = subprocess.check_output([f"{folder}/pg_dump", copy.conninfo])
    assert str(tale.main.id).encode() in dump
    assert len(holding(SUBJECT)) == 11
    for text in (SUBJECT, "private matter", OWN, tale.order):
        assert text.encode() not in dump
        assert text.encode().hex().encode() not in dump


def test_a_subject_is_erased_with_every_copy_and_all_proofs_hold(tale, copy):
    before, unrelated = exported(), exported(task=tale.stranger.id)
    holds.release(COMMAND_LINE, holds.place(COMMAND_LINE, "M", subject=SUBJECT).facts.hold, "Over")
    earlier, others = Bundle.of(), holding(OWN)
    plan = requests.preview(COMMAND_LINE, subject=f" {SUBJECT.upper()}")
    whole = (tale.main, tale.fork, tale.child, tale.reader, tale.other_reader)
    assert {e.task.id for e in plan.entries if e.only is None} == {task.id for task in whole}
    assert {e.task.id: e.why for e in plan.entries if e.only} == {
        tale.listener.id: "signal",
        tale.sender.id: "signal",
        tale.borrower.id: "key",
        tale.borrowers_fork.id: "inherited",
        tale.swapper.id: "memory",
    }
    stored = Part.objects.count()
    assert not requests.erase(COMMAND_LINE, "Request 17.", plan.digest, subject=SUBJECT).pending

    assert (holding(SUBJECT), holding("private matter"), holding(OWN)) == (set(), set(), others)
    assert Part.objects.count() == stored - plan.parts + 1
    assert not Tag.objects.exists()
    assert (plan.exports, before.get().status, unrelated.get().status) == (1, "erased", "succeeded")
    assert not Chunk.objects.filter(job__in=before).exists()
    assert findings() == earlier.findings() == []
    proofs.inclusion(COMMAND_LINE, tale.main.id, 1)
    for table in ("task", "intent", "question", "signal", "memory"):
        query(f"DELETE FROM ledger_{table}")
    assert (rebuilding.rebuild(COMMAND_LINE).left.count, findings()) == (0, [])

    verdict = (bundle := Bundle.of()).verdict()
    assert (verdict.found.damage, verdict.counts["erased"]) == ([], 11)
    assert b"Request 17." in bundle["report.html"]
    assert SUBJECT.encode() not in b"".join(bundle.values())
    assert Bundle.of(actor("auditor", agents=[tale.borrower.row.agent])).findings() == []


def test_pages_and_the_api_say_erased_and_never_damaged(tale, copy):
    main, part = tale.main, tale.main.row.input
    erase(task=main.id)
    browser, api = signed_in("operator"), Api.holding("operator")
    calls = [f"/intents/{main.intent.id}/", f"/approvals/{main.intent.approval}/"]
    for path in (f"/tasks/{main.id}/", f"/tasks/{tale.borrower.id}/", *calls):
        said = words(page := browser.get(path))
        assert (page.status_code, "was erased" in said, "altered" in said) == (200, True, False)
    assert "Its input was erased" in words(browser.get("/tasks/"))
    assert browser.get(f"/tasks/{main.id}/parts/{part}/").status_code == 409
    assert api.get(f"/tasks/{main.id}")["omitted"]["result"] == "erased"
    for task in (main, tale.borrower, tale.borrowers_fork):
        events = api.all(f"/tasks/{task.id}/events")
        assert {why for event in events for why in event["omitted"].values()} == {"erased"}
        api.refused(409, "erased", "POST", f"/tasks/{task.id}/fork", {"seq": task.row.seq})
    assert api.get(f"/tasks/{main.id}/state", seq=5)

    tamper("DELETE FROM ledger_part WHERE chain = %s", tale.borrower.id)
    assert api.get(f"/tasks/{tale.borrower.id}")["omitted"]["result"] == "damaged"


def test_keys_stay_in_force(tale, copy, target):
    people = tale.people
    people.commands = copy.commands
    people.worker()
    echo = ("echo" + people.suffix, {"data": DATA})
    first = Run.start(*echo, idempotency_key="once").reaches("completed")
    erase(subject=SUBJECT), erase(task=tale.swapper.id), erase(task=first.id)
    assert actions.start(COMMAND_LINE, *echo, "once") == (first.id, False)
    sent = len(target.requests[tale.order])
    result = people.start_agent("charger", order=tale.order).result()
    assert "has been erased" in result
    assert len(target.requests[tale.order]) == sent


def test_erasing_a_later_task_clears_its_starter_s_copies_and_names_what_stays(tale, copy):
    kept = {t: requests.preview(COMMAND_LINE, t.id).kept for t in (tale.fork, tale.reader)}
    assert kept == {tale.fork: [tale.main.row], tale.reader: [tale.other_reader.row]}
    erase(task=tale.child.id)
    for task in (tale.main, tale.fork):
        gone = {
            event.facts.name
            for event in reading.events_of(task.id)
            if reading.erased([(task.id, part) for part in event.facts.parts.values()])
            and "result" in event.facts.parts
            and isinstance(event.facts, f.CallFacts)
        }
        assert gone >= {"spawn", "join"} and "memory.set" not in gone
    assert (tale.main.row.erased_at, findings()) == (None, [])


def test_held_unfinished_and_doubted_tasks_are_refused_by_name(story, own):
    actions.kill(COMMAND_LINE, story.doubted.id, "Enough.")
    hold = holds.place(COMMAND_LINE, "Matter 4.", task=story.plain.id).facts.hold
    stored = Part.objects.count()
    for task, why in [
        (story.plain, f"is under legal hold {hold}"),
        (story.pending, "is waiting"),
        (story.doubted, "in doubt"),
    ]:
        with pytest.raises(Conflict, match=f"Task {task.id} .*{why}"):
            erase(task=task.id)
    assert Part.objects.count() == stored


def test_one_task_in_the_way_stops_all_and_so_does_a_stale_preview(tale, copy):
    seen, everywhere = requests.preview(COMMAND_LINE, subject=SUBJECT), holding(SUBJECT)
    hold = holds.place(COMMAND_LINE, "Matter 4.", agent=tale.listener.row.agent)
    with pytest.raises(Conflict, match=f"Task {tale.listener.id} is under legal hold"):
        erase(subject=SUBJECT)
    holds.release(COMMAND_LINE, hold.facts.hold, "Settled.")
    hold = holds.place(COMMAND_LINE, "Matter 5.", task=tale.main.id)
    with pytest.raises(Conflict, match=f"Task {tale.child.id} is under legal hold"):
        erase(task=tale.child.id)
    holds.release(COMMAND_LINE, hold.facts.hold, "Settled.")
    actions.describe(COMMAND_LINE, tale.stranger.id, {"subjects": [SUBJECT]})
    with pytest.raises(Conflict, match="not what that preview showed"):
        requests.erase(COMMAND_LINE, "Request 17.", seen.digest, subject=SUBJECT)
    assert holding(SUBJECT) > everywhere


def test_parts_go_only_once_sealed_and_what_comes_later_stays(tale, copy, monkeypatch):
    task = tale.stranger
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
        Part.objects.filter(chain=task.id).delete()
    with monkeypatch.context() as patch:
        patch.setattr(requests, "_finish", lambda actor: None)
        assert erase(task=task.id).pending
    purging.purge()
    assert task.id in holding(OWN)
    judged = f.ResultJudged(right=True)
    writer.append(writer.FromTables(task.id), "command", lambda d: d.add(judged, reason=b'"Late"'))
    sealer.seal("command")
    assert findings() == []

    Purge.objects.all().delete()
    assert findings() == [f"Task {task.id}: parts that were erased are still stored."]
    rebuilding.rebuild(COMMAND_LINE), purging.purge()
    assert (task.id in holding(OWN), holding("Late"), findings()) == (False, {task.id}, [])
    erase(task=task.id)
    assert holding("Late") == set()
    with pytest.raises(Conflict, match="erased already"):
        erase(task=task.id)


def test_an_export_that_read_the_parts_before_their_erasure_is_written_again(
    tale, copy, monkeypatch
):
    write = writing.write
    with monkeypatch.context() as patch:
        patch.setattr(writing, "write", lambda *a: (write(*a), erase(subject=SUBJECT))[0])
        job = exported()
    assert (job.get().status, Chunk.objects.count()) == ("queued", 0)
    jobs.run(job.get().id)
    _, content = jobs.download(actor("auditor"), job.get().id, "bundle.zip")
    assert SUBJECT.encode() not in b"".join(Bundle.unzipped(b"".join(content)).values())


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM ledger_tag WHERE kind = 'subject'",
        "INSERT INTO ledger_tag VALUES (gen_random_uuid(), 'label', 'x')",
        "UPDATE ledger_question SET answered_by = 'command'",
        "UPDATE ledger_signal SET taken = false",
        "UPDATE ledger_memory SET version = version + 7",
    ],
)
def test_verify_and_rebuild_cover_the_table(tale, copy, sql):
    tamper(sql)
    assert findings()
    assert (rebuilding.rebuild(COMMAND_LINE).left.count, findings()) == (0, [])


def test_a_period_s_bundle_has_the_pieces_that_earlier_events_brought(tale, copy):
    reply = tale.main.events("model.replied")[0]
    parts = Bundle.of(task=tale.main.id, start=reply.header.at.isoformat()).records("parts.jsonl")
    named = {text[:64] for part in parts for text in part["content"].split("\0")[1::2]}
    assert named and named <= {part["commitment"] for part in parts}


def test_a_failed_childs_error_goes_from_each_ancestor_that_it_failed(copy, target):
    people = People(copy.commands, target)
    people.worker()
    eldest = people.start_agent("ancestor", data="desrever", depth=2).reaches("failed")
    assert len(holding("reversed")) == 3
    erase(subject="kid@example.com")
    assert (holding("reversed"), findings()) == (set(), [])
    assert eldest.id in holding("desrever")
