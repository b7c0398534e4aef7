"""Work that an agent starts and does not look after: threads, and tasks that nobody awaits.

None of it may make a call in secret, or be dropped in silence. A call from a thread has no place in
the history that a replay could find again, so it is refused and fails the task. A task that nobody
awaits has such a place, so its calls are seen through before the agent ends.
"""

import asyncio
import functools
import threading
import time
from collections.abc import Callable
from concurrent import futures
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from counterfoil._errors import Error, MisplacedCall, ResultNotStored
from counterfoil._runtime import loop as loops
from counterfoil._runtime.context import Branch, Execution, inside
from counterfoil._source import authorship
from counterfoil.protocol import Operation

if TYPE_CHECKING:
    from counterfoil._runtime.scheduler import Scheduler

THREAD_WAIT, DAEMON_WAIT = 30.0, 2.0
"""How long an agent that has returned waits for its threads, which may yet try to make a call."""


def run_astray(execution: Execution, function: Callable[[], Any]) -> Any:
    with inside(Branch(execution, stray=True)):
        return function()


def wait_for_threads(execution: Execution) -> None:
    began = time.monotonic()
    while execution.threads and not execution.misplaced:
        thread = execution.threads.pop()
        is_daemon = isinstance(thread, threading.Thread) and thread.daemon
        left = max(began + (DAEMON_WAIT if is_daemon else THREAD_WAIT) - time.monotonic(), 0)
        if isinstance(thread, threading.Thread):
            thread.join(left)
            is_running = thread.is_alive()
        else:
            is_running = not thread.done() and bool(futures.wait([thread], left).not_done)
        if is_running and not is_daemon:
            execution.refuse(
                f"A thread that the agent started was still running {THREAD_WAIT:g} s after it "
                "returned. Wait for the thread, or move its work into a step or a tool."
            )


async def finish_tasks(scheduler: "Scheduler") -> None:
    """The agent has returned. Let the tasks that nobody awaits finish the calls that they make.

    One that lost a race, or that waits for a signal or a queue, is simply cancelled afterwards.
    """
    while left := [task for task in scheduler.tasks if _is_unawaited(task)]:
        await loops.until_quiet(scheduler.is_agent_code)
        flows = {scheduler.flows[task] for task in left if _is_unawaited(task)}
        calls, asleep = [], set()
        for waiter, (flow, request) in scheduler.awaiting.items():
            if not waiter.done() and not flows.isdisjoint(flow.lineage()):
                name = request.name if isinstance(request, Operation) else None
                if name in ("sleep", "ask"):
                    asleep.update(flow.lineage())
                elif name != "wait_for_signal":
                    calls.append(waiter)
        if calls:
            await asyncio.wait(calls)
        elif {task for task in scheduler.tasks if _is_unawaited(task)} <= set(left):
            for timer in scheduler.pending_timers():
                asleep.update(timer.flow.lineage() if timer.kind == "sleep" else ())
            _refuse_sleepers([task for task in left if scheduler.flows[task] in asleep & flows])
            break
    _raise_unread_error(scheduler.failures)


def _is_unawaited(task: Any) -> bool:
    is_ours = not getattr(task, "awaited", True) and task.flow.own
    return is_ours and not (task.done() or task.cancelling())


def _refuse_sleepers(tasks: "list[asyncio.Task[Any]]") -> None:
    """It may be a reminder that must be sent, or an alarm that must not. Only its author knows."""
    for task in tasks:
        coroutine: Any = task.get_coro()
        frame = getattr(coroutine, "cr_frame", None)
        if frame and _may_call(frame.f_code, {**frame.f_globals, **frame.f_locals}, set()):
            raise MisplacedCall(
                f"The agent returned while {frame.f_code.co_name}() was still waiting in a task "
                "that nobody awaits, so the rest of its calls did not run. Await that task, or "
                "cancel it."
            )


def _may_call(code: CodeType, scope: dict[str, Any], seen: set[CodeType]) -> bool:
    """Whether the code names anything of Counterfoil's, itself or through the agent's functions.

    One that does not, such as a loop that keeps a connection alive, can be cancelled safely.
    """
    if code in seen:
        return False
    seen.add(code)
    names = (*code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars)
    values = [scope[name] for name in names if name in scope]
    for owner in list(values):  # Its attributes too, as in `self.send` or `billing.refund`.
        for holder in (getattr(owner, "__dict__", {}), *map(vars, type(owner).__mro__)):
            values += [holder[name] for name in code.co_names if name in holder]
    for value in values:
        value = getattr(value, "func", value) if isinstance(value, functools.partial) else value
        if authorship.is_counterfoil(value) or asyncio.iscoroutine(value):
            return True
        if isinstance(value, FunctionType):
            inner, module = value.__code__, value.__globals__
            if authorship.is_own(inner.co_filename, module) and _may_call(
                inner, {**scope, **module}, seen
            ):
                return True
    return any(_may_call(c, scope, seen) for c in code.co_consts if isinstance(c, CodeType))


def _raise_unread_error(failures: "list[asyncio.Future[Any]]") -> None:
    for future in failures:
        # asyncio clears this flag when anyone looks at the error.
        if future._log_traceback and _came_of_a_call(error := future.exception()):
            assert error
            error.add_note("It was raised in an asyncio task that nobody awaited.")
            raise error


def _came_of_a_call(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_came_of_a_call, error.exceptions))
    return error is not None and (
        isinstance(error, Error | ResultNotStored) or _came_of_a_call(error.__context__)
    )
