"""asyncio's timers follow a bench's clock. `test_benches.py` runs this file."""

import asyncio
import contextlib
import time
from unittest import mock

import anyio
import pytest

import counterfoil as cf
from counterfoil._runtime import asyncio_hooks
from counterfoil.testing import Bench, crash_everywhere

HOUR = 3600
sent, told = [], []


@cf.tool(approval=cf.Approval())
async def send_offer() -> None:
    sent.append("offer")


@cf.agent
async def offer_for_an_hour() -> str:
    await asyncio.sleep(HOUR)
    try:
        await asyncio.wait_for(send_offer(), HOUR)
    except TimeoutError:
        return "too late"
    return "sent"


def test_skipping_moves_sleeps_and_timeouts():
    bench = Bench()
    task = bench.start(offer_for_an_hour)
    assert (task.status, bench.requests) == ("waiting", [])
    bench.skip(HOUR * 1.5)
    assert len(bench.requests) == 1
    bench.skip(HOUR)
    assert (task.status, task.result(), sent) == ("completed", "too late", [])


@crash_everywhere
def test_a_timeout_fires_wherever_the_worker_dies():
    assert (Bench().start(offer_for_an_hour).result(), sent) == ("too late", [])


@cf.tool
async def tell(what: str) -> None:
    told.append(what)


@pytest.fixture(autouse=True)
def forget():
    sent.clear()
    told.clear()


async def offer_or_apologise() -> None:
    await asyncio.gather(tell("a"), tell("b"))
    try:
        await asyncio.wait_for(send_offer(), HOUR)
    except TimeoutError:
        await tell("too late")


@cf.agent
def plain(how: str) -> None:
    if how == "asyncio":
        asyncio.run(offer_or_apologise())
    elif how == "anyio":
        anyio.run(offer_or_apologise)
    elif how == "parallel":
        cf.parallel(lambda: asyncio.run(offer_or_apologise()))
    cf.sleep(HOUR)


@pytest.mark.parametrize("how", ["asyncio", "anyio", "parallel"])
def test_a_timeout_fires_on_a_loop_that_a_plain_agent_runs(how):
    Bench().start(plain, how=how).result()
    assert (sent, sorted(told)) == ([], ["a", "b", "too late"])


def test_a_task_that_began_on_an_unwatched_loop_keeps_its_addresses():
    bench = Bench()
    with mock.patch.object(asyncio_hooks, "_can_take_over", return_value=False):
        task = bench.start(plain, how="asyncio")
    bench.approve()
    task.result()
    assert (sent, told) == (["offer"], ["a", "b"])


@cf.agent
async def reminding(finishes: bool) -> None:
    async def work(queue: asyncio.Queue) -> None:
        while True:
            await tell(await queue.get())
            if not finishes:
                await asyncio.Event().wait()
            queue.task_done()

    for _day in range(2):
        queue = asyncio.Queue()
        for name in "ab":
            queue.put_nowait(name)
        workers = [asyncio.create_task(work(queue)) for _ in range(2)]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(queue.join(), HOUR)
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


@pytest.mark.parametrize(("finishes", "expected"), [(True, "aabb"), (False, "ab")])
def test_cancelling_a_queues_workers_loses_their_calls_only_if_work_was_left(finishes, expected):
    Bench().start(reminding, finishes=finishes).result()
    assert sorted(told) == list(expected)


@cf.agent
async def extending(how: str) -> None:
    async def hourly(extend) -> None:
        for hour in range(1, 5):
            await asyncio.sleep(HOUR)
            await tell(str(hour))
            if hour == 1:
                extend()

    if how == "anyio":
        with anyio.move_on_after(HOUR * 1.5) as scope:
            await hourly(lambda: setattr(scope, "deadline", scope.deadline + HOUR))
    else:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HOUR * 1.5) as limit:
                await hourly(lambda: limit.reschedule(limit.when() + HOUR))


@pytest.mark.parametrize("how", ["asyncio", "anyio"])
def test_a_timeout_is_extended_from_the_deadline_that_it_first_had(how):
    Bench().start(extending, how=how).result()
    assert told == ["1", "2"]


@cf.agent
async def pacing() -> None:
    try:
        await send_offer()
    finally:
        await asyncio.sleep(HOUR)
    await tell("next")


@pytest.mark.timeout(120)
def test_a_sleep_in_a_finally_does_not_hold_up_a_suspension():
    bench = Bench()
    task = bench.start(pacing)
    bench.approve()
    assert (task.status, sent, told) == ("waiting", ["offer"], [])
    task.result()
    assert (sent, told) == (["offer"], ["next"])


@cf.agent
async def by_a_deadline(how: str) -> None:
    deadline = asyncio.get_running_loop().time() + 60
    await tell("asked")
    if how == "anyio":
        with anyio.CancelScope(deadline=deadline):
            await asyncio.sleep(HOUR)
    else:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await asyncio.sleep(HOUR)
    await send_offer()


@pytest.mark.parametrize("how", ["asyncio", "anyio"])
def test_a_deadline_that_has_passed_when_its_block_is_entered_is_recorded(how):
    bench = Bench()
    task = bench.start(by_a_deadline, how=how)
    with mock.patch("time.time", return_value=time.time() + 90):  # A skip leaves this clock alone.
        bench.skip(90)
    bench.approve()
    task.result()
    assert (told, sent) == (["asked"], ["offer"])


@cf.agent
async def out_of_time() -> None:
    deadline = asyncio.get_running_loop().time()
    await asyncio.sleep(0.1)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            await tell("too late")


def test_nothing_is_sent_in_a_block_whose_deadline_had_passed():
    Bench().start(out_of_time).result()
    assert told == []
