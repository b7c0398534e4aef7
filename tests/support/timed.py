"""Agents that use asyncio's timers, lose sight of their calls, or leave work behind."""

import asyncio
import contextlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio

import counterfoil as cf
from tests.support.crew import agent, gated_later, look, look_later, pay, pay_later

POOL = ThreadPoolExecutor(2)
DAY = 86400

# Timers


async def within(how, seconds, coroutine):
    if how == "wait_for":
        return await asyncio.wait_for(coroutine, seconds)
    if how == "anyio":
        with anyio.fail_after(seconds):
            return await coroutine
    if how == "wait":
        done, pending = await asyncio.wait([asyncio.ensure_future(coroutine)], timeout=seconds)
        if done:
            return done.pop().result()
        pending.pop().cancel()
        raise TimeoutError
    if how == "timeout_at":
        async with asyncio.timeout_at(asyncio.get_running_loop().time() + seconds):
            return await coroutine
    async with asyncio.timeout(seconds):
        return await coroutine


async def _act_on_signal(order):
    await cf.wait_for_signal("reply")
    return await pay_later(order, "sent")


async def _act_on_answer(order):
    await cf.ask("Shall I?", bool)
    return await pay_later(order, "sent")


@agent()
async def deadline(order: str, how: str, on: str = "approval", seconds: float = 2) -> str:
    waits = {
        "approval": lambda: gated_later(order, "sent"),
        "signal": lambda: _act_on_signal(order),
        "answer": lambda: _act_on_answer(order),
        "step": lambda: look_later(order, "slow"),
    }
    try:
        ending = await within(how, seconds, waits[on]())
    except TimeoutError:
        ending = "too late"
    await pay_later(order, f"told {ending}")
    await cf.wait_for_signal("go")
    return ending


@agent()
async def giving_up(order: str) -> str:
    return await asyncio.wait_for(gated_later(order, "sent"), 3)


@agent()
async def quick(order: str) -> None:
    for number in range(3):
        await asyncio.wait_for(look_later(order, str(number)), DAY)


@agent()
async def sleeper() -> None:
    await asyncio.sleep(DAY)


@agent()
async def clocked(order: str) -> None:
    loop = asyncio.get_running_loop()
    began = loop.time()
    await asyncio.sleep(1.2)
    await pay_later(order, repr(loop.time() - began))
    await cf.wait_for_signal("go")


@agent()
async def ordered(order: str) -> None:
    slots, queue = asyncio.Semaphore(2), asyncio.Queue()

    async def one(name):
        async with slots:
            await look_later(order, name)
            await asyncio.sleep(0.01)
            queue.put_nowait(name)
        return name

    names = [await next_one for next_one in asyncio.as_completed(map(one, "abcde"))]
    done, _ = await asyncio.wait({asyncio.create_task(one(name)) for name in "fghij"})
    names += [task.result() for task in done] + [queue.get_nowait() for _ in range(10)]
    await pay_later(order, "".join(names))
    await cf.wait_for_signal("go")


LIBRARY = {"__name__": "a_library", "asyncio": asyncio}
_SOURCE = """
async def connect():
    loop = asyncio.get_running_loop()
    loop.call_later(0.05, lambda: None)
    await asyncio.sleep(0.01)
    async with asyncio.timeout(30):
        await asyncio.sleep(0.01)

async def keep_alive():
    while True:
        await asyncio.sleep(0.05)
"""
exec(compile(_SOURCE, f"{sys.prefix}/site-packages/a_library.py", "exec"), LIBRARY)


@agent()
async def connected(order: str) -> str:
    keeping = asyncio.create_task(LIBRARY["keep_alive"]())  # noqa: F841, RUF006
    for _ in range(1 + os.urandom(1)[0] % 5):
        await LIBRARY["connect"]()
    return await deadline(order, "timeout")


@agent()
async def upgraded(order: str) -> str:
    """With TEST_CHANGE, it has timers in its past of which the ledger has nothing."""
    if os.environ.get("TEST_CHANGE"):
        await asyncio.sleep(DAY)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DAY):
                await asyncio.Event().wait()
        POOL.submit(look, order, "in a thread").result()
    await pay_later(order, "once")
    await cf.wait_for_signal("go")
    return "done"


# Losing results


async def _fail(order):
    await look_later(order, "beside")
    raise ValueError


async def _pay_and_wait(order):
    await pay_later(order, "x")
    await cf.wait_for_signal("never")


async def _pay_then_fail(order):
    await pay_later(order, "x")
    raise ValueError


async def _lose(order, how):
    paid = asyncio.Event()

    async def paying():
        await pay_later(order, "x")
        paid.set()

    async def failing():
        await paid.wait()
        raise ValueError

    if how == "gather":
        await asyncio.gather(paying(), failing())
    elif how == "group":
        async with asyncio.TaskGroup() as group:
            group.create_task(paying())
            group.create_task(failing())
    elif how == "anyio_group":
        async with anyio.create_task_group() as group:
            group.start_soon(paying)
            group.start_soon(failing)
    elif how == "parallel":
        await cf.parallel(paying, lambda: 1 / 0)
    elif how == "raised":
        await asyncio.create_task(_pay_then_fail(order))
    else:
        await within(how, 2, _pay_and_wait(order))


@agent()
async def losing(order: str, how: str, again: bool = False) -> object:
    if not again:
        with contextlib.suppress(Exception):
            await _lose(order, "gather" if how == "continued" else how)
        if how == "continued":
            return cf.Continue(order=order, how=how, again=True)
    return await pay_later(order, "x")


@agent()
async def meaning_it(order: str) -> None:
    """It pays twelve times, and means to."""
    await pay_later(order, "x")
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.05):
            await cf.wait_for_signal("never")
    for _ in range(2):
        await asyncio.wait_for(pay_later(order, "x"), DAY)
        async with asyncio.TaskGroup() as group:
            group.create_task(pay_later(order, "x"))
    await asyncio.gather(pay_later(order, "x"), pay_later(order, "x"))
    await asyncio.gather(pay_later(order, "x"), _fail(order), return_exceptions=True)
    kept = asyncio.create_task(pay_later(order, "x"))
    with contextlib.suppress(ValueError):
        await asyncio.gather(kept, _fail(order))
    await kept
    await pay_later(order, "x")
    first = asyncio.create_task(_pay_then_fail(order))

    async def after_the_first():
        await asyncio.wait([first])
        await pay_later(order, "x")

    await asyncio.gather(first, after_the_first(), return_exceptions=True)


# Work left behind


@agent()
def threading_out(order: str, how: str) -> None:
    def late():
        time.sleep(0.3)
        with contextlib.suppress(cf.MisplacedCall):
            look(order, "escaped")

    if how == "pool":
        POOL.submit(look, order, "escaped")
    elif how == "caught":
        with contextlib.suppress(cf.MisplacedCall):
            POOL.submit(pay, order, "escaped").result()
    else:
        threading.Thread(target=late).start()


@cf.step
def look_in_a_thread(order: str) -> str:
    return POOL.submit(look, order, "inside").result()


@agent()
def threading_in(order: str) -> str:
    POOL.submit(len, order).result()  # So the pool's thread is one that an agent started.
    return look_in_a_thread(order)


@agent()
async def leaving_behind(order: str, how: str) -> None:
    async def twice():
        await pay_later(order, "first")
        await pay_later(order, "second")

    async def delayed():
        await asyncio.sleep(DAY)
        await pay_later(order, "delayed")

    async def ticking():
        while True:
            await asyncio.sleep(DAY)

    left = {"twice": twice, "delayed": delayed, "ticking": ticking}
    asyncio.create_task(left[how]() if how in left else look_later(order, "x"))  # noqa: RUF006
