"""A policy or a stop that cannot be read holds every tool, and no other duty of the watchdog."""

import pytest

from approvals.policy import managing
from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.sealing import alarms, sealer
from ledger.store import writer
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, tamper
from tests.support.waiting import until
from workers.engine.tasks import waits
from workers.watchdog import duties

pytestmark = pytest.mark.slow


def add(task, *facts):
    writer.append(writer.FromTables(task.id), "command", lambda d: [d.add(each) for each in facts])
    return task


def claimed():
    return add(Run.unserved("nobody", b"{}"), f.TaskClaimed(worker="gone", epoch=1))


@pytest.mark.parametrize("type", ["policy.applied", "stop.engaged"])
def test_the_watchdog_goes_on_and_no_stop_is_taken_to_have_ended(site, order, paid, type):
    managing.apply(COMMAND_LINE, 'default = "allow"')
    emergency.engage(COMMAND_LINE, "The bank is down.")
    worker = site.shop.worker(1)
    held = site.shop.start(order).reaches("waiting", "stop")
    worker.stop()
    lost = claimed()  # Its lease runs out.
    missed = add(claimed(), f.TaskSuspended(waits=(f.Wait(kind="children"),)))
    tamper("UPDATE ledger_event SET facts = '{}' WHERE chain = %s AND type = %s", SYSTEM, type)
    site.stop_every_part()

    site.commands.watchdog()
    lost.records("lease.lost"), missed.records("task.woken")
    until(lambda: sealer.lag() == 0, "the sealing")
    [by_stop] = (duty for duty in duties.DUTIES if duty.name == "stops")
    assert by_stop.candidates([]) == duties.LOST_WAKE_UPS.candidates([]) == []
    writer.append(writer.FromTables(held.id), "command", waits.wake_if_over)
    assert held.row.waiting_for == "stop"

    site.shop.worker(1)
    new = site.shop.start(order)
    new.until(lambda: {"task.blocked", "lease.lost"} & {*new.types()}, "the call to be refused")
    assert paid() == []
    [alarm] = until(alarms.in_force, "an alarm")
    assert (alarm.facts.cause, alarm.facts.task) == ("damaged", None)
    assert "the ledger failed a check" in words(signed_in("admin").get("/", follow=True)).lower()
    assert "The policy or the stops cannot be read" in site.commands.run("doctor").stdout


def test_a_policy_whose_text_is_gone_raises_the_alarm(site):
    managing.apply(COMMAND_LINE, 'default = "allow"')
    tamper("DELETE FROM ledger_part WHERE chain = %s", SYSTEM)
    lost = claimed()
    site.commands.watchdog()
    lost.records("lease.lost")
    assert until(alarms.in_force, "an alarm")[0].facts.kind == "part"
