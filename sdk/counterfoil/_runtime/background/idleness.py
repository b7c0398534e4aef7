"""Tells a thread or a task that has work in hand from a helper that is only waiting for some.

A client often starts a keep-alive or telemetry thread when it is first used. Waiting for that to
end would cost each failure the tool's whole timeout. A thread or task counts as idle only if it is
blocked in a wait just now, and its code shows that it is a long-lived service:

- it takes from a queue, in a loop;
- it is an event loop that runs for ever, whose tasks are judged one by one;
- it is in the background, in a loop that has no way out but a signal to stop; or
- a library started it in the background, and it is looping in that library's code alone.

Anything else is busy, such as a timer, a retry that is backing off, or a read from a socket.
"""

import ast
import asyncio
import functools
import linecache
import re
import sys
import threading
from types import FrameType
from typing import Any

from counterfoil._source.authorship import callers, frame_is_own, is_own, module_of

_WAITS = {
    "threading": {"wait", "wait_for"},
    "queue": {"get"},
    "selectors": {"select"},
    "asyncio.tasks": {"sleep"},
    "asyncio.locks": {"wait", "wait_for"},
    "asyncio.queues": {"get"},
}
"""The functions in which a thread or a task waits. Waiting for a lock or a future is work."""
# These are written in C and have no frame, so only the caller's line shows them.
_WAITS_IN_C = re.compile(r"\b(sleep|select|poll)\(")
_TAKES_IN_C = re.compile(r"\.get\((\)|block|timeout|True)|iter\([\w.]+\.get,")
_UNTIL_TOLD = re.compile(
    r"not [\w.]+\.(wait|is_set)\(.*\)"
    r"|not [\w.]*(stop|stopped|stopping|closed|closing|shutdown)"
    r"|[\w.]*(running|alive)"
)
"""The tests of a loop that goes on until someone else stops it."""


def thread_is_busy(thread: threading.Thread, by_library: bool, package: str) -> bool:
    if not thread.is_alive():
        return False
    frames = list(callers(sys._current_frames().get(thread.ident or 0)))[::-1]
    while frames and module_of(frames[0]).partition(".")[0] in ("threading", "counterfoil"):
        del frames[0]
    names = {frame.f_code.co_name for frame in frames if module_of(frame) == "asyncio.base_events"}
    if "run_forever" in names and "run_until_complete" not in names:
        return frames[-1].f_code.co_name not in ("select", "run_forever")
    return not _is_idle(frames, thread.daemon, by_library, package)


def task_is_busy(task: asyncio.Future[Any], by_library: bool, package: str) -> bool:
    if task.done() or task.get_loop().is_closed():
        return False
    waiter = getattr(task, "_fut_waiter", None)
    if waiter is None or waiter.done():
        return True  # It is running, or about to.
    frames, coroutine = [], task.get_coro() if isinstance(task, asyncio.Task) else None
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append(frame)
        coroutine = getattr(coroutine, "cr_await", None)
    return not (frames and _is_wait(frames[-1]) and _is_idle(frames, True, by_library, package))


def _is_idle(frames: list[FrameType], background: bool, by_library: bool, package: str) -> bool:
    """Whether this stack, outermost frame first, is that of a service waiting for work."""
    waits = []
    while frames and _is_wait(frames[-1]):
        waits.append(frames.pop())
    if not frames or module_of(frames[-1]).startswith(
        ("threading", "concurrent.", "multiprocessing")
    ):
        return False
    line = _line(frames[-1])
    if not (waits or _WAITS_IN_C.search(line) or _TAKES_IN_C.search(line)):
        return False
    if waits[-1].f_code.co_name == "get" if waits else _TAKES_IN_C.search(line):
        # Last in, first out is how connections are pooled, and whoever waits for one has work.
        is_pool = waits and "Lifo" in type(waits[-1].f_locals.get("self")).__name__
        return not is_pool and ("iter(" in line or any(map(_loops_around, frames)))
    if not background:
        return False
    if by_library and not any(frame_is_own(frame, package) for frame in frames):
        return any(map(_loops_around, frames))
    # The loop must be the one that waits. A wait in a function that it calls may be a retry's.
    loops, is_whole_job = _loops_around(frames[-1]), len(frames) == 1
    return bool(loops) and all(
        _never_ends(loop) or (is_whole_job and is_last and _ends_only_when_told(loop))
        for loop, is_last in loops
    )


def _is_wait(frame: FrameType) -> bool:
    return frame.f_code.co_name in _WAITS.get(module_of(frame), ())


def _ends_only_when_told(loop: ast.While) -> bool:
    """Whether it is like `while not stop.wait(5):`, and never gives that signal itself."""
    test, body = ast.unparse(loop.test), ast.unparse(loop)
    stops_itself = ".set()" in body or f"{test.removeprefix('not ')} = " in body
    return bool(_UNTIL_TOLD.fullmatch(test)) and not stops_itself and not _has_exit(loop)


def _never_ends(loop: ast.While) -> bool:
    return isinstance(loop.test, ast.Constant) and not _has_exit(loop)


def _has_exit(loop: ast.While) -> bool:
    return any(isinstance(node, ast.Break | ast.Return | ast.Raise) for node in ast.walk(loop))


def _loops_around(frame: FrameType) -> list[tuple[ast.While, bool]]:
    """The `while` loops that this frame is in, and whether each ends its function."""
    code, line = frame.f_code, frame.f_lineno or 0
    return [
        (loop, is_last)
        for loop, is_last in _loops_in(code.co_filename)
        if code.co_firstlineno < loop.lineno <= line <= (loop.end_lineno or 0)
    ]


@functools.lru_cache(maxsize=64)
def _loops_in(filename: str) -> list[tuple[ast.While, bool]]:
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(filename)))))
    except (SyntaxError, ValueError):
        return []
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    last = {function.body[-1] for function in functions}
    return [(node, node in last) for node in nodes if isinstance(node, ast.While)]


def is_users(function: object, package: str) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    code, names = getattr(function, "__code__", None), getattr(function, "__globals__", None)
    return bool(code and names is not None and is_own(code.co_filename, names, package))


def _line(frame: FrameType) -> str:
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
