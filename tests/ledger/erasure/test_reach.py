"""An erasure finds a subject wherever their data still is, and takes nobody else's."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.erasure import holds, marking, matching, purging, requests, retention
from ledger.errors import Conflict
from ledger.models import Chunk, Task
from ledger.sealing import sealer
from ledger.store import cases, clock
from ledger.store.database import query
from ledger.verify import rebuilding
from tests.ledger.erasure.support import erase, expire, exported, findings, holding, sweep
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.ledgers import pass_days
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run
from tests.support.waiting import unique
from workers import actions
from workers.models import Schedule
from workers.schedules import inputs, managing, ticking

pytestmark = pytest.mark.slow


def address():
    return unique("someone") + "@example.org"


def schedule_of(office, agent, **input):
    choices = managing.ScheduleChoices(cron="0 9 * * *", zone="UTC", input=input)
    schedule = managing.add(COMMAND_LINE, agent + office.suffix, unique("s"), choices)
    ticking.tick(schedule.id, "command", schedule.next_at + timedelta(seconds=1))
    schedule.refresh_from_db()
    return schedule, Run(schedule.last_task).reaches("completed")


def test_a_subject_is_found_and_held_through_a_parent_that_has_expired(office):
    parent = office.start_agent("labelled_parent", customer=(who := address())).reaches("completed")
    child, export = Task.objects.get(source=parent.id), exported()
    expire(parent.row.agent)
    assert holding(who) == {child.id}
    assert (export.get().status, Chunk.objects.filter(job__in=export).count()) == ("erased", 0)
    query("DELETE FROM ledger_tag")
    assert (rebuilding.rebuild(COMMAND_LINE).left.count, findings()) == (0, [])
    assert Bundle.of().findings() == []
    assert Api.holding("operator").get(f"/tasks/{parent.id}")["subjects"] == []

    hold = holds.place(COMMAND_LINE, "Matter 4.", subject=who)
    expire(child.agent)
    assert (hold.count_tasks(), child.id in holding(who)) == (2, True)
    holds.release(COMMAND_LINE, hold.facts.hold, "Settled.")
    erase(subject=who)
    hashed = cases.tag("subject", who)
    assert (holding(who), holding(hashed), findings()) == (set(), set(), [])
    assert not cases.tagged("subject", who).exists()


def test_a_child_is_found_when_its_expired_parent_kept_no_label(office, monkeypatch):
    parent = office.start_agent("labelled_parent", customer=(who := address())).reaches("completed")
    first_release = SimpleNamespace(Case=lambda **_: cases.Case(), index=cases.index)
    with monkeypatch.context() as patch:
        patch.setattr(marking, "cases", first_release)
        expire(parent.row.agent)
    assert holding(who) and not cases.tagged("subject", who).exists()
    erase(subject=who)
    assert (holding(who), findings()) == (set(), [])


def test_retention_leaves_time_to_download_a_new_export(office):
    task = office.start_agent("echo", data=address()).reaches("completed")
    retention.set_period(COMMAND_LINE, task.row.agent, 1, confirmed=True)
    export = exported()
    [(ahead,)] = query("SELECT ledger_now() - clock_timestamp()")
    pass_days(ahead / timedelta(days=1) + 1.01)  # The task expired a quarter of an hour ago.
    half_an_hour_ago = clock.now() - timedelta(minutes=30)
    export.update(created_at=half_an_hour_ago, ended_at=half_an_hour_ago)
    sweep()
    assert task.row.erased_at is None
    export.update(ended_at=clock.now() - retention.TIME_TO_DOWNLOAD)
    sweep(), sealer.seal("command"), purging.purge()
    retention.set_period(COMMAND_LINE, task.row.agent, None)
    assert (bool(task.row.erased_at), export.get().status) == (True, "erased")


@pytest.mark.parametrize("short", [False, True])
def test_a_result_that_ancestors_passed_on_goes_from_each(office, short):
    number = unique("n")
    eldest = office.start_agent("overview", number=number, depth=2, short=short)
    text = '"flu"' if short else f"ailment of {number}"
    assert eldest.result() and len(holding(text)) == 4
    erase(subject=f"{number}@example.org")
    assert (holding(text), findings()) == (set(), [])
    assert eldest.id in holding(number)  # Its own input is no copy.


def test_a_field_is_followed_into_calls_children_and_memory_and_no_further(office, order):
    other, number = unique("n"), unique("n")
    parent = office.start_agent("round_of_wards", order=order, numbers=[other, number])
    parent.reaches("completed")
    reader = office.start_agent("recalling", key=number).reaches("completed")
    assert len(everywhere := holding(f"ailment of {number}")) == 4 and reader.id in everywhere
    others = holding(f"ailment of {other}")
    erase(subject=f"{number}@example.org")
    assert (holding(f"ailment of {number}"), findings()) == (set(), [])
    assert holding(f"ailment of {other}") == others
    assert parent.id in holding("Next is the general medicine ward")


def test_a_parent_s_input_goes_if_it_names_the_subject_and_a_longer_address_stays(office):
    who = address()
    parent = office.start_agent("handing_down", customers=[who.upper(), f"jo{who}"])
    parent.reaches("completed")
    erase(subject=who)
    assert holding(who.upper()) == set()
    assert len(holding(f"jo{who}")) == 2
    assert (parent.outcome, findings()) == ("all done", [])


@pytest.mark.parametrize(
    ("subject", "stored", "found"),
    [
        ("ann@example.org", rb'"Dear\nAnn@example.org."', True),
        ("ann@example.org", b'{"ann@example.org":1}', True),
        ("ann@example.org", b'"jo.ann@example.org"', False),
        ("ann@example.org", b'"ann@example.org.uk"', False),
        ("customer", b'{"customer":"x"}', False),
        ("c-17", b'["c-17"]', True),
        ("17", b'{"17":"room 17","n":17}', False),
    ],
)
def test_a_subject_counts_only_as_a_whole(subject, stored, found):
    assert matching.occurs(matching.pattern(subject), matching.text_of(stored)) == found


def test_a_schedule_loses_its_input_and_stays_paused_until_it_has_another(office):
    schedule, _ = schedule_of(office, "digest", customer=(who := address()))
    neighbour, _ = schedule_of(office, "digest", customer=f"jo{who}")
    assert [s.id for s in requests.preview(COMMAND_LINE, subject=who).schedules] == [schedule.id]
    erase(subject=who)
    schedule.refresh_from_db()
    assert (inputs.load(schedule), schedule.next_at, findings()) == ({}, None, [])
    assert inputs.load(Schedule.objects.get(id=neighbour.id)) == {"customer": f"jo{who}"}
    assert "It was erased" in words(signed_in("admin").get(f"/schedules/{schedule.id}/"))
    assert "erased the input of schedule" in words(signed_in("admin").get("/audit/events/"))
    with pytest.raises(Conflict, match="Give it a new one"):
        managing.resume(COMMAND_LINE, schedule.id)
    managing.change(COMMAND_LINE, schedule.id, managing.ScheduleChoices(input={}))
    assert managing.resume(COMMAND_LINE, schedule.id).next_at


def test_a_schedule_s_unlabelled_tasks_go_with_it_unless_a_hold_covers_it(office):
    schedule, task = schedule_of(office, "echo", data=(who := address()))
    hold = holds.place(COMMAND_LINE, "Matter 4.", subject=who)
    with pytest.raises(Conflict, match=f"Schedule {schedule.name} is under legal hold"):
        erase(subject=who)
    holds.release(COMMAND_LINE, hold.facts.hold, "Settled.")
    assert task.id in holding(who)
    erase(subject=who)
    assert holding(who) == set()


def test_a_schedule_that_does_not_name_the_subject_is_listed_and_left(office):
    schedule, _ = schedule_of(office, "regional", region=(region := unique("south")))
    plan = requests.preview(COMMAND_LINE, subject=region[::-1])
    assert (plan.schedules, [s.id for s in plan.kept_schedules]) == ([], [schedule.id])


def test_a_result_that_a_retry_reused_goes_too(office, tmp_path):
    number, path = unique("n"), tmp_path / "mended"
    parent = office.start_agent("second_try", number=number, path=str(path)).reaches("failed")
    path.touch(), actions.retry(COMMAND_LINE, parent.id)
    assert parent.result()["diagnosis"] == f"ailment of {number}"
    assert "call.reused" in parent.types()
    erase(subject=f"{number}@example.org")
    assert (holding(f"ailment of {number}"), findings()) == (set(), [])


def test_a_word_that_every_child_returns_takes_nobody_elses_payloads(office):
    first, second = address(), address()
    parent = office.start_agent("all_verdicts", customers=[first, second]).reaches("completed")
    erase(subject=first)
    assert (holding(first), holding(f"The claim of {second}")) == (set(), {parent.id})
