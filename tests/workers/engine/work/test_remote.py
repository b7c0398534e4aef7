"""A remote task's retries, lost calls and cancellation follow the same rules as a hosted one's."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import counterfoil as cf
from ledger.access.actors import COMMAND_LINE
from tests.support.target import ask
from tests.support.waiting import unique
from workers import actions

pytestmark = pytest.mark.slow


@cf.step(retry=1)
async def look(order: str, name: str) -> None:
    if await asyncio.to_thread(ask, "point", order=order, name=name, pid=os.getpid()):
        raise ConnectionError("It is down.")


@cf.tool(name=unique("pay"))
async def pay(order: str, what: str) -> None:
    ask("refund", order=order, amount=what, key=cf.current_call().key)


async def wages(remote, order):
    errors = []
    async with remote.task(order):
        for name in "ab":
            try:
                await look(order, f"check {name}")
            except cf.StepFailed as error:
                errors.append(error)
                continue
            try:
                async with asyncio.timeout(2 if name == "b" else 600):
                    await pay(order, f"wage {name}")
                    if name == "b":
                        await cf.wait_for_signal("receipt")
                    await pay(order, f"card {name}")
            except TimeoutError:
                await pay(order, f"wage {name}")
                await pay(order, f"bank {name}")
        if errors:
            raise errors[0]


def run(coroutine):
    """In a thread, since a browser's loop may be running in this one."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, coroutine).result()


def test_a_retried_batch_keeps_its_timeouts_and_its_effects(
    remote, target, order, paid, monkeypatch
):
    monkeypatch.setenv("TEST_TARGET", target.url)
    target.script(order, "check a", "down")
    with pytest.raises(cf.StepFailed):
        run(wages(remote, order))
    assert paid() == ["wage b", "bank b"]
    task = remote.run(order)
    actions.retry(COMMAND_LINE, task.id)
    actions.signal(COMMAND_LINE, task.id, "receipt")
    run(wages(remote, order))
    assert paid() == ["wage b", "bank b", "wage a", "card a"]
    assert task.row.status == "completed"
