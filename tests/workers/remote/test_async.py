"""Remote tasks whose code is async: calls that run together, are cancelled or time out."""

import asyncio
import os

import pytest

import counterfoil as cf
from ledger.access.actors import COMMAND_LINE
from tests.support.target import ask
from tests.support.tasks import approve
from tests.support.waiting import unique
from workers import actions


@cf.tool(name=unique("send"), approval=cf.Approval(lambda gated: gated))
async def send(order: str, gated: bool = False) -> dict:
    await asyncio.to_thread(ask, "point", order=order, name="sending", pid=os.getpid())
    return ask("refund", order=order, amount=1, key=cf.current_call().key)


@send.compensate
@cf.tool(name=unique("recall"))
async def recall(order: str) -> None:
    ask("refund", order=order, amount=-1, key=cf.current_call().key)


def test_async_calls_run_together_and_a_sibling_ends_before_pending(remote, code, target, order):
    async def two(order):
        return [await send(order), await send(order)]

    async def enter():
        async with remote.task(order, wait=False) as task:
            calls = send(f"{order}a", gated=True), two(f"{order}b"), two(f"{order}c")
            task.result = await asyncio.gather(*calls)

    async def overlap():
        holds = [target.hold(order + which, "sending") for which in "bc"]
        entered = asyncio.ensure_future(enter())
        for hold in holds:
            await asyncio.to_thread(getattr, hold, "pid")
        for hold in holds:
            hold.release()
        await entered

    with pytest.raises(cf.Pending):
        asyncio.run(overlap())
    assert [bool(target.refunds[order + which]) for which in "abc"] == [False, True, True]
    approve((task := remote.run(order)).pending_approval())
    asyncio.run(enter())
    books = [target.refunds[order + which] for which in "abc"]
    assert task.result() == [books[0][0], books[1], books[2]]


def test_a_process_that_is_cancelled_leaves_its_request_standing(remote, code, target, order):
    async def enter():
        async with remote.task(order):
            await send(order, gated=True)

    async def shut_down():
        entered = asyncio.ensure_future(enter())
        request = await asyncio.to_thread(lambda: remote.run(order).pending_approval())
        entered.cancel()
        await asyncio.wait([entered])
        return request

    approve(asyncio.run(shut_down()))
    asyncio.run(enter())
    assert len(target.refunds[order]) == 1


def test_a_call_that_the_code_gives_up_on_is_withdrawn(remote, code, order):
    async def enter():
        async with remote.task(order):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(send(order, gated=True), 1)
            await cf.sleep(0.5)
            await send(order)

    asyncio.run(enter())
    types = remote.run(order).types()
    assert types.index("intent.withdrawn") < types.index("attempt.started")


def test_cancelling_undoes_its_effects_in_the_remote_process(remote, code, target, order):
    async def enter():
        async with remote.task(order) as task:
            await send(order)
            actions.cancel(COMMAND_LINE, task.id, "Changed their mind.")
            await send(order)

    with pytest.raises(cf.TaskEnded, match="cancelled"):
        asyncio.run(enter())
    assert [refund["amount"] for refund in target.refunds[order]] == [1, -1]


@pytest.mark.parametrize("reply", [None, "raise"])
def test_a_timeout_round_a_sent_call_does_not_repeat_it(remote, code, target, order, reply):
    @cf.tool(name=unique("slow"))
    async def slow() -> dict:
        receipt = ask("refund", order=order, amount=1, key=cf.current_call().key)
        timeout.reschedule(0)
        await asyncio.sleep(0.3)
        assert not reply
        return receipt

    async def enter():
        nonlocal timeout
        async with remote.task(order) as task:
            try:
                async with asyncio.timeout(None) as timeout:
                    task.result = await slow()
            except TimeoutError:
                task.result = await send(order)

    timeout = None
    if reply:
        with pytest.raises(cf.Pending, match="reconciliation"):
            asyncio.run(enter())
        intent = remote.run(order).intent
        actions.resolve(COMMAND_LINE, intent.id, 1, "happened", "Seen.", target.refunds[order][0])
    asyncio.run(enter())
    assert [remote.run(order).result()] == target.refunds[order]
