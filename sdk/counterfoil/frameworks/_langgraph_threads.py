"""Makes each use of a graph's checkpointer in an agent's code a turn, through a `TurnSaver`."""

import copy
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any

from langgraph._internal._config import ensure_config
from langgraph._internal._constants import NULL_TASK_ID
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel, _algo, _checkpoint, _loop
from langgraph.types import Command

from counterfoil._runtime.context import Branch
from counterfoil._variables import setting
from counterfoil.frameworks import _langgraph_streams, _runs
from counterfoil.frameworks._conversations import run_now
from counterfoil.frameworks._langgraph_saver import TurnSaver
from counterfoil.frameworks._langgraph_store import Update
from counterfoil.frameworks._patches import wraps_method

_making_ids: ContextVar[Any] = ContextVar("counterfoil_making_ids", default=None)
"""The checkpointer for which LangGraph is making a checkpoint."""


class _Running(list[TurnSaver]):
    """The turns whose graphs are running in one execution."""


def _running(branch: Branch) -> _Running:
    running: _Running = branch.execution.framework_state.setdefault(_Running, _Running())
    return running


def _turn_for(saver: object, config: Any, *, writes: bool) -> TurnSaver | None:
    """Return None for a subgraph, which is part of its parent's turn."""
    branch, has_thread = _runs.agent_code(), "thread_id" in config.get("configurable", ())
    if not (branch and has_thread and isinstance(saver, BaseCheckpointSaver)):
        return None
    return None if isinstance(saver, TurnSaver) else TurnSaver(branch, saver, config, writes=writes)


def install() -> None:
    _install_for_runs()
    _install_for_state()
    _langgraph_streams.install()
    uuid6 = vars(_checkpoint)["uuid6"]

    def checkpoint_id(*, clock_seq: int) -> object:
        turn = _making_ids.get()
        is_ours = isinstance(turn, TurnSaver) and _runs.agent_code()
        return turn.checkpoint_id(clock_seq) if is_ours else uuid6(clock_seq=clock_seq)

    vars(_checkpoint)["uuid6"] = checkpoint_id


# Runs


def _install_for_runs() -> None:
    @wraps_method(_loop.SyncPregelLoop, "__init__")
    @wraps_method(_loop.AsyncPregelLoop, "__init__")
    def init(init: Any, loop: Any, *args: Any, checkpointer: Any, **options: Any) -> None:
        config = options["config"]
        if "__pregel_task_id" not in config.get("configurable", ()):  # It is no subgraph.
            config = {
                **config,
                "configurable": {**config.get("configurable", {}), "checkpoint_ns": ""},
            }
        loop.counterfoil_turn = turn = _turn_for(checkpointer, config, writes=True)
        init(loop, *args, checkpointer=turn or checkpointer, **options)

    @wraps_method(_loop.SyncPregelLoop, "__enter__")
    def enter(enter: Any, loop: Any) -> Any:
        run_now(_begin(loop, is_async=False))
        with setting(_making_ids, loop.checkpointer):
            return enter(loop)

    @wraps_method(_loop.AsyncPregelLoop, "__aenter__")
    async def enter_async(enter: Any, loop: Any) -> Any:
        if loop.counterfoil_turn:
            await _langgraph_streams.wait_for_dropped()
        await _begin(loop, is_async=True)
        with setting(_making_ids, loop.checkpointer):
            return await enter(loop)

    @wraps_method(_loop.SyncPregelLoop, "__exit__")
    def leave(leave: Any, loop: Any, kind: Any, error: Any, trace: Any) -> Any:
        with setting(_making_ids, loop.checkpointer):
            is_handled = leave(loop, kind, error, trace)
        run_now(_end(loop, None if is_handled else error, is_async=False))
        return is_handled

    @wraps_method(_loop.AsyncPregelLoop, "__aexit__")
    async def leave_async(leave: Any, loop: Any, kind: Any, error: Any, trace: Any) -> Any:
        with setting(_making_ids, loop.checkpointer):
            is_handled = await leave(loop, kind, error, trace)
        await _end(loop, None if is_handled else error, is_async=True)
        return is_handled

    @wraps_method(_loop.PregelLoop, "_put_checkpoint")
    def put_checkpoint(put: Any, loop: Any, *args: Any) -> Any:
        with setting(_making_ids, loop.checkpointer):
            return put(loop, *args)

    @wraps_method(_loop.PregelLoop, "after_tick")
    def after_tick(after_tick: Any, loop: Any) -> Any:
        if turn := loop.counterfoil_turn:
            tasks = sorted(loop.tasks.values(), key=lambda task: _algo.task_path_str(task.path))
            commanded = [w[1:] for w in loop.checkpoint_pending_writes if w[0] == NULL_TASK_ID]
            writes = [*commanded, *(write for task in tasks for write in task.writes)]
            state = [loop.stream_keys] if isinstance(loop.stream_keys, str) else loop.stream_keys
            turn.updates += [Update(loop.step, *write) for write in writes if write[0] in state]
        return after_tick(loop)


async def _begin(loop: Any, *, is_async: bool) -> None:
    if (turn := loop.counterfoil_turn) and (branch := _runs.agent_code()):
        is_new_input = not isinstance(loop.input, Command | None)
        await turn.begin(is_async=is_async, is_new_input=is_new_input)
        loop.counterfoil_running = _running(branch)
        loop.counterfoil_running.append(turn)


async def _end(loop: Any, error: BaseException | None, *, is_async: bool) -> None:
    if (turn := loop.counterfoil_turn) is None:
        return
    loop.counterfoil_running.remove(turn)
    if not (isinstance(error, GeneratorExit) or _langgraph_streams.is_let_go()):
        await turn.end(error, loop.specs, is_async=is_async)
        return
    try:
        await turn.end(GeneratorExit(), loop.specs, is_async=is_async)
    except Exception as failure:
        # Nobody hears an error from a dropped stream, so this fails the task.
        raise turn.branch.execution.refuse(
            f"The code stopped reading a graph's stream, and its turn could not be saved "
            f"({type(failure).__name__}). Close the stream before its checkpointer, with "
            "contextlib.aclosing or contextlib.closing."
        ) from failure


# Reading and changing the state by hand


def _with_turn(graph: Any, config: Any, *, writes: bool) -> tuple[Any, TurnSaver | None]:
    """Return a copy of the graph that uses a turn, and that turn if it is still to begin."""
    if not (branch := _runs.agent_code()):
        return graph, None
    config = ensure_config(graph.config, config)
    if "__pregel_checkpointer" in config.get("configurable", ()):
        return graph, None
    saver = graph._resolve_checkpointer(config)
    if (turn := _turn_for(saver, config, writes=writes)) is None:
        return graph, None
    graph = copy.copy(graph)
    for running in () if writes else _running(branch):
        # Code that reads a stream may look at the state that the run has reached.
        stores = (getattr(each, "storage", None) for each in (saver, running.saver))
        if running.thread == turn.thread and len(set(map(id, stores))) == 1:
            graph.checkpointer = running
            return graph, None
    graph.checkpointer = turn
    return graph, turn


def _install_for_state() -> None:
    @wraps_method(Pregel, "get_state")
    def get_state(get: Any, graph: Any, config: Any, **options: Any) -> Any:
        graph, turn = _with_turn(graph, config, writes=False)
        if turn:
            run_now(turn.begin(is_async=False))
        return get(graph, config, **options)

    @wraps_method(Pregel, "aget_state")
    async def get_state_async(get: Any, graph: Any, config: Any, **options: Any) -> Any:
        await _langgraph_streams.wait_for_dropped()
        graph, turn = _with_turn(graph, config, writes=False)
        if turn:
            await turn.begin(is_async=True)
        return await get(graph, config, **options)

    @wraps_method(Pregel, "get_state_history")
    def get_history(get: Any, graph: Any, config: Any, **options: Any) -> Iterator[Any]:
        yield from get_state(get, graph, config, **options)

    @wraps_method(Pregel, "aget_state_history")
    async def get_history_async(
        get: Any, graph: Any, config: Any, **options: Any
    ) -> AsyncIterator[Any]:
        await _langgraph_streams.wait_for_dropped()
        graph, turn = _with_turn(graph, config, writes=False)
        if turn:
            await turn.begin(is_async=True)
        async for snapshot in get(graph, config, **options):
            yield snapshot

    @wraps_method(Pregel, "bulk_update_state")
    def update(update: Any, graph: Any, config: Any, supersteps: Any) -> Any:
        return run_now(_update(update, graph, config, supersteps, is_async=False))

    @wraps_method(Pregel, "abulk_update_state")
    async def update_async(update: Any, graph: Any, config: Any, supersteps: Any) -> Any:
        await _langgraph_streams.wait_for_dropped()
        return await _update(update, graph, config, supersteps, is_async=True)


async def _update(update: Any, graph: Any, config: Any, supersteps: Any, *, is_async: bool) -> Any:
    graph, turn = _with_turn(graph, config, writes=True)
    if turn:
        await turn.begin(is_async=is_async)
        values = (each[0] for step in supersteps for each in step if isinstance(each[0], dict))
        writes = (write for value in values for write in value.items())
        turn.updates += [Update(turn.first_step, *w) for w in writes if w[0] in graph.channels]
    with setting(_making_ids, turn or _making_ids.get()):
        result = update(graph, config, supersteps)
        result = await result if is_async else result
    if turn:
        await turn.end(None, graph.channels, is_async=is_async)
    return result
