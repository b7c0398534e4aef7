"""Every place where Counterfoil reaches into asyncio and anyio.

Each hook looks at the running context first. Outside an agent's own code, which includes the bodies
of its steps and tools, it does just what the original did.
"""

import asyncio
import functools
import importlib
import sys
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextvars import Context, copy_context
from typing import Any

from counterfoil._runtime import calls, losses
from counterfoil._runtime.background.threads import run_inside
from counterfoil._runtime.context import Branch, Execution, inside, place
from counterfoil._runtime.losses import Flow, Losses
from counterfoil._runtime.timers import SHORT_WAIT, Timer, is_sleep
from counterfoil._source.authorship import caller_is_own


def _branch(loop: object = None, context: Context | None = None) -> Branch | None:
    """The branch whose code is running, if it runs on its execution's loop."""
    where = place.get() if context is None else place.get_in(context)
    if not isinstance(where, Branch) or where.unmanaged:
        return None
    agent_loop = where.execution.scheduler.activity.loop
    return where if agent_loop and agent_loop is (loop or asyncio._get_running_loop()) else None


def _is_own(branch: Branch) -> bool:
    own = caller_is_own()
    if own is None:  # Only asyncio is on the stack, in a task or in a callback.
        scheduler = branch.execution.scheduler
        in_task = asyncio.current_task(scheduler.activity.loop) is not None
        firing = scheduler.timers.firing
        return (
            scheduler.activity.losses.current().own if in_task else bool(firing and firing.recorded)
        )
    return own


# Tasks


def _is_waiting(callback: Callable[..., Any]) -> bool:
    """Whether this done callback means that someone awaits the task. Gather's may not."""
    if isinstance(getattr(callback, "__self__", None), asyncio.Task):
        return True
    is_library = (getattr(callback, "__module__", None) or "").startswith(("asyncio.", "anyio."))
    name = getattr(callback, "__qualname__", "")
    is_partial = isinstance(callback, functools.partial) and _is_waiting(callback.func)
    return is_partial or (is_library and not name.startswith(("gather.", "shield.")))


def _waits_on_a_finished_queue(coroutine: Any) -> bool:
    """Whether it is a queue's worker, and `task_done` has been called for every item."""
    while frame := getattr(coroutine, "cr_frame", None):
        if frame.f_code is asyncio.Queue.get.__code__:
            return not frame.f_locals["self"]._unfinished_tasks
        coroutine = coroutine.cr_await
    return False


class BranchTask(asyncio.Task[Any]):
    """A task that agent code started. It has a branch and a flow of its own."""

    def __init__(self, coroutine: Any, branch: Branch, flow: Flow, **options: Any) -> None:
        self.flow, self._losses = flow, branch.execution.scheduler.activity.losses
        self.awaited = False
        self.dismissed = False
        """It was cancelled only because its work was done, so none of its calls is lost."""
        self._hash = zlib.crc32(branch.name.encode())
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        """Not its id, so that a set of tasks has the same order in every process."""
        return self._hash

    def add_done_callback(self, fn: Any, /, *, context: Context | None = None) -> None:
        self.awaited = self.awaited or _is_waiting(fn)
        super().add_done_callback(fn, context=context or copy_context())

    def cancel(self, msg: Any = None) -> bool:
        if not self.done():
            self.dismissed = _waits_on_a_finished_queue(self.get_coro())
            if not self.dismissed:
                self._losses.cancel_requested(self.flow)
        return super().cancel(msg)

    def __await__(self) -> Generator[Any, None, Any]:
        reader = self._losses.current()
        try:
            result = yield from super().__await__()
        except Exception:
            reader.unread[self.flow] = None  # It need not be the parent who awaits it.
            raise
        reader.unread.pop(self.flow, None)
        return result

    def result(self) -> Any:
        result = super().result()
        self._losses.current().unread.pop(self.flow, None)  # Read after all, though gather raised.
        return result


def _task_factory(earlier: Any) -> Any:
    def make(loop: Any, coroutine: Any, **options: Any) -> Any:
        given = options.get("context")
        if (parent := _branch(loop, given)) is None:
            if earlier:
                return earlier(loop, coroutine, **options)
            return asyncio.Task(coroutine, loop=loop, **options)
        scheduler, branch = parent.execution.scheduler, parent.fork()
        starter = scheduler.activity.losses.current()
        scheduler.activity.losses.continues(starter)
        flow = starter.start(own=_is_own(parent))
        options["context"] = context = copy_context() if given is None else given.copy()
        context.run(place.set, branch)
        context.run(losses.current_flow.set, flow)
        if earlier:
            task = earlier(loop, coroutine, **options)
        else:
            task = BranchTask(coroutine, branch, flow, loop=loop, **options)
        scheduler.track(task, flow)
        return task

    make.names_branches = True  # type: ignore[attr-defined]
    return make


class _Gathering(asyncio.tasks._GatheringFuture):  # type: ignore[name-defined,misc]
    """What `asyncio.gather` returns. If it raises, its members' results never reach the code."""

    def __init__(self, children: list[Any], *, loop: Any) -> None:
        super().__init__(children, loop=loop)
        branch = _branch(loop)
        self._activity = branch.execution.scheduler.activity if branch else None
        self._flow = self._activity.losses.current() if self._activity else None

    def _members(self) -> Iterator[Any]:
        for child in self._children:
            yield from child._members() if isinstance(child, _Gathering) else [child]

    def add_done_callback(self, fn: Any, /, *, context: Context | None = None) -> None:
        if self._activity and _is_waiting(fn):
            for member in self._members():
                if isinstance(member, BranchTask):
                    member.awaited = True
        super().add_done_callback(fn, context=context or copy_context())

    def set_exception(self, exception: BaseException, /) -> None:
        super().set_exception(exception)
        if self._activity and self._flow:
            self._activity.failures.append(self)
            flows = (self._activity.flows.get(member) for member in self._members())
            self._flow.unread.update(dict.fromkeys(filter(None, flows)))


class _OrderedSet(set[Any]):
    """A set that gives its members in the order that they were added."""

    def __init__(self, members: Iterable[Any] = ()) -> None:
        self._order = dict.fromkeys(members)
        super().__init__(self._order)

    def add(self, member: Any) -> None:
        self._order[member] = None
        super().add(member)

    def __iter__(self) -> Iterator[Any]:
        self._order.update(dict.fromkeys(super().__iter__()))
        return iter([member for member in self._order if member in self])


def _set(members: Iterable[Any] = ()) -> set[Any]:
    """Replaces `set` in `asyncio.tasks`, so that `as_completed` starts coroutines in order.

    A set's order follows their ids, which would give them other branches in another process.
    """
    return _OrderedSet(members) if _branch() else set(members)


# Blocks that can be cut short

_blocks: dict[int, tuple[Losses, Flow, int]] = {}
"""Where each open timeout, task group and cancel scope began, by its id."""


def _begin(block: object) -> None:
    if branch := _branch():
        lost = branch.execution.scheduler.activity.losses
        _blocks[id(block)] = lost, lost.current(), len(lost.current().items)


def _end(block: object, *, cut_short: bool) -> None:
    if (began := _blocks.pop(id(block), None)) and cut_short:
        lost, flow, since = began
        lost.interrupted(flow, since)


def _watch_block(kind: Any) -> None:
    """Patch `Timeout` or `TaskGroup`. Each raises from `__aexit__` only if it was cut short."""
    enter, leave = kind.__aenter__, kind.__aexit__

    async def aenter(self: Any) -> Any:
        _begin(self)
        return await enter(self)

    async def aexit(self: Any, *error: Any) -> Any:
        raised = True
        try:
            result = await leave(self, *error)
            raised = False
            return result
        finally:
            _end(self, cut_short=raised)

    kind.__aenter__, kind.__aexit__ = aenter, aexit


@functools.cache
def _watch_anyio() -> None:
    scope = importlib.import_module("anyio._backends._asyncio").CancelScope
    enter, leave = scope.__enter__, scope.__exit__

    def on_enter(self: Any) -> Any:
        _begin(self)
        return enter(self)

    def on_exit(self: Any, kind: Any, error: Any, trace: Any) -> Any:
        try:
            return leave(self, kind, error, trace)
        finally:
            # Libraries cancel a scope by hand to close it in good order, which loses nothing.
            timed_out = self.cancelled_caught and self.deadline != float("inf")
            _end(self, cut_short=timed_out or isinstance(error, ExceptionGroup))

    scope.__enter__, scope.__exit__ = on_enter, on_exit


@functools.cache
def _watch_asyncio() -> None:
    vars(asyncio.tasks).update(set=_set, _GatheringFuture=_Gathering)
    _watch_block(asyncio.Timeout)
    _watch_block(asyncio.TaskGroup)


# The loop

_RUN_PATCH = "counterfoil.asyncio-run"
_CHECKS_OF_A_DEADLINE = ("Timeout.reschedule", "CancelScope._timeout")
"""These set no timer if the deadline has passed, so nothing would record that it had."""
_LONG_AGO = -sys.float_info.max


@functools.cache
def intercept_runs(run_on_our_loop: Callable[[Execution, Any], Any]) -> None:
    """Make a plain agent's `asyncio.run` or `anyio.run` use the scheduler's loop."""
    run = asyncio.Runner.run

    @functools.wraps(run)
    def on_run(self: Any, coro: Any, **options: Any) -> Any:
        # A Runner that the code keeps has a loop whose tasks must outlive this one run.
        is_once = sys._getframe(1).f_globals.get("__name__", "").startswith(("asyncio.", "anyio."))
        branch = place.get()
        if is_once and isinstance(branch, Branch) and _can_take_over(branch, coro):
            return run_on_our_loop(branch.execution, coro)
        return run(self, coro, **options)

    asyncio.Runner.run = on_run  # type: ignore[method-assign]


def _can_take_over(branch: Branch, coroutine: Any) -> bool:
    execution = branch.execution
    is_known = execution.scheduler.knows_this_thread() and not asyncio._get_running_loop()
    if not (is_known and asyncio.iscoroutine(coroutine) and caller_is_own()):
        return False
    # The first release gave the tasks of such a loop no branches, so its calls have other
    # addresses. A task that has them in its history goes on in that way until it continues.
    if _RUN_PATCH not in execution.patches:
        with inside(Branch(execution, "asyncio")):
            options = {"marker": _RUN_PATCH}
            execution.patches[_RUN_PATCH] = calls.operate("patched", {}, options, side="patch")
    return execution.patches[_RUN_PATCH]


def _is_unwinding(loop: Any) -> bool:
    branch = _branch(loop)
    return bool(branch and branch.execution.scheduler.is_unwinding and _is_own(branch))


def install(loop: Any) -> None:
    """Prepare a loop to run agents' code. It may be the application's, and stays usable as such."""
    _watch_asyncio()
    if "anyio" in sys.modules:
        _watch_anyio()
    if not getattr(factory := loop.get_task_factory(), "names_branches", False):
        loop.set_task_factory(_task_factory(factory))
    if "call_at" in vars(loop):
        return
    real_time = loop.time
    kind = type(loop)  # Its methods are looked up at each use, since others may wrap them later.

    def timing() -> Branch | None:
        branch = _branch(loop)
        is_on = branch and asyncio._get_running_loop() is loop
        return branch if is_on and branch and not branch.execution.scheduler.stopped else None

    def time() -> Any:
        frame: Any = sys._getframe(1)
        is_loop = frame.f_globals.get("__name__") == "asyncio.base_events"
        if is_loop or (branch := timing()) is None or not _is_own(branch):
            return real_time()
        while frame.f_code.co_name == "current_time":  # anyio's name for this function.
            frame = frame.f_back
        scheduler = branch.execution.scheduler
        timers = scheduler.timers
        if not frame.f_globals.get("__name__", "").startswith(("asyncio.", "anyio.")):
            call = functools.partial(
                scheduler.call, perform=calls.no_work, any_thread=branch.any_thread
            )
            return timers.read(branch.side_address("clock"), call)
        return _LONG_AGO if frame.f_code.co_qualname in _CHECKS_OF_A_DEADLINE else timers.now()

    def schedule(branch: Branch, when: float | None, delay: float, *call: Any) -> Timer:
        timers, own = branch.execution.scheduler.timers, _is_own(branch)
        now = timers.now() if own else real_time()
        when, delay = (now + delay, delay) if when is None else (when, when - now)
        timer = Timer(timers, when, delay, *call)
        # Each kind is counted apart, so that a library's timers cannot move the agent's.
        timer.address = branch.side_address(("" if own else "library-") + timer.kind, check=False)
        return timers.add(timer, own=own)

    def call_at(when: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
        if branch := timing():
            return schedule(branch, when, 0, callback, args, context)
        return kind.call_at(loop, when, callback, *args, context=context)

    def call_later(delay: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
        if branch := timing():
            return schedule(branch, None, delay, callback, args, context)
        if delay >= SHORT_WAIT and is_sleep(callback) and _is_unwinding(loop):
            # A sleep in a `finally` would hold the worker. A later execution will do it.
            return kind.call_later(loop, 0, args[0].cancel)
        return kind.call_later(loop, delay, callback, *args, context=context)

    def run_in_executor(executor: Any, func: Any, *args: Any) -> Any:
        branch = _branch(loop)
        # The first test saves importing ProcessPoolExecutor, which is slow.
        is_process_pool = executor and isinstance(executor, futures.ProcessPoolExecutor)
        if branch and branch.execution.scheduler.activity.owns_loop and not is_process_pool:
            return branch.execution.scheduler.in_thread(
                functools.partial(run_inside, branch.fork(), func, *args)
            )
        return kind.run_in_executor(loop, executor, func, *args)

    vars(loop).update(
        time=time, call_at=call_at, call_later=call_later, run_in_executor=run_in_executor
    )
