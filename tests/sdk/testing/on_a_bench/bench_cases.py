"""What `counterfoil.testing` catches and refuses. `test_benches.py` runs this file."""

import asyncio
import os
import random
from decimal import Decimal

import pytest

import counterfoil as cf
from counterfoil.testing import Bench, Refused, Unavailable, crash_everywhere

books = []


@cf.step
def pay_in_a_step() -> None:
    books.append("paid")


@cf.tool(idempotent=True)
def pay_with_an_ignored_key() -> None:
    books.append("paid")


@cf.tool
def pay_with_a_blind_readback() -> None:
    books.append("paid")


pay_with_a_blind_readback.readback(lambda: cf.Absent())


@cf.tool(approval=cf.Approval(quorum=2))
def pay(amount: Decimal = Decimal(5)) -> Decimal:
    books.append(amount)
    return amount


@cf.tool
def pay_and_lose_the_reply() -> str:
    books.append("paid")
    raise ConnectionError("The reply was lost.")


@cf.agent
def payer(how: str) -> object:
    return books.append("paid") if how == "inline" else globals()[how]()


@cf.agent
def gambler() -> None:
    pay(Decimal(random.getrandbits(64)))


@cf.agent
def sleeper(times: int) -> float:
    began = cf.now()
    for _ in range(times):
        cf.sleep(0.5 if times == 1 else 86_400 * 365)
    return (cf.now() - began).total_seconds()


@pytest.mark.parametrize(
    ("how", "boundary"),
    [
        ("inline", "before recording task.completed"),
        ("pay_in_a_step", "before recording step.completed of pay_in_a_step"),
        ("pay_with_an_ignored_key", "before recording intent.succeeded"),
        ("pay_with_a_blind_readback", "before recording intent.succeeded"),
    ],
)
def test_the_sweep_catches_an_agent_that_would_repeat_an_effect(how, boundary):
    def test():
        books.clear()
        Bench().start(payer, how=how).result()
        assert books == ["paid"]

    test()
    with pytest.raises(AssertionError) as caught:
        crash_everywhere(test)()
    assert books == ["paid", "paid"]
    assert boundary in caught.value.__notes__[0]


def test_the_sweep_passes_a_sound_agent_and_reaches_each_ending():
    endings = set()

    @crash_everywhere
    def test():
        books.clear()
        bench = Bench()
        task = bench.start(payer, how="pay")
        bench.approve()
        assert (task.result(), books) == (Decimal(5), [Decimal(5)])
        endings.add(tuple(map(task.events.count, ("lease.lost", "attempt.started"))))
        endings.add("intent.resolved" in task.events and task.events.count("attempt.started"))

    test()
    assert endings == {(0, 1), (1, 1), (1, 2), False, 1, 2}


def test_a_sweep_says_when_it_proves_nothing():
    with pytest.raises(AssertionError, match="No agent ran"):
        crash_everywhere(lambda: None)()

    def forgets_to_reset():
        bench = Bench()
        assert not books
        bench.start(payer, how="inline")

    books.clear()
    with pytest.raises(AssertionError) as caught:
        crash_everywhere(forgets_to_reset)()
    assert "Reset its fakes" in caught.value.__notes__[0]


def test_an_agent_that_does_not_replay_the_same_is_shown():
    bench = Bench()
    task = bench.start(gambler)
    bench.approve()
    with pytest.raises(AssertionError, match=r"(?s)is blocked.*pay"):
        task.result()


def test_a_real_doubt_is_left_to_the_test():
    task = Bench().start(payer, how="pay_and_lose_the_reply")
    with pytest.raises(AssertionError, match=r"(?s)task.resolve.*The reply was lost"):
        task.result()
    task.resolve("happened", "re_1")
    assert task.result() == "re_1"


def test_a_tests_people_sign_where_a_rule_asks_for_that():
    bench = Bench(policy='[[rule]]\nname = "all"\nthen = "ask"\nquorum = 2\nsigned = true')
    task = bench.start(payer, how="pay")
    bench.edit({"amount": Decimal("4.50")})
    bench.approve()
    assert task.result() == Decimal("4.50")


def test_votes_edits_policy_and_expiry():
    rule = '[[rule]]\nname = "all"\nthen = "ask"\ngroups = "finance"\nexpires = "2d"'
    bench = Bench(policy=rule)
    task = bench.start(payer, how="pay")
    with pytest.raises(Refused, match="waiting for someone in finance"):
        bench.approve(by="interns")
    bench.edit({"amount": Decimal("4.50")})
    assert bench.approve(by="finance").arguments == {"amount": Decimal("4.50")}
    assert task.status == "waiting"
    bench.approve()
    assert task.result() == Decimal("4.50")
    assert "expired" in bench.start(payer, how="pay").error()
    with pytest.raises(AssertionError, match="Waited for a request to approve a call"):
        bench.approve()
    with pytest.raises(Refused, match="Did you mean default"):
        Bench(policy="defualt = 'deny'")


def test_time_is_skipped():
    bench = Bench()
    assert bench.start(sleeper, times=1).status == "waiting"
    task = bench.start(sleeper, times=3)
    bench.skip(86_400 * 800)
    assert task.events.count("timer.fired") == 2
    assert task.result() >= 86_400 * 365 * 3


def test_misuse_is_explained():
    old = Bench()
    with pytest.raises(Refused, match="'how' is a required property"):
        old.start(payer)
    assert Bench().tasks(payer) == []
    with pytest.raises(Unavailable, match="later Bench"):
        old.tasks(payer)

    async def in_a_loop():
        Bench()

    with pytest.raises(Unavailable, match="plain def"):
        asyncio.run(in_a_loop())


def test_the_environment_is_neither_used_nor_changed():
    Bench()
    assert os.environ["DATABASE_URL"] == "not an address"
    assert not os.listdir(os.environ["COUNTERFOIL_HOME"])  # noqa: PTH208
