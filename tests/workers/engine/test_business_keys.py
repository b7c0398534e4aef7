import time

from ledger.access.actors import COMMAND_LINE
from workers import actions


def test_tasks_racing_on_one_key_make_one_refund(shop, target, order):
    for round in range(5):
        key = f"{order}_{round}"
        holds = [target.hold(key, "before_intent") for _ in range(3)]
        tasks = [shop.start(key, "keyed") for _ in holds]
        assert len({hold.pid for hold in holds}) == 3
        for hold in holds:
            hold.release()
        assert [task.result() for task in tasks] == target.refunds[key] * 3
        [first] = [task for task in tasks if task.intent]
        links = [e.facts.first_task for task in tasks for e in task.events("call.deduplicated")]
        assert links == [first.id] * 2


def test_an_equal_amount_matches_and_another_conflicts(shop, target, order):
    result = shop.start(order, "keyed", amount="250.00").result()
    assert shop.start(order, "keyed", amount=250).result() == result
    assert shop.start(order, "keyed", amount="251").result()["error"] == "key_conflict"
    assert len(target.refunds[order]) == 1


def test_doubt_holds_the_key_even_after_a_kill_until_a_person_frees_it(shop, target, order):
    target.script(order, "after_intent", "raise")
    first = shop.start(order, "keyed")
    intent = first.left_to_a_person()
    actions.kill(COMMAND_LINE, first.id)
    second = shop.start(order, "keyed").reaches("waiting", "key")
    assert target.refunds[order] == []
    actions.resolve(COMMAND_LINE, intent.id, 1, "fail", "Not in the books.")
    assert [second.result()] == target.refunds[order]


def test_a_key_with_a_lifetime_can_be_used_again_after_it(shop, target, order):
    shop.start(order, "briefly_keyed").result()
    time.sleep(1)
    shop.start(order, "briefly_keyed").result()
    assert len(target.refunds[order]) == 2
