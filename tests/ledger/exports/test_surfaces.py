"""Exports, checks, alarms and proofs through the API, the pages and a real watchdog."""

import hmac
from datetime import timedelta

import psutil
import pytest

from console.notifications import outbox
from console.notifications.models import Delivery
from ledger import jobs
from ledger.access import accounts, grants
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.format.tlog import checkpoints, merkle
from ledger.models import Chunk, Job
from ledger.sealing import alarms, sealer, tree
from ledger.store import keyfile, reading
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import actor, tamper
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_an_export_by_api_outlives_the_death_of_its_process(story, own):
    api = Api.holding("auditor")
    path = f"/exports/{api.post('/exports', {'agents': [story.shop.agent]}, 201)['id']}"
    api.refused(409, "not_ready", "GET", f"{path}/download")
    watchdog = psutil.Process(own.commands.watchdog().pid)
    until(watchdog.children)[0].kill()
    done = until(lambda: (export := api.get(path))["ended_at"] and export)
    assert (done["status"], done["progress"], done["findings"]) == ("succeeded", 1, 0)
    assert Job.objects.get().tries == 2
    bundle = Bundle.unzipped(api.send("GET", f"{path}/download").content)
    assert bundle.findings() == []
    assert api.send("GET", f"{path}/download", file="effects.csv").content == bundle["effects.csv"]
    assert len(reading.system_events(["export.downloaded"])) == 2
    assert not any(b"private-order" in bytes(chunk.ciphertext) for chunk in Chunk.objects.all())

    limited = Api.holding("auditor", agents=[story.shop.agent])
    limited.refused(404, "not_found", "GET", f"{path}/download")
    grants.grant(COMMAND_LINE, api.account, "auditor", story.shop.agent)
    grants.revoke(COMMAND_LINE, api.account, "auditor", None)
    api.refused(403, "forbidden", "GET", f"{path}/download")
    Job.objects.update(ended_at=Job.objects.get().ended_at - timedelta(days=8))
    jobs.prune()
    assert not Chunk.objects.exists()


def test_a_scheduled_check_raises_an_alarm_that_people_see_and_close(story, own):
    admin, viewer = signed_in("admin"), signed_in("viewer")
    accounts.set_email(COMMAND_LINE, admin.account, "admin@example.com")
    tamper("DELETE FROM ledger_event WHERE chain = %s AND seq = 2", story.plain.id)
    jobs.schedule_check("command", timedelta(days=1))
    assert not Job.objects.exists()
    jobs.schedule_check("command", timedelta(0))
    jobs.run(Job.objects.get().id)

    finding = f"Task {story.plain.id}, event 2: it is missing."
    assert finding in words(admin.get("/")) and finding not in words(viewer.get("/"))
    outbox.drain()
    assert Delivery.objects.get(kind="alarm").account == admin.account
    auditor = Api.holding("auditor")
    assert auditor.all("/checks")[0]["damage"] == [{"kind": "missing", "detail": finding}]
    [alarm] = auditor.all("/alarms")
    close = {"action": "close", "alarm": alarm["id"]}
    assert "Say what you found" in words(admin.post("/audit/integrity/", close))
    assert admin.post("/audit/integrity/", close | {"reason": "Known."}).status_code == 303
    assert alarms.in_force() == []
    chain = words(admin.get("/audit/events/"))
    assert "closed an integrity alarm" in chain and f"account {admin.account.username}" in chain


def test_proofs_and_the_feed_check_out_against_the_checkpoint(story, own):
    old, keys = tree.head(), [keyfile.keys().signers[0].key]
    auditor, viewer = Api.holding("auditor"), Api.holding("viewer")
    auditor.refused(
        409,
        "not_sealed",
        "GET",
        "/log/proof",
        seq=reading.system_events(["token.created"])[-1].header.seq,
    )
    sealer.seal("command")
    at = checkpoints.read(viewer.send("GET", "/checkpoint").text, keys)

    feed, frontier = auditor.all("/log/events", limit=20), merkle.Frontier()
    for event in feed:
        assert event["index"] == frontier.size
        assert (
            hmac.new(bytes.fromhex(event["salt"]), event["body"].encode(), "sha256").hexdigest()
            in event["leaf"]
        )
        frontier.append(merkle.leaf_hash(event["leaf"].encode()))
    assert (frontier.size, frontier.root) == (at.size, at.root)
    assert auditor.get("/log/events", start=at.size)["resume"] == at.size
    auditor.refused(409, "log_changed", "GET", "/log/events", origin="another")
    limited = Api.holding("auditor", agents=[story.shop.agent])
    assert limited.all("/log/events", limit=7) == [event for event in feed if event["task"]]

    event = next(e for e in feed if (e["task"], e["seq"]) == (str(story.gated.id), 4))
    proof = viewer.send("GET", f"/tasks/{story.gated.id}/proof", seq=4).text
    assert checkpoints.check_inclusion(proof, event["leaf"].encode(), keys) == (event["index"], at)
    page = signed_in("viewer").get(f"/tasks/{story.gated.id}/events/4/?get=proof")
    assert page.getvalue().decode() == proof
    size, path = checkpoints.read_consistency(
        viewer.send("GET", "/log/consistency", old=old.size).text
    )
    assert merkle.check_consistency(size, old.root, at.size, at.root, path)
    viewer.refused(400, "invalid_size", "GET", "/log/consistency", old=at.size + 1)


def test_opening_payloads_is_recorded_once_for_each_person_task_and_day(story, own):
    def opened():
        return [
            (e.header.actor, set(e.facts.tasks)) for e in reading.system_events(["payloads.opened"])
        ]

    task, auditor, operator = story.plain.id, signed_in("auditor"), Api.holding("operator")
    signed_in("viewer").get(f"/tasks/{task}/")
    for _ in range(2):
        auditor.get(f"/tasks/{task}/")
        operator.get(f"/tasks/{task}/events")
    assert opened() == [(actor_for(c.account).id, {task}) for c in (auditor, operator)]
    auditor.get("/tasks/")  # The list shows each input.
    assert len(opened()[-1][1]) == 4


def test_the_same_request_twice_is_one_export(own):
    auditor = actor("auditor")
    first, again = (jobs.start_export(auditor, "2020-01-01") for _ in range(2))
    assert first == again != jobs.start_export(auditor, "2020-01-02")
