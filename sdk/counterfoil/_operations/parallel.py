"""Branches for plain code, which has no `asyncio.gather`."""

import asyncio
from collections.abc import Callable
from typing import Any

from counterfoil import _options, codec
from counterfoil._errors import DefinitionError
from counterfoil._runtime import calls, lifecycle, loop
from counterfoil._runtime.context import FROM_A_THREAD, current_branch
from counterfoil._runtime.losses import Flow


def parallel(*functions: Callable[[], Any], limit: int | None = None) -> Any:
    """Run plain functions side by side, and return their results in order. In async code, await it.

    All of them run to their end. If any raised, the error of the first such is then raised.
    """
    branch = current_branch("cf.parallel")
    execution = branch.execution
    if branch.unmanaged:
        raise execution.refuse(f"cf.parallel: this call {FROM_A_THREAD}")
    if wrong := [function for function in functions if not callable(function)]:
        raise DefinitionError(
            f"cf.parallel() takes functions, not {codec.describe(wrong[0])}. "
            "Write cf.parallel(lambda: first(a), lambda: second(b))."
        )
    slots = asyncio.Semaphore(
        len(functions) or 1 if limit is None else _options.count("limit", limit)
    )

    async def run_one(function: Callable[[], Any]) -> tuple[Any, BaseException | None]:
        async with slots:
            try:
                result = await asyncio.to_thread(function)
                return (await result if asyncio.iscoroutine(result) else result), None
            except Exception as error:
                return None, error

    async def run_all() -> list[Any]:
        flow = execution.scheduler.activity.losses.current()
        since = len(flow.items)
        endings = await asyncio.gather(*map(run_one, functions))
        for _, error in endings:
            if error:  # The caller gets none of the results.
                flow.unread.update(
                    {part: None for part in flow.items[since:] if isinstance(part, Flow)}
                )
                raise error
        return [result for result, _ in endings]

    if loop.running():
        return calls.Awaited(execution, "cf.parallel", run_all())
    return lifecycle.run(execution, run_all())
