"""Agents whose branches are cancelled, fail or outlive their pass."""

import asyncio
import contextlib

import counterfoil as cf
from tests.support.crew import (
    _pay_later,
    agent,
    chat,
    gated_later,
    look,
    look_later,
    pay,
    pay_later,
    tool,
)

keyed = tool("pay_keyed", key="{order}", approval=cf.Approval())
expiring = cf.Approval(expires=3)
brief = tool("pay_brief", approval=expiring)
repeatable = tool("pay_repeatable", approval=expiring, idempotent=True)
verified_later = tool("pay_verified", _pay_later)
verified_later.verify(lambda: True)


@agent()
async def impatient(order: str, block: bool) -> str:
    try:
        async with asyncio.timeout(0.5 if block else None):
            paid = await asyncio.wait_for(pay_later(order, "first"), None if block else 0.5)
    except TimeoutError:
        paid = await pay_later(order, "second")
    await cf.wait_for_signal("go")
    return paid


@agent()
async def grouped(order: str) -> str:
    async def twice():
        await pay_later(order, "first")
        await pay_later(order, "second")

    with contextlib.suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as group:
            group.create_task(twice())
            group.create_task(look_later(order, "x"))
    await cf.wait_for_signal("go")
    return "stopped"


@agent()
async def failing_beside(order: str, how: str) -> str:
    async def check():
        if await look_later(order, "x") == "wrong":
            raise ValueError("It is wrong.")

    send = {"plain": pay_later, "verified": verified_later, "gated": gated_later}[how]
    paid, _ = await asyncio.gather(send(order, "once"), check())
    return paid


@agent()
async def either() -> list:
    await cf.wait_for_signal("go")
    waits = [asyncio.ensure_future(cf.wait_for_signal(name)) for name in "ab"]
    await asyncio.wait(waits, return_when="FIRST_COMPLETED")
    waits[1].cancel()
    other = await cf.wait_for_signal("b", timeout=0)
    return [waits[0].result().name, other and other.name]


@agent()
async def leaving(order: str, again: bool = False) -> object:
    if again:
        return keyed(order, "once")
    waits = [cf.parallel(lambda: keyed(order, "once")), cf.wait_for_signal("go")]
    await asyncio.wait(map(asyncio.ensure_future, waits), return_when="FIRST_COMPLETED")
    return cf.Continue(order=order, again=True)


@agent()
async def checked_in(order: str, thread: bool) -> None:
    async def talk():
        await look_later(order, "x")
        return await cf.parallel(lambda: chat([], 2)) if thread else chat([], 2)

    await asyncio.gather(pay_later(order, "beside") if thread else asyncio.sleep(0), talk())


checked_in.check_turn(lambda turn: False)


@agent()
def late(order: str, idempotent: bool) -> str:
    try:
        return (repeatable if idempotent else brief)(order, "x")
    except cf.Rejected as rejection:
        return rejection.code


@agent()
def falling_back(order: str) -> str:
    try:
        return pay(order, look(order, "quote"))
    except cf.StepFailed:
        pay(order, "default")
        raise
