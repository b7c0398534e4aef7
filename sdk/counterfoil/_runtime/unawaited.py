"""Deals with the asyncio tasks that an agent starts and never awaits.

Their calls have addresses like any other, and must not be dropped in silence. So when the agent
returns, the calls in progress are finished. A task that could still make a call after a sleep is
an error, and so is the failure of a call that nobody read.
"""

import asyncio
import functools
from types import CodeType, FunctionType
from typing import Any

from counterfoil._errors import Error, MisplacedCall, ResultNotStored
from counterfoil._runtime import loop as loops
from counterfoil._runtime.scheduler import Scheduler
from counterfoil._source import authorship
from counterfoil.protocol import Operation


async def finish_tasks(scheduler: Scheduler) -> None:
    """Let the tasks that nobody awaits finish their calls, now that the agent has returned.

    One that lost a race, or that waits for a signal or a queue, is simply cancelled afterwards.
    """
    activity = scheduler.activity
    for finish in activity.finishers:
        await finish()
    while left := [task for task in activity.tasks if _is_unawaited(task)]:
        quiet = asyncio.Event()
        loops.when_quiet(activity.is_agent_code, quiet.set)
        await quiet.wait()
        flows = {activity.flows[task] for task in left if _is_unawaited(task)}
        calls, asleep = [], set()
        for waiter, (flow, request) in activity.awaiting.items():
            if not waiter.done() and not flows.isdisjoint(flow.lineage()):
                name = request.name if isinstance(request, Operation) else None
                if name in ("sleep", "ask"):
                    asleep.update(flow.lineage())
                elif name != "wait_for_signal":
                    calls.append(waiter)
        if calls:
            await asyncio.wait(calls)
        elif {task for task in activity.tasks if _is_unawaited(task)} <= set(left):
            for timer in scheduler.timers.scheduled:
                asleep.update(timer.flow.lineage() if timer.kind == "sleep" else ())
            _refuse_sleepers([task for task in left if activity.flows[task] in asleep & flows])
            break
    _raise_unread_error(activity.failures)


def _is_unawaited(task: Any) -> bool:
    is_ours = not getattr(task, "awaited", True) and task.flow.own
    return is_ours and not (task.done() or task.cancelling())


def _refuse_sleepers(tasks: list[asyncio.Task[Any]]) -> None:
    """Raise, because we cannot tell a reminder that must be sent from an alarm that must not."""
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
            is_own = authorship.is_own(inner.co_filename, module)
            if is_own and _may_call(inner, {**scope, **module}, seen):
                return True
    return any(_may_call(c, scope, seen) for c in code.co_consts if isinstance(c, CodeType))


def _raise_unread_error(failures: list[asyncio.Future[Any]]) -> None:
    for future in failures:
        # asyncio clears this flag when anyone looks at the error.
        if future._log_traceback and _came_from_a_call(error := future.exception()):
            assert error
            error.add_note("It was raised in an asyncio task that nobody awaited.")
            raise error


def _came_from_a_call(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_came_from_a_call, error.exceptions))
    return error is not None and (
        isinstance(error, Error | ResultNotStored) or _came_from_a_call(error.__context__)
    )
