"""A follower gets each committed event once, whenever it commits and whenever it is sealed."""

import threading

import pytest
from django.db import connection, transaction

from console.install import schema
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.models import TakenEarly, Unsealed
from ledger.sealing import sealer
from ledger.store import following, writer
from ledger.store.following import Follower
from tests.support.ledgers import Ledger
from tests.support.waiting import unique


@pytest.fixture(scope="module", autouse=True)
def own_ledger(ledger, tmp_path_factory):
    """No watchdog seals this one."""
    with Ledger.new(tmp_path_factory.mktemp("following")).in_use():
        schema.migrate()
        yield


def new_follower(**options):
    seal()
    follower = Follower(unique("follower"), [f.GroupCreated.TYPE], **options)
    take(follower)
    return follower


def write():
    writer.record("test", f.LogHeartbeat())  # No follower here wants this one.
    writer.record("test", f.GroupCreated(group=unique("group")))
    return Unsealed.objects.latest("id").seq


def seal():
    sealer.seal("test")


def take(follower, limit=2000):
    with transaction.atomic():
        return [row.seq for _, row in follower.take(limit).events]


def test_sealed_events_come_once_and_in_order():
    follower, written = new_follower(), [write(), write(), write()]
    assert take(follower) == []
    seal()
    assert follower.backlog() == 6
    assert [take(follower, 4), take(follower, 4), take(follower)] == [written[:2], written[2:], []]
    assert follower.backlog() == 0


def test_an_eager_follower_does_not_wait_for_the_sealer_and_gets_nothing_twice():
    follower, early = new_follower(eager=True), write()
    assert [take(follower), take(follower)] == [[early], []]
    late = write()
    seal()
    assert [take(follower), take(follower)] == [[late], []]
    assert not TakenEarly.objects.filter(follower=follower.name).exists()
    Unsealed.objects.create(chain=SYSTEM, seq=late)  # As a rebuild may queue it again.
    assert take(follower) == []


@pytest.mark.parametrize("eager", [False, True])
def test_a_batch_that_is_rolled_back_comes_again(eager):
    follower, seq = new_follower(eager=eager), write()
    if not eager:
        seal()
    with transaction.atomic():
        assert take(follower) == [seq]
        transaction.set_rollback(True)
    assert take(follower) == [seq]


def test_a_long_queue_is_read_to_its_start_now_and_then(monkeypatch):
    follower, first, second = new_follower(eager=True), write(), write()
    assert take(follower, 2) == [second]
    later = following.time.monotonic() + 61
    monkeypatch.setattr(following, "time", type("Clock", (), {"monotonic": lambda: later}))
    assert take(follower, 2) == [first]


def test_followers_that_race_each_other_and_the_sealer_share_the_events():
    follower, taken, done = new_follower(eager=True), [], threading.Event()

    def repeat(work):
        while not done.is_set():
            work()
        connection.close()

    jobs = [seal, *[lambda: taken.extend(take(follower))] * 2]
    threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        written = []
        for _ in range(40):
            with transaction.atomic():
                written.append(write())
    finally:
        done.set()
        for thread in threads:
            thread.join()
    seal()
    assert sorted(taken + take(follower)) == written
