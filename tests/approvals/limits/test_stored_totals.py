"""No change to the rows of calls or totals makes room under a cap or a rate limit."""

from decimal import Decimal
from types import SimpleNamespace

import psycopg
import pytest
from django.db import connection, transaction

from approvals.limits import rates, storage
from approvals.limits.total import Amount
from approvals.policy import caps, controls, managing, upkeep
from approvals.stops import integrity
from console.install import schema
from counterfoil import codec
from counterfoil.protocol import Returned
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import RunningTotal, TotalEntry
from ledger.sealing import alarms, rotation
from ledger.store import clock, writer
from ledger.store.database import query, snapshot
from ledger.store.queries import limits
from ledger.verify import rebuilding
from tests.support.ledgers import Ledger, as_superuser, pass_days
from tests.support.tasks import Shop, actor, tamper
from tests.support.unattended import Unattended
from tests.support.waiting import unique
from workers import actions
from workers.engine.intents import outcomes

pytestmark = pytest.mark.slow

CAP = """[[rule]]
name = "daily"
tool = "refund{suffix}"
when = "order == '{order}'"
cap = {{ sum = "amount", per = "customer", over = {over}, window = "1d" }}
then = "deny"
"""
OWN_ROWS = "name = %s AND start <> ''"
CHANGES = {
    "a group's row deleted": f"DELETE FROM ledger_runningtotal WHERE {OWN_ROWS}",
    "every row deleted": "DELETE FROM ledger_runningtotal WHERE name = %s",
    "a row altered": f"UPDATE ledger_runningtotal SET sealed = sealed || '00' WHERE {OWN_ROWS}",
    "a row copied": f"""
        UPDATE ledger_runningtotal own SET sealed = (
            SELECT sealed FROM ledger_runningtotal WHERE name = own.name AND start = '')
         WHERE {OWN_ROWS}""",
    "entries deleted": "DELETE FROM ledger_totalentry WHERE %s::text IS NOT NULL",
    "entries backdated": """
        UPDATE ledger_totalentry SET at = at - interval '2 days' WHERE %s::text IS NOT NULL""",
}


@pytest.fixture(scope="module")
def office(ledger, target, tmp_path_factory):
    """A ledger of the module's own, since its tests raise alarms and move the clock."""
    with Ledger.new(tmp_path_factory.mktemp("totals")).in_use() as own:
        schema.migrate()
        office = Shop(own.commands, target)
        own.commands.watchdog()
        own.commands.worker("tests.ledger.erasure.office", 2, **office.env)
        own.commands.worker("tests.support.shop", 2, **office.env)
        yield office
    as_superuser(f"DROP DATABASE {own.database} WITH (FORCE)")


@pytest.fixture
def capped(office, order):
    def apply(over=500):
        managing.apply(COMMAND_LINE, CAP.format(suffix=office.suffix, order=order, over=over))
        return caps.in_force(controls.current())[0]

    def refund(amount, customer="one"):
        input = {"order": order, "customer": customer, "amount": amount}
        return office.start_agent("refunding", **input).reaches("completed")

    yield SimpleNamespace(apply=apply, refund=refund)
    rebuilding.rebuild(COMMAND_LINE)
    for alarm in alarms.in_force():
        integrity.close_alarm(COMMAND_LINE, alarm.facts.alarm, "The test is over.")


def findings():
    return " ".join(map(str, verify.verify().damage))


def faults():
    with snapshot():
        return list(upkeep.faults())


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_total_makes_no_room_and_is_named(capped, paid, change):
    limit = capped.apply()
    capped.refund(300), capped.refund(100)
    assert faults() == []
    tamper(CHANGES[change], limit.name)
    assert "the running total of the cap of rule daily" in findings()
    assert [capped.refund(amount).outcome for amount in (101, 100)] == ["denied", "paid"]
    [alarm] = alarms.in_force()
    assert "counted again from the events" in alarm.detail
    assert (len(paid()), faults()) == (3, [])


@pytest.mark.parametrize("when", ["before the cap", "under the cap"])
@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM ledger_intent",
        "UPDATE ledger_intent SET status = 'failed', result = NULL, attempts = '{}'",
        "UPDATE ledger_intent SET status_at = status_at - interval '2 days', tool = 'other'",
    ],
)
def test_a_changed_call_makes_no_room_and_is_named(capped, paid, change, when):
    if when == "under the cap":
        capped.apply()
    first = capped.refund(400)
    tamper(f"{change} WHERE task = %s", first.id)
    capped.apply()
    assert (capped.refund(101).outcome, len(paid())) == ("denied", 1)
    assert f"Task {first.id}: the intent table" in findings()


@pytest.mark.parametrize("when", ["before the cap", "under the cap"])
def test_a_reversed_call_makes_no_room(capped, paid, when):
    if when == "under the cap":
        capped.apply()
    actions.reverse(COMMAND_LINE, capped.refund(400).intent.id, "It bounced.")
    capped.apply()
    assert [capped.refund(amount).outcome for amount in (101, 100)] == ["denied", "paid"]
    assert (len(paid()), faults()) == (2, [])


def test_a_total_that_was_put_back_is_named_and_rebuilt(capped):
    limit = capped.apply()
    capped.refund(100)
    earlier = list(RunningTotal.objects.filter(name=limit.name))
    capped.refund(300)
    for row in earlier:
        row.save()
    assert "the running total of the cap of rule daily" in findings()
    assert rebuilding.rebuild(COMMAND_LINE).repaired == 1
    assert (findings(), capped.refund(101).outcome) == ("", "denied")


@pytest.mark.parametrize("total", ["kept", "deleted"])
def test_a_deleted_call_makes_no_room_under_a_rate(office, capped, order, paid, total):
    pass_days(days_ahead() + 1)
    first = office.start_agent("paying_hourly", order=order).reaches("completed")
    tamper("DELETE FROM ledger_intent WHERE task = %s", first.id)
    if total == "deleted":
        tamper("DELETE FROM ledger_runningtotal WHERE name NOT LIKE '%%-%%'")
    second = office.start_agent("paying_hourly", order=order)
    second.records("intent.throttled")
    assert len(paid()) == 1 and str(first.id) in findings()
    actions.kill(COMMAND_LINE, second.id, "The test is over.")


def days_ahead():
    return query("SELECT ledger_now() - clock_timestamp() + interval '1 hour'")[0][0].days


def test_a_cap_keeps_its_totals_across_versions_and_keys_but_not_across_a_gap(capped):
    limit = capped.apply()
    capped.refund(200)
    rotation.rotate_encryption(COMMAND_LINE)
    assert capped.apply(over=600).name == limit.name
    managing.apply(COMMAND_LINE, "")
    capped.refund(300)
    assert capped.apply(over=600).name != limit.name
    assert [capped.refund(amount).outcome for amount in (101, 100)] == ["denied", "paid"]
    assert (alarms.in_force(), faults()) == ([], [])


def test_a_cap_from_the_first_release_is_counted_with_no_alarm(office, capped, order):
    source = CAP.format(suffix=office.suffix, order=order, over=500)
    with controls.changing() as now:
        applied = f.PolicyApplied(version=now.version + 1)
        controls.record(COMMAND_LINE.id, applied, source=codec.encode(source))
    capped.refund(400)
    RunningTotal.objects.filter(name=caps.in_force(controls.current())[0].name).delete()
    assert (faults(), capped.refund(101).outcome, alarms.in_force()) == ([], "denied", [])


def test_nothing_is_kept_of_a_call_once_it_has_left_the_window(capped):
    limit = capped.apply()
    for customer in ("one", "two", "three", "one"):
        capped.refund(250, customer)
    rows = RunningTotal.objects.filter(name=limit.name)
    upkeep.prune()
    assert (rows.count(), capped.refund(1).outcome) == (4, "denied")
    pass_days(days_ahead() + 2)
    upkeep.prune(), upkeep.prune()
    assert (rows.count(), TotalEntry.objects.count(), faults()) == (1, 0, [])
    assert [capped.refund(amount).outcome for amount in (500, 1)] == ["paid", "denied"]
    assert alarms.in_force() == []


def test_reading_a_total_opens_as_few_rows_however_many_calls_it_holds(capped, monkeypatch):
    limit, opened = capped.apply(), []
    unseal = storage._unseal
    monkeypatch.setattr(storage, "_unseal", lambda *given: opened.append(1) or unseal(*given))
    found = storage.read("command", limit, b"group", clock.now())
    for _ in range(3000):
        found.total.add(Amount.of(Decimal(1)), clock.now())
    with transaction.atomic():
        found.save()
    opened.clear()
    assert storage.read("command", limit, b"group", clock.now()).used().value == 3000
    assert len(opened) == 2


def test_a_call_that_succeeds_after_it_was_given_up_counts(office, capped, target, order):
    cap = f'cap = {{ over = 1, window = "1d" }}\nwhen = "note == \'{order}\'"'
    tool = f'tool = "plain{office.suffix}"'
    managing.apply(COMMAND_LINE, f'[[rule]]\nname = "once"\n{tool}\n{cap}\nthen = "deny"')
    target.script(order, "after_effect", "raise")
    first = office.start(order, note=order)
    call = first.left_to_a_person()
    assert office.start(unique("o"), note=order).result()["error"] == "rejected"
    actions.resolve(actor("operator"), call.id, 1, "fail", "Not at the bank.", None)
    first.result()
    late = Returned(codec.encode({}))
    source = writer.FromTables(first.id, call.id)
    writer.append(source, "worker", lambda draft: outcomes.record(draft, call.id, 1, late))
    assert office.start(unique("o"), note=order).result()["error"] == "rejected"
    assert faults() == []


@pytest.mark.parametrize("stuck", ["pay", "limited"])
def test_a_call_that_waits_for_its_total_holds_up_no_other_tool(office, capped, order, stuck):
    rule = '[[rule]]\nname = "{0}"\ntool = "{0}"\ncap = {{ over = 1000, window = "1d" }}\n'
    tools = [f"{tool}{office.suffix}" for tool in ("pay", "pay_once")]
    managing.apply(COMMAND_LINE, "".join(rule.format(tool) + 'then = "deny"\n' for tool in tools))
    names = {
        "pay": caps.in_force(controls.current())[0].name,
        "limited": rates.RateLimit.of(f"pay_limited{office.suffix}", 1.5).name,
    }

    def calling(*verbs):
        return office.start_agent("script", order=order, steps=[[v, unique(v)] for v in verbs])

    calling("pay", "once", "limited").result()  # Each total is made at its first use.
    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute("SELECT FROM ledger_runningtotal WHERE name = %s FOR UPDATE", [names[stuck]])
        blocked = "SELECT FROM pg_stat_activity WHERE %(pid)s = ANY(pg_blocking_pids(pid))"
        # Its commit has begun, so it holds every lock that it takes before its total's.
        first = calling(stuck)
        first.until(lambda: query(blocked, {"pid": holder.info.backend_pid}), "a wait")
        calling(*{"pay", "once", "limited"} - {stuck}).result()
        assert "attempt.started" not in first.types()
    first.result()


def test_a_rate_counts_earlier_calls_once_and_misses_no_later_one(office, monkeypatch):
    limit, idle, read = rates.RateLimit.of("refund", 3 * 86_400), Unattended(), []
    count = limits.count_starts

    def has_room(calls):
        return rates._surely_has_room(limit, calls, clock.now())

    monkeypatch.setattr(limits, "count_starts", lambda *a: read.append(count(*a)) or read[-1])
    idle.succeeded(1), idle.succeeded(2)
    pass_days(days_ahead() + 1)
    assert [has_room(3), has_room(3), has_room(2)] == [True, True, False]
    idle.succeeded(3)
    assert [has_room(3), has_room(4), has_room(4)] == [False, True, True]
    assert [rows for rows, _ in read] == [2, 0, 0, 1, 1, 1]
    pass_days(days_ahead() + 4)
    assert has_room(1)
