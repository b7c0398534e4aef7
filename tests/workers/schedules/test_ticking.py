"""Most tests tell `tick` the time. Theirs is far ahead, so that no real watchdog joins in."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from approvals.requests import votes
from counterfoil import codec
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Forbidden
from ledger.models import Task
from ledger.store import clock, reading
from ledger.store.queries.watchdog import SCHEDULES
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, actor
from tests.support.waiting import until
from workers import actions
from workers.models import Schedule
from workers.schedules import managing, ticking
from workers.watchdog import duties

pytestmark = pytest.mark.slow

NOON = datetime(2090, 1, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def starting_at(first):
    """Schedules that are added or resumed meanwhile have this as their first tick."""
    return mock.patch.object(managing, "_first_tick", return_value=first)


def hourly(agent, first=NOON, **choices):
    choices = managing.ScheduleChoices("@hourly", "UTC", input={"region": "north"}, **choices)
    with starting_at(first):
        return managing.add(COMMAND_LINE, agent, "hourly", choices)


def tasks(schedule):
    return Task.objects.filter(starter=schedule.actor).order_by("created_at")


def ticks_run(schedule):
    inputs = (codec.decode(reading.part(task.id, task.input)) for task in tasks(schedule))
    return [datetime.fromisoformat(input["scheduled_at"]) for input in inputs]


def at(schedule, hours):
    """The hours after noon of all the ticks that have run, once a watchdog has looked then."""
    ticking.tick(schedule.id, "watchdog:test", NOON + hours * HOUR)
    return [(tick - NOON) / HOUR for tick in ticks_run(schedule)]


def skips(schedule):
    found = (event.facts for event in reading.system_events(["ticks.skipped"]))
    return [(facts.why, facts.count) for facts in found if facts.schedule == schedule.id]


@pytest.mark.parametrize(
    ("missed", "now", "run", "skipped"),
    [
        ("latest", -0.01, [], 0),
        ("latest", 3.5, [3], 3),
        ("all", 3.5, [0, 1, 2, 3], 0),
        ("all", 104, list(range(5, 105)), 5),
        ("skip", 3.5, [], 4),
        ("skip", 3.05, [3], 3),
    ],
)
def test_missed_ticks(agent, undone, missed, now, run, skipped):
    undone()
    schedule = hourly(agent, missed=missed, overlap="allow")
    assert at(schedule, now) == at(schedule, now) == run
    assert skips(schedule) == ([("missed", skipped)] if skipped else [])


def test_a_long_outage_is_worked_off_in_rounds(agent):
    schedule = hourly(agent)
    assert (at(schedule, 15_000), at(schedule, 15_000)) == ([], [15_000])
    assert sum(count for _, count in skips(schedule)) == 15_000


@pytest.mark.parametrize(
    ("overlap", "missed", "while_busy", "after"),
    [
        ("skip", "latest", [0], [0]),
        ("wait", "latest", [0], [0, 2]),
        ("wait", "all", [0], [0, 1]),
        ("allow", "latest", [0, 1, 2], [0, 1, 2]),
    ],
)
def test_overlaps(agent, overlap, missed, while_busy, after):
    schedule = hourly(agent, overlap=overlap, missed=missed)
    assert [at(schedule, hour) for hour in (0, 1, 2)][-1] == while_busy
    actions.kill(COMMAND_LINE, tasks(schedule)[0].id, "Done.")
    assert at(schedule, 2.5) == at(schedule, 2.5) == after
    assert skips(schedule).count(("overlap", 1)) == (2 if overlap == "skip" else 0)


def test_a_schedule_that_keeps_skipping_is_on_attention_until_a_tick_starts(agent):
    schedule, client = hourly(agent), signed_in("operator", agents=[agent])
    for hour in (0, 1, 2):
        at(schedule, hour)
    assert "ticks in a row" not in words(client.get("/"))
    at(schedule, 3)
    assert "Schedule hourly has skipped 3 ticks in a row" in words(client.get("/"))
    assert (
        client.post(f"/attention/skipping/{schedule.id}/", {"action": "claim"}).status_code == 303
    )
    actions.kill(COMMAND_LINE, tasks(schedule)[0].id, "Done.")
    at(schedule, 4)
    assert "ticks in a row" not in words(client.get("/"))


def test_a_tick_that_waits_gives_the_watchdog_nothing_to_do(agent, undone):
    undone()
    schedule = hourly(
        agent,
        clock.now().replace(minute=0, second=0, microsecond=0) - 3 * HOUR,
        overlap="wait",
        missed="all",
    )
    assert SCHEDULES in duties.look()[1]
    ticking.tick(schedule.id, "watchdog:test", clock.now())
    assert SCHEDULES not in duties.look()[1]


def test_a_row_that_is_set_back_repeats_nothing(agent):
    schedule = hourly(agent, overlap="allow")
    at(schedule, 0)
    Schedule.objects.filter(id=schedule.id).update(next_at=NOON)
    assert at(schedule, 0) == [0]


def test_a_row_that_is_moved_starts_no_task_between_ticks_or_before_the_first(agent):
    schedule = hourly(agent, overlap="allow", missed="all")
    for moved, now, run in ((-5, -0.5, []), (0.25, 0.5, [0]), (0.6, 0.75, [0])):
        Schedule.objects.filter(id=schedule.id).update(next_at=NOON + moved * HOUR)
        assert at(schedule, now) == run
    assert at(schedule, 1) == [0, 1]


@pytest.mark.parametrize("how", ["skipped", "paused"])
def test_a_row_that_is_set_back_starts_no_tick_that_was_passed_over(agent, how):
    schedule = hourly(agent, overlap="allow", missed="skip" if how == "skipped" else "all")
    if how == "skipped":
        assert at(schedule, 1.5) == []
        managing.change(COMMAND_LINE, schedule.id, managing.ScheduleChoices(missed="all"))
    else:
        managing.pause(COMMAND_LINE, schedule.id)
        with starting_at(NOON + 2 * HOUR):
            managing.resume(COMMAND_LINE, schedule.id)
    Schedule.objects.filter(id=schedule.id).update(next_at=NOON)
    assert at(schedule, 2) == [2]


def test_a_row_that_was_altered_starts_nothing_and_says_so(agent):
    schedule = hourly(agent)
    Schedule.objects.filter(id=schedule.id).update(authors=[])
    assert at(schedule, 0) == []
    assert reading.system_events(["schedule.paused"])[-1].facts.damaged
    with pytest.raises(Conflict, match="altered in the database"):
        managing.resume(COMMAND_LINE, schedule.id)


def test_after_a_restore_no_past_tick_is_made_up_for(agent, undone):
    undone()
    hour = clock.now().replace(minute=0, second=0, microsecond=0)
    schedule = hourly(agent, hour - 2 * HOUR)
    ticking.pass_over_missed(COMMAND_LINE.id)
    assert skips(schedule)[0][0] == "restore" and not tasks(schedule)
    assert Schedule.objects.get(id=schedule.id).next_at > hour


def test_racing_watchdogs_start_each_tick_once(agent, commands, watchdog):
    racers = [commands.watchdog(), commands.watchdog()]
    year = datetime(clock.now().year, 1, 1, tzinfo=UTC)
    choices = managing.ScheduleChoices("@yearly", "UTC", "all", "wait", {"region": "north"})
    with starting_at(year.replace(year=year.year - 1)):
        schedules = [managing.add(COMMAND_LINE, agent, f"s{n}", choices) for n in range(10)]
    rows = Schedule.objects.filter(agent=agent)
    for round in (1, 2):
        until(lambda n=round: all(row.started >= n for row in rows.all()), "each to tick")
        for id in rows.values_list("last_task", flat=True) if round == 1 else ():
            actions.kill(COMMAND_LINE, id, "Done.")
    for schedule in schedules:
        assert [tick.year for tick in ticks_run(schedule)] == [year.year - 1, year.year]
    assert {(row.started, row.skipped) for row in rows.all()} == {(2, 0)}
    assert not any(" ERROR " in racer.output for racer in racers)
    for id in rows.values_list("last_task", flat=True):
        actions.kill(COMMAND_LINE, id, "Done.")


def test_a_scheduled_task_runs_and_its_author_cannot_approve_it(shop, target, order):
    author = actor("operator", "approver")
    choices = managing.ScheduleChoices("@yearly", "UTC", input={"order": order, "tool": "gated"})
    with starting_at(datetime(clock.now().year, 1, 1, tzinfo=UTC)):
        schedule = managing.add(author, shop.agent, order, choices)
    task = Run(until(tasks(schedule).first, "the tick").id)
    request = task.pending_approval()
    with pytest.raises(Forbidden):
        votes.approve(author, request.id, request.digest)
    votes.approve(actor("approver"), request.id, request.digest)
    assert [task.result()] == target.refunds[order]
    verify.check_task(task.id)
    managing.remove(author, schedule.id)
