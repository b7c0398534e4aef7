"""Several machines' worth of parts: one cut off in mid-call, and all replaced under load."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal
from urllib.parse import urlsplit

import psycopg
import pytest
from django.conf import settings

import counterfoil as cf
from ledger.models import Event
from ledger.store import keyfile
from tests.support.remote import service_token
from tests.support.tasks import Run
from tests.support.waiting import unique, until
from tests.system.production.network import NamespacedHost, Relay, RelayedHost

pytestmark = pytest.mark.slow


def port_of(server):
    return urlsplit(server.url).port


def worker_on(host, shop, target, home):
    """It has a home of its own, and reaches the database and the target only over its network."""
    options = psycopg.conninfo.conninfo_to_dict(settings.DATABASE_CONNINFO)
    database = host.route_to(f"{options['host']}/.s.PGSQL.{options['port']}")
    home.mkdir()
    (home / "keys.json").write_bytes(keyfile.path().read_bytes())
    env = shop.env | {
        "COUNTERFOIL_HOME": str(home),
        "DATABASE_URL": f"postgresql://{options['user']}@{database}/{options['dbname']}",
        "TEST_TARGET": f"http://{host.route_to(port_of(target))}",
    }
    with host.entered():
        return shop.commands.worker("tests.support.shop", 1, **env)


@pytest.mark.parametrize("kind", [NamespacedHost, RelayedHost])
def test_a_host_cut_off_in_mid_call_has_its_call_sent_by_nobody_else(
    kind, own_shop, target, order, tmp_path
):
    with ExitStack() as stack:
        first, second = kind(stack), kind(stack)
        cut_off = worker_on(first, own_shop, target, tmp_path / "first")
        hold = target.hold(order, "after_intent")
        task = own_shop.start(order, "readback")
        assert hold.pid in [process.pid for process in cut_off.family()]
        other = worker_on(second, own_shop, target, tmp_path / "second")

        first.connect(False)
        # The other host finds no refund. But a sender that is only silent may still send.
        task.left_to_a_person()
        assert "readback" in target.passed[order]
        assert own_shop.start(unique("order")).result()
        assert target.requests[order] == []

        first.connect(True)
        hold.release()
        assert [task.result()] == target.refunds[order]
        assert (len(target.requests[order]), task.types().count("attempt.started")) == (1, 1)

        assert other.stop() == 0
        assert own_shop.start(unique("order")).result()
        assert cut_off.stop() == 0
        assert " ERROR " not in cut_off.output + other.output


def test_a_rolling_restart_under_load_leaves_nothing_in_doubt(own_shop, commands, target, order):
    commands.env["COUNTERFOIL_LEASE_SECONDS"] = "30"  # Six processes start, and none is lost.

    def start_all():
        return commands.web(), own_shop.worker(), commands.watchdog()

    @cf.tool(name=unique("pay"))
    def pay(order: str) -> dict:
        target.point(order, "after_intent", 0)
        return target.refund(order, Decimal(1), cf.current_call().key)

    def remote(order):
        with client.task(agent, key=order) as task:
            pay(order)
        return Run(task.id)

    def keep_busy(start):
        for number in itertools.count():
            if done.wait(0.3):
                return
            tasks[name] = start(name := f"{order}_{start.__name__}_{number}")

    old_web, old_worker, old_watchdog = start_all()
    balancer, agent, tasks, done = Relay(port_of(old_web)), unique("remote"), {}, threading.Event()
    client = cf.Client(f"http://{balancer.address}", service_token())
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        stack.callback(balancer.close), stack.callback(client.close)
        try:
            # Two calls are certainly in flight when their worker and their web server stop.
            holds = [target.hold(name, "after_intent") for name in (order, f"{order}_far")]
            tasks[order], far = own_shop.start(order), pool.submit(remote, f"{order}_far")
            assert holds[0].pid
            until(lambda: target.passed[f"{order}_far"], "the remote call")
            load = [pool.submit(keep_busy, start) for start in (own_shop.start, remote)]

            balancer.upstream = port_of(start_all()[0])
            old_worker.popen.terminate()
            assert (old_web.stop(), old_watchdog.stop()) == (0, 0)
            until(lambda: "Stopping once" in old_worker.output, "the worker to begin stopping")
            for hold in holds:
                hold.release()
            assert old_worker.popen.wait(60) == 0
            before = len(tasks)
            until(lambda: len(tasks) > before + 4, "more load")
        finally:
            done.set()
        tasks[f"{order}_far"] = far.result()
        assert [thread.result() for thread in load] == [None, None]

    for name, task in tasks.items():
        task.reaches("completed")
        assert len(target.requests[name]) == 1
    ours = Event.objects.filter(chain__in=[task.id for task in tasks.values()])
    assert not ours.filter(type__in=["attempt.doubted", "lease.lost"]).exists()
