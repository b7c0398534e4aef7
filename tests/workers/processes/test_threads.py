"""A child that runs many tasks at once."""

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.store.database import query
from tests.support.waiting import unique
from workers import actions

pytestmark = pytest.mark.slow


def test_many_tasks_share_one_process_and_a_few_connections(own_shop, target):
    own_shop.worker(concurrency=1, threads=30)
    connections = "SELECT count(*) FROM pg_stat_activity WHERE backend_start > %(since)s"
    [(since,)] = query("SELECT now()")
    holds = {order: target.hold(order, "after_intent") for order in map(unique, "o" * 30)}
    tasks = {order: own_shop.start(order) for order in holds}
    assert len({hold.pid for hold in holds.values()}) == 1
    assert query(connections, {"since": since})[0][0] < 20
    for hold in holds.values():
        hold.release()
    for order, task in tasks.items():
        assert [task.result()] == target.refunds[order]


def test_a_kill_lets_neighbours_hand_back_and_is_no_crash_of_theirs(own_shop, target):
    own_shop.worker(concurrency=1, threads=3)
    hung, brief, slow = (unique("order") for _ in range(3))
    holds = [target.hold(order, "after_effect") for order in (hung, brief, slow)]
    tasks = [own_shop.start(order, "readback") for order in (hung, brief, slow)]
    [pid] = {hold.pid for hold in holds}
    actions.kill(COMMAND_LINE, tasks[0].id, "It hangs.")
    holds[1].release()
    assert tasks[2].records("lease.lost").facts.cause == "shutdown"
    assert tasks[2].row.crashes == 0
    for task, order in zip(tasks[1:], (brief, slow), strict=True):
        assert [task.result()] == target.refunds[order]
    assert "lease.lost" not in tasks[1].types()
    after = target.hold(order := unique("order"), "after_intent")
    own_shop.start(order)
    assert after.pid != pid
    after.release()
