"""What a release stored opens whole in every later one."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest
from standardwebhooks import Webhook

from ledger.format.state import WaitingFor
from tests.console.notifications.servers import Receiver
from tests.release.filling import give_verdict
from tests.release.site import Site
from tests.support.waiting import until

FOLDERS = sorted(Path(__file__).with_name("frozen").glob("[0-9]*"), key=lambda f: int(f.name))
CASES = [
    *("done", "erased", "approval", "secret", "key", "follower", "doubt", "stop", "timer"),
    *("signal", "question", "children", "child", "turn", "turn 1", "turn 2", "budget", "paused"),
    *("remote", "flight", "queued", "unsealed"),
    *("found", "approved", "edited", "rejected", "resolved", "signalled"),
]
EFFECTS = [
    *(f"{name} {when}" for name in CASES for when in ("before", "after")),
    *("approval", "remote", "secret with the password", "shared", "doubt", "stop", "flight"),
    *("answer", "undo before", "undo", "undo undo", "killed before", "counter after 1"),
    *("found", "approved", "edited anew", "rejected", "resolved"),
]
each_format = pytest.mark.parametrize("frozen", FOLDERS, ids=lambda folder: folder.name)


def credentials(frozen):
    return json.loads((frozen / "test-credentials.json").read_text())


@each_format
def test_its_bundle_verifies_and_gives_the_rows_that_it_has(frozen, installation, tmp_path):
    flags = ("--key", credentials(frozen)["key"], "--report", tmp_path / "report")
    done = installation.run("verify", frozen / "bundle.zip", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "written from the evidence" in done.stdout and "DIFFERS" not in done.stdout
    rows = (tmp_path / "report" / "effects.jsonl").read_text().splitlines()
    assert any(isinstance(json.loads(row)["arguments"], dict) for row in rows)


@pytest.mark.slow
@each_format
def test_its_database_upgrades_and_every_task_finishes_with_each_effect_once(frozen, tmp_path):
    shutil.copytree(frozen, folder := tmp_path / "site")
    tokens = credentials(frozen)["tokens"]
    # The upgrade comes with a new prompt, which blocks none of the tasks that were left waiting.
    source = folder / "agents.py"
    source.write_text(source.read_text().replace("A long message.", "A longer message."))
    with Site.at(folder) as site:
        site.postgres("pg_restore", "--single-transaction", "database.dump")
        site.run("migrate")
        site.run("verify")
        states = site.sql("SELECT coalesce(waiting_for, status) FROM ledger_task")
        if frozen == FOLDERS[-1]:
            unfinished = {*get_args(WaitingFor), "queued", "running", "paused", "blocked"}
            # The first release had no turns in a conversation to wait for.
            assert {state for (state,) in states} >= unfinished - {"conversation"}
        site.start()
        api, *approvers = (site.client(tokens[name]) for name in ("operator", "first", "second"))
        _see_the_schedule_tick(api)
        _do_what_people_must(api, approvers)
        site.enter_remote_task(tokens["remote"])
        until(lambda: not api.all("/tasks", status="unfinished"), "every task to end", 90)

        assert Counter(site.books) == Counter(EFFECTS)
        noted = "SELECT remote FROM ledger_event JOIN ledger_task task ON task.id = chain"
        assert set(site.sql(f"{noted} WHERE type = 'prompt.changed'")) == {(True,), (False,)}
        endings = Counter(t["status"] for t in api.all("/tasks") if t["agent"] != "ticker")
        assert endings == {"completed": len(CASES) + 1, "cancelled": 1, "killed": 1, "failed": 1}
        _see_the_webhook_sign(api, credentials(frozen)["hook"])
        assert "done@example.org" in site.run("hold", "list")
        site.run("verify")
        [kept] = (frozen / "home").glob("*.checkpoint")
        site.run("export", "later.zip")
        site.run("verify", "later.zip", "--key", credentials(frozen)["key"], "--checkpoint", kept)


@pytest.mark.slow
@each_format
def test_its_followers_lose_and_repeat_no_event_across_the_upgrade(frozen, tmp_path):
    shutil.copytree(frozen, folder := tmp_path / "site")
    figures = "SELECT agent, measure, times, amount FROM workers_tally WHERE seconds = 0"
    with Site.at(folder) as site:
        site.postgres("pg_restore", "--single-transaction", "database.dump")
        # One event that needs a notice is still in the outbox, and others are still unsealed.
        [(task, seq)] = site.sql("SELECT chain, seq FROM ledger_event WHERE type = 'task.failed'")
        site.sql(f"INSERT INTO notifications_outbox (chain, seq) VALUES ('{task}', {seq})")
        unsealed = site.sql("SELECT DISTINCT chain, seq FROM ledger_unsealed")
        site.sql("UPDATE notifications_webhook SET enabled = true, agents = NULL, kinds = NULL")
        site.sql("DELETE FROM notifications_delivery")
        waiting = site.sql("SELECT chain, seq FROM notifications_outbox")
        old = set(site.sql("SELECT chain, seq FROM ledger_event"))
        site.run("migrate")
        assert unsealed and set(site.sql("SELECT chain, seq FROM ledger_takenearly")) == {*unsealed}
        assert site.sql("SELECT chain, seq FROM notifications_outbox") == waiting

        follow = (
            "from console.startup import load_django; load_django()\n"
            "from console.notifications import outbox\n"
            "from ledger.sealing import sealer\n"
            "from workers.health import rollups\n"
            "outbox.drain(); sealer.seal('test'); outbox.drain()\n"
            "while rollups.advance(): pass"
        )
        subprocess.run([sys.executable, "-c", follow], check=True, env=site.commands.env)
        sent = site.sql("SELECT chain, seq FROM notifications_delivery WHERE account_id IS NULL")
        assert sent.count((task, seq)) == 1 and old.intersection(sent) <= set(waiting)
        assert not site.sql("SELECT chain FROM ledger_takenearly")
        continued = set(site.sql(figures))
        site.run("rebuild")
        assert continued and continued == set(site.sql(figures))


def _see_the_schedule_tick(api):
    [*_, task] = until(lambda: api.all("/tasks", agent="ticker", status="completed"), "a tick", 90)
    assert api.get(f"/tasks/{task['id']}")["result"] == "north"
    [schedule] = api.all("/schedules")
    api.post(f"/schedules/{schedule['id']}/pause")


def _see_the_webhook_sign(api, secret):
    [hook] = api.all("/webhooks")
    with closing(Receiver()) as receiver:
        api.send("PATCH", f"/webhooks/{hook['id']}", {"url": receiver.url, "enabled": True})
        api.post(f"/webhooks/{hook['id']}/test")
        # The notices of tasks that have just ended may come first.
        [request] = until(lambda: [r for r in receiver.requests if b"counterfoil.test" in r.body])
    assert Webhook(secret).verify(request.body, request.headers)["type"] == "counterfoil.test"


def _do_what_people_must(api, approvers):
    for approver in approvers:
        for request in approver.all("/approvals", inbox="true"):
            approver.post(f"/approvals/{request['id']}/approve", {"digest": request["digest"]})
    [doubt] = api.all("/intents", status="in_doubt", tool="dying")
    give_verdict(api, doubt["task"], "doubt")
    [question], [stop] = api.all("/questions", status="pending"), api.get("/stops")["results"]
    approvers[0].post(f"/questions/{question['id']}/answer", {"value": "answer"})
    api.post(f"/stops/{stop['id']}/lift", {"reason": "It is over."})
    [blocked], [paused] = (api.all("/tasks", status=status) for status in ("blocked", "paused"))
    api.post(f"/tasks/{blocked['id']}/budget", {"calls": 100})
    api.post(f"/tasks/{paused['id']}/resume")
    waiting = (task for task in api.all("/tasks") if task["waiting_for"] == "signal")
    for id in {paused["id"], *(task["id"] for task in waiting)}:
        api.post(f"/tasks/{id}/signals", {"name": "go"})
