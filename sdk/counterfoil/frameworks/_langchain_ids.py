"""Makes the ids that LangChain and LangGraph give to messages and runs the same on replay."""

import contextvars
import re
from typing import Any

from langchain.agents.middleware import summarization
from langchain_core.callbacks import manager
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.utils import utils
from langgraph.graph import message, ui
from langgraph.pregel import Pregel, _loop, _messages

from counterfoil.frameworks import _runs
from counterfoil.frameworks._patches import wraps_method


def _metadata() -> dict[str, Any]:
    return (var_child_runnable_config.get() or {}).get("metadata") or {}


def node() -> str:
    """Return the path of the running node, without the ids that LangGraph puts in it."""
    return re.sub(r":[^|]*", "", _metadata().get("langgraph_checkpoint_ns", ""))


def _task() -> object:
    """Identify the running node among others of its name, such as those that `Send` starts."""
    return node(), _metadata().get("langgraph_step"), _metadata().get("langgraph_path")


def install() -> None:
    for module in (message, _messages, summarization):
        vars(module)["uuid"] = _runs.UuidModule(module)
    uuid7 = vars(manager)["uuid7"]
    vars(manager)["uuid7"] = lambda: _runs.new_id("run", _task(), otherwise=uuid7)
    for module in (utils, ui):
        vars(module)["uuid4"] = lambda: _runs.new_id("message", _task())

    @wraps_method(Pregel, "stream")
    def stream(stream: Any, graph: Any, input: Any, *args: Any, **options: Any) -> Any:
        items = stream(graph, input, *args, **options)
        return _runs.streamed(items, graph.name, sorted(graph.nodes), node(), input)

    @wraps_method(Pregel, "astream")
    def astream(stream: Any, graph: Any, input: Any, *args: Any, **options: Any) -> Any:
        items = stream(graph, input, *args, **options)
        return _runs.streamed_async(items, graph.name, sorted(graph.nodes), node(), input)

    @wraps_method(_loop.PregelLoop, "__init__")
    def keep_context(init: Any, loop: Any, *args: Any, **options: Any) -> None:
        init(loop, *args, **options)
        loop.counterfoil_context = _runs.agent_code() and contextvars.copy_context()

    @wraps_method(_loop.PregelLoop, "put_writes")
    def put_writes(put: Any, loop: Any, task_id: str, writes: Any, **options: Any) -> Any:
        """Parallel nodes end in any order, on threads that lack the task's context.

        So give their messages ids here, each derived from what the node wrote.
        """
        if loop.counterfoil_context:
            loop.counterfoil_context.copy().run(_give_ids, loop.specs, writes)
        return put(loop, task_id, writes, **options)


def _give_ids(channels: Any, writes: Any) -> None:
    for index, write in enumerate(list(writes)):
        with _runs.ids_for(write):
            _messages.ensure_message_ids(channels, one := [write])
        if one[0] is not write:
            writes[index] = one[0]
