"""A wake-up only says that there may be work. The database has the work itself."""

import re
import time

import pytest
from django.db import connection

from approvals.requests import votes
from tests.support.servers import RabbitMQ, Redis
from tests.support.tasks import actor
from tests.support.waiting import unique, until
from workers import broker

UNWOKEN = "No wake-up came"


@pytest.fixture(params=[Redis, RabbitMQ])
def server(request, tmp_path):
    server = request.param(tmp_path)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone() if cursor.description else None


def is_woken(shop, worker):
    """Whether a new task runs without the supervisor having to step in."""
    before = worker.output.count(UNWOKEN)
    shop.start(unique("order")).result()
    return worker.output.count(UNWOKEN) == before


def test_dropped_and_doubled_wake_ups_change_nothing(own_shop, target, order):
    worker = own_shop.worker(concurrency=3)
    queue = f"pgmq.q_{broker.queue_for(own_shop.agent)}"
    until(lambda: sql(f"SELECT to_regclass('{queue}')")[0], "the worker to listen")
    task = own_shop.start(order, "gated")
    approval = task.pending_approval()

    sql(f"CREATE RULE drop_all AS ON INSERT TO {queue} DO INSTEAD NOTHING")
    votes.approve(actor("approver"), approval.id, approval.digest)
    time.sleep(1)
    sql(f"DROP RULE drop_all ON {queue}")
    for _ in range(30):
        broker.app().send_task(broker.WAKE, queue=broker.queue_for(own_shop.agent))

    assert [task.result()] == target.refunds[order]
    until(lambda: sql(f"SELECT count(*) FROM {queue}") == (0,), "every wake-up to be read")
    assert task.types().count("task.claimed") == 2
    until(lambda: is_woken(own_shop, worker), "a task to be started by a wake-up")
    assert " ERROR " not in worker.output


@pytest.mark.slow
def test_work_goes_on_while_a_broker_is_down_and_after(own_shop, commands, server, target, order):
    untrusted = commands.run("doctor", COUNTERFOIL_BROKER_URL=server.address).stdout
    assert re.search("failed +broker .*certificate verify failed", untrusted)

    commands.watchdog(COUNTERFOIL_BROKER_URL=server.url)
    worker = own_shop.worker(COUNTERFOIL_BROKER_URL=server.url)
    task = own_shop.start(order, "gated")
    approval = task.pending_approval()
    until(lambda: is_woken(own_shop, worker), "a task to be started by a wake-up")

    server.kill()
    votes.approve(actor("approver"), approval.id, approval.digest)
    assert [task.result()] == target.refunds[order]
    assert UNWOKEN in worker.output

    server.start()
    until(lambda: is_woken(own_shop, worker), "a task to be started by a wake-up")
    assert " ERROR workers." not in worker.output  # Celery has its own say about the outage.
