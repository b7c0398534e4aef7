"""A wake-up only says that there may be work. The database has the work itself."""

import socket
import subprocess
import time

import pytest
from django.db import connection

from approvals import votes
from tests.support.tasks import actor
from tests.support.waiting import free_port, program, unique, until
from workers import broker

UNWOKEN = "No wake-up came"


class Redis:
    def __init__(self, folder):
        self._port, self._folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self._port)]
        self._process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        until(self._listens, "Redis to start")

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def kill(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def redis(tmp_path):
    redis = Redis(tmp_path)
    redis.start()
    yield redis
    redis.kill()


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


def test_work_goes_on_while_redis_is_down_and_after(own_shop, commands, redis, target, order):
    commands.watchdog(COUNTERFOIL_BROKER_URL=redis.url)
    worker = own_shop.worker(COUNTERFOIL_BROKER_URL=redis.url)
    task = own_shop.start(order, "gated")
    approval = task.pending_approval()

    redis.kill()
    votes.approve(actor("approver"), approval.id, approval.digest)
    assert [task.result()] == target.refunds[order]
    assert UNWOKEN in worker.output

    redis.start()
    until(lambda: is_woken(own_shop, worker), "a task to be started by a wake-up")
    assert "Traceback" not in worker.output
