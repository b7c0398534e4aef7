import time

import pytest

from ledger.access.actors import COMMAND_LINE
from workers import actions
from workers.engine.intents import business_keys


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


@pytest.mark.parametrize("stray", ["{} ", " {}", "{}\u00a0", "{}\u200b\n"])
def test_a_stray_space_does_not_get_past_a_key(shop, target, order, stray):
    shop.start(order, "keyed").result()
    assert shop.start(stray.format(order), "keyed").result()["error"] == "key_conflict"
    assert len(target.refunds[order]) == 1 and not target.refunds[stray.format(order)]


def test_keys_differ_by_more_than_stray_spaces():
    def stored(key):
        return business_keys.spellings(key)[0]

    assert stored("1001 : ch_7") == stored("1001:ch_7") != stored("100 1:ch_7")
    assert stored("1  23") == stored("1 23") != stored("12 3")
    assert "refund: 1001 " in business_keys.spellings("refund: 1001 ")  # As the release stored it.
