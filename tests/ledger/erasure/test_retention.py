"""Retention and holds, through the API, the pages, the command line and a real watchdog."""

from uuid import UUID

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.erasure import retention
from ledger.models import Purge, Task
from tests.ledger.erasure.support import OWN, SUBJECT, findings, holding, sweep
from tests.support.api import Api
from tests.support.ledgers import pass_days
from tests.support.signed_in import hidden, section, signed_in, words
from tests.support.tasks import tamper
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def erased():
    return set(Task.objects.exclude(erased_at=None).values_list("id", flat=True))


def test_a_watchdog_erases_what_has_expired_and_is_not_held(tale, copy):
    admin, agent = Api.holding("admin"), tale.stranger.row.agent
    admin.post("/retention", {"agent": agent, "days": 30})
    assert {"agent": agent, "days": 30} in admin.all("/retention")
    hold = admin.post("/holds", {"subject": SUBJECT, "reason": "Matter 4."})
    assert admin.post("/holds", {"subject": SUBJECT, "reason": "Matter 4."}) == hold
    pass_days(29), sweep()
    assert erased() == set()

    pass_days(31)
    watchdog = copy.commands.watchdog()
    until(lambda: erased() and not Purge.objects.exists())
    watchdog.stop()
    assert erased() == {tale.stranger.id}  # The same agent's other task is a held one's child.
    assert tale.stranger.id not in holding(OWN)
    assert admin.post(f"/holds/{hold['id']}/release", {"reason": "Settled."}) == hold
    sweep()
    assert (erased(), findings()) == ({tale.stranger.id, tale.child.id}, [])
    assert tale.main.id in holding(SUBJECT)


def test_retention_passes_over_doubt_damage_and_changed_tables(story, own, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 1)
    retention.set_period(COMMAND_LINE, story.shop.agent, 1)
    tamper("UPDATE ledger_task SET status_at = '2001-01-01' WHERE id = %s", story.plain.id)
    sweep()
    assert erased() == set()
    tamper("DELETE FROM ledger_part WHERE chain = %s", story.gated.id)
    pass_days(2), sweep()
    assert erased() == {story.settled.id}


def test_a_period_that_could_be_misread_is_refused(tale, copy):
    admin = signed_in("admin")
    for days in ("0", "-3", "1,000", "1.5", "week", "99999"):
        form = {"action": "retain", "agent": tale.main.row.agent, "days": days}
        page = admin.post("/audit/retention/", form)
        assert (page.status_code, f'value="{days}"' in page.text) == (400, True)
    assert retention.periods() == {}


def test_an_admin_shortens_retention_holds_and_erases_on_the_pages(tale, copy):
    pass_days(3)
    admin, here = signed_in("admin"), "/audit/retention/"
    form = {"action": "retain", "agent": tale.swapper.row.agent, "days": " 2 "}
    assert "over 2 days ago: 1." in words(admin.post(here, form))
    assert admin.post(here, form | {"confirmed": "on"}).status_code == 303

    scope = {"kind": "subject", "name": SUBJECT}
    admin.post(here, scope | {"action": "hold", "reason": "<b>Matter 4</b>"})
    assert f"about {SUBJECT} &lt;b&gt;Matter 4" in section(admin.get(here), "holds")
    assert "is under legal hold" in words(admin.post("/audit/erase/", scope))
    admin.post(here, {"action": "release", "hold": hidden(admin.get(here), "hold"), "reason": "-"})

    form = scope | {"digest": hidden(admin.post("/audit/erase/", scope), "digest")}
    assert "Say why" in words(admin.post("/audit/erase/", form))
    assert admin.post("/audit/erase/", form | {"reason": "Request 17."}).status_code == 303
    assert admin.post("/audit/erase/", form | {"reason": "Request 17."}).status_code == 409
    assert "Erased A data subject: Request 17." in section(admin.get(here), "erasures")
    assert holding(SUBJECT) == set()


def test_the_api_and_the_command_line_preview_and_erase(tale, copy):
    admin, scope = Api.holding("admin"), {"task": str(tale.stranger.id)}
    admin.refused(400, "invalid_scope", "POST", "/erasures/preview", {})
    admin.refused(400, "invalid_scope", "POST", "/erasures/preview", {"subject": " "})
    plan = admin.post("/erasures/preview", scope)
    done = admin.post("/erasures", scope | {"digest": plan["digest"], "reason": "A mistake."})
    assert (done["status"], done["payloads"]) == ("erased", plan["payloads"])

    run = copy.commands.run
    assert str(tale.borrowers_fork.id) in run("erase", "--subject", SUBJECT).stdout
    assert holding(SUBJECT)
    run("erase", "--subject", SUBJECT, "--confirm", "--reason", "Request 17.")
    assert holding(SUBJECT) == set()
    assert [e["reason"] for e in admin.all("/erasures", limit=1)] == ["Request 17.", "A mistake."]
    run("hold", "place", "--task", str(tale.swapper.id)[:8], "--reason", "Matter 4.")
    assert [hold["task"] for hold in admin.all("/holds")] == [str(tale.swapper.id)]
    run("retention", "set", tale.main.row.agent, "--days", "90")
    assert retention.periods() == {tale.main.row.agent: 90}


def test_the_start_of_an_id_names_a_task_only_if_it_names_one(tale, copy):
    start, run = str(tale.stranger.id)[:8], copy.commands.run
    assert str(tale.stranger.id) in run("erase", "--task", f" {start.upper()}").stdout
    twin = Task.objects.get(id=tale.stranger.id)
    twin.id = UUID(start.ljust(32, "0"))
    twin.save(force_insert=True)
    for given, why in [
        (start, f"Give the whole id: {twin.id}, {tale.stranger.id}"),
        (start[:7], "or its first 8 characters"),
        (f"{start}{'f' * 16}", "There is no task"),
    ]:
        refused = run("erase", "--task", given, "--confirm", "--reason", "Request 18.")
        assert (refused.returncode > 0, why in refused.stderr) == (True, True), refused.stderr
    assert erased() == set()


def test_a_bulk_verdict_settles_only_calls_that_its_confirmation_names(story, own):
    form = {"action": "fail", "all": "yes", "confirm": "yes", "reason": "Checked."}
    assert "Nothing has changed yet" in words(signed_in("operator").post("/intents/bulk/", form))
    assert story.doubted.intent.status == "in_doubt"
