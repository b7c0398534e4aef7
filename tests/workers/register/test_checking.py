"""A register that is behind says so, and one that was changed is found by `verify`."""

from uuid import uuid4

import pytest

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import requests as erasure
from ledger.models import FollowerCursor
from ledger.store import clock
from tests.support.ledgers import pass_days
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import tamper
from tests.support.waiting import unique
from tests.workers.register.support import catch_up, money, paid
from workers import actions
from workers.models import RegisterEntry, RegisterMark, RegisterTally
from workers.register import keeping, reports
from workers.register.reports import Period

pytestmark = pytest.mark.slow


def test_it_says_when_it_is_behind_or_damaged(own):
    client, days = signed_in("auditor"), {"since": "2020-01-01"}
    keeping.rebuild(COMMAND_LINE)
    assert "so these figures may be incomplete" in words(client.get("/audit/", days))
    catch_up()
    assert "incomplete" not in words(page := client.get("/audit/", days))
    assert "5 calls, 2 gated" in section(page, "effects")
    RegisterTally.objects.update(since="2021-01-01")
    assert "These figures are incomplete" in words(client.get("/audit/", days))
    keeping.rebuild(COMMAND_LINE), catch_up()
    assert section(client.get("/audit/", days), "effects") == section(page, "effects")


def test_an_unreadable_event_is_reported_in_its_own_period_after_a_later_rebuild(story, own):
    days = Period.of("2020-01-01", str(clock.now().date()))
    catch_up()
    assert not reports.report(COMMAND_LINE, days).is_damaged
    sql = "UPDATE ledger_event SET tag = salt WHERE chain = %s AND type = 'intent.succeeded'"
    tamper(sql, story.plain.id)
    pass_days(3)
    keeping.rebuild(COMMAND_LINE)
    while keeping.advance():
        pass
    assert reports.report(COMMAND_LINE, days).is_damaged


def findings():
    return " ".join(f"{damage} [{damage.kind}]" for damage in verify.verify().damage)


def put_back(model, rows):
    model.objects.all().delete()
    model.objects.bulk_create(rows)


def test_a_check_finds_each_way_to_mislead_through_the_register(story, own):
    catch_up()
    tables = RegisterEntry, RegisterMark, RegisterTally
    old = {model: list(model.objects.all()) for model in tables}
    actions.reverse(COMMAND_LINE, story.plain.intent.id, "It bounced.")
    paid(unique("payer"), money(5))
    assert findings() == ""  # It is only behind.
    cursor = FollowerCursor.objects.filter(follower="register")
    entry, tally = f"entry for call {story.plain.intent.id}", "has wrong counts or sums for agent"
    marks = "lists calls under the wrong figures"
    changes = [
        (lambda: put_back(RegisterTally, old[RegisterTally]), tally),
        (lambda: [put_back(model, rows) for model, rows in old.items()], entry),
        (lambda: RegisterTally.objects.filter(agent=story.plain.row.agent).delete(), tally),
        (lambda: RegisterTally.objects.update(encrypted=b"1:2:33"), tally),
        (lambda: RegisterMark.objects.filter(name="in_doubt").delete(), marks),
        (lambda: RegisterMark.objects.update(tool="other"), marks),
        (lambda: RegisterEntry.objects.filter(task=story.plain.id).update(task=uuid4()), entry),
        (lambda: [model.objects.all().delete() for model in tables], entry),
        (lambda: cursor.update(leaves=10**9), "cursor past the end of the log"),
    ]
    for change, said in changes:
        catch_up()
        assert findings() == ""
        change()
        assert said in (found := findings()) and "[table]" in found
        keeping.rebuild(COMMAND_LINE)


def test_a_check_finds_an_erased_amount_that_was_put_back(story, own):
    catch_up()
    old = {model: list(model.objects.all()) for model in (RegisterEntry, RegisterTally)}
    task = story.plain.id
    erasure.erase(COMMAND_LINE, "Asked.", erasure.preview(COMMAND_LINE, task).digest, task)
    assert findings() == ""
    for model, rows in old.items():
        put_back(model, rows)
    done = own.commands.run("verify")
    assert done.returncode == 1 and f"Task {task}: the register's entry" in done.stdout


def test_a_damaged_task_is_reported_once_and_not_for_its_entries_too(story, own):
    catch_up()
    sql = "UPDATE ledger_event SET tag = salt WHERE chain = %s AND type = 'intent.succeeded'"
    tamper(sql, story.plain.id)
    [damage] = verify.verify().damage
    assert (damage.chain, damage.kind) == (story.plain.id, "forged")
