"""Starts an execution, runs its coroutines on our own loop, and ends it."""

import asyncio
import functools
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from counterfoil._runtime import asyncio_hooks, unawaited
from counterfoil._runtime import loop as loops
from counterfoil._runtime.activity import Activity
from counterfoil._runtime.background import threads
from counterfoil._runtime.context import Execution
from counterfoil.protocol import Backend

T = TypeVar("T")


def start(backend: Backend, continuation: int = 0, module: str = "") -> Execution:
    """`module` is the one that has the agent's code."""
    threads.install()
    asyncio_hooks.intercept_runs(run)
    return Execution(backend, continuation, module)


def adopt(execution: Execution, loop: asyncio.AbstractEventLoop) -> None:
    """Declare that the agent's code runs on this loop, in the current task if there is one."""
    asyncio_hooks.install(loop)
    activity = execution.scheduler.activity
    activity.loop, activity.main = loop, asyncio.current_task(loop)


def run(execution: Execution, main: Coroutine[Any, Any, T]) -> T:
    """Run an agent's coroutine to its end, and then wait for any work that it left running."""
    scheduler = execution.scheduler
    activity, driver = scheduler.activity, scheduler.driver
    if threading.get_ident() != scheduler.home_thread:
        return scheduler.run_from_thread(main)

    async def run_main() -> T:
        value = await main
        await unawaited.finish_tasks(scheduler)
        return value

    loop = loops.own()
    adopt(execution, loop)
    activity.owns_loop, loop.selector.between_turns = True, driver.between_turns
    activity.main = task = asyncio.Task(run_main(), loop=loop)
    try:
        return loop.run_until_complete(task)
    except Exception as error:
        scheduler.timers.blame(error)
        raise
    finally:
        done: Future[None] = Future()
        driver.post(functools.partial(driver.dispatcher.end, done))
        loop.run_until_complete(asyncio.Task(_drain(activity, done), loop=loop))
        activity.loop = activity.main = loop.selector.between_turns = None
        activity.owns_loop = False
        if stopped := scheduler.resume():
            main.close()
            raise stopped


async def _drain(activity: Activity, done: Future[None]) -> None:
    """Wait for the work that is running, and for the rest of the code to be cancelled."""
    await asyncio.wrap_future(done)
    while left := [*activity.tasks, *activity.awaiting]:
        await asyncio.wait(left)
        await asyncio.sleep(0)


def close(execution: Execution, *, raised: bool | None = None, report: bool = True) -> None:
    """Wait for what the agent's code left running, and report the results that it lost.

    By default the code is taken to have `raised` if an exception is propagating.
    """
    scheduler = execution.scheduler
    dispatcher, losses = scheduler.driver.dispatcher, scheduler.activity.losses
    was_stopped = scheduler.stopped
    if not was_stopped and not (sys.exception() if raised is None else raised):
        threads.wait_for_unmanaged(execution)
    losses.continues(losses.root)
    done: Future[None] = Future()
    with loops.hide_running_loop():
        end = functools.partial(dispatcher.end, done, report=report)
        scheduler.driver.post_and_drive(end, until=done.done)
        done.result()
    if dispatcher.stopped and not (was_stopped or dispatcher.ending):
        raise dispatcher.stopped
