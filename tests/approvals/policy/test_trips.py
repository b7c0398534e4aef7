"""What a rule with `trip` counts."""

from approvals.policy import controls
from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE
from tests.support.waiting import until


def test_a_call_counts_once_however_many_attempts_were_in_doubt(own_shop, policy, target, order):
    own_shop.worker()
    tool = "idempotent" + own_shop.suffix
    trip = 'trip = { in_doubt = 2, window = "10m" }'
    policy(f'[[rule]]\nname = "breaker"\ntool = "{tool}"\n{trip}\nthen = "stop"\n')
    target.script(order, "after_intent", "raise", "raise", "raise")
    assert len(own_shop.start(order, "idempotent").left_to_a_person().attempts) == 3
    emergency.trip_all_due("watchdog:test")
    assert not controls.current().stops

    target.script(order + "2", "after_intent", "raise")
    own_shop.start(order + "2", "idempotent")
    [stop] = until(lambda: controls.current().stops, "the stop").values()
    assert stop.rule == "breaker"


def test_lifting_a_persons_stop_does_not_undo_a_trip(shop, policy, target, order):
    tool, trip = "plain" + shop.suffix, 'trip = { in_doubt = 1, window = "10m" }'
    hold = target.hold(order, "after_effect")
    task = shop.start(order)
    assert hold.pid
    own = emergency.engage(COMMAND_LINE, "Maintenance.", tool=tool)
    policy(f'[[rule]]\nname = "breaker"\ntool = "{tool}"\n{trip}\nthen = "stop"\n')
    hold.release("raise")
    task.left_to_a_person()
    emergency.trip_all_due("watchdog:test")
    emergency.lift(COMMAND_LINE, own)
    assert [stop.rule for stop in controls.current().stops.values()] == ["breaker"]
