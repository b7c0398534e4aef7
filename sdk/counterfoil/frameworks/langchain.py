"""The guard for LangChain's agents and LangGraph's graphs."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from counterfoil.frameworks import _runs, _shapes, _turns, _validation
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._patches import needs, wraps_method
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json, ModelTurn

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core import messages as lc
    from langchain_core.language_models import BaseChatModel
    from langchain_core.prompt_values import PromptValue
    from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
    from langchain_core.tools import BaseTool
    from langchain_core.tools import tool as make_tool
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest

    from counterfoil.frameworks import _langchain_ids, _langgraph_threads
    from counterfoil.frameworks._langchain_messages import (
        dump_message,
        dump_reply,
        dump_result,
        load_response,
        load_result,
    )
    from counterfoil.frameworks._langchain_tools import (
        ORIGINAL,
        InterceptedCall,
        _Complaint,  # noqa: F401 - Ledgers know it by this module's name.
        function_of,
        identity_of,
        says_read_only,
    )

__all__ = ["Guard"]


class Guard(BaseGuard):
    """Records the model calls of LangChain and LangGraph, and guards their tools."""

    def middleware(self) -> AgentMiddleware[Any, Any]:
        """Return middleware for `create_agent`. Put it last, so that it sees the real prompt."""
        return CounterfoilMiddleware(self)

    def model(self, model: Runnable[Any, Any]) -> Runnable[Any, lc.BaseMessage]:
        """Guard a chat model for a node of your own. Bind its tools first."""

        def begin(given: Any) -> ModelTurn:
            said = given.to_messages() if isinstance(given, PromptValue) else given
            said = lc.convert_to_messages([said] if isinstance(said, str) else said)
            return self._begin(said, getattr(model, "kwargs", {}).get("tools", ()))

        def call(given: Any, config: RunnableConfig) -> lc.BaseMessage:
            turn = begin(given)
            native = turn.take(
                lambda: dump_reply(turn, ModelResponse([model.invoke(given, config)]))
            )
            return load_response(native).result[0]

        async def call_async(given: Any, config: RunnableConfig) -> lc.BaseMessage:
            async def send() -> Json:
                return dump_reply(turn, ModelResponse([await model.ainvoke(given, config)]))

            turn = begin(given)
            return load_response(await turn.take_async(send)).result[0]

        return RunnableLambda(call, call_async, name="model")

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """Return a `ToolNode` for a graph of your own, whose model is `guard.model(...)`."""
        hooks = CounterfoilMiddleware(self)
        wrap, awrap = hooks.wrap_tool_call, hooks.awrap_tool_call
        return ToolNode(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

    def _shape(self, tool: Any) -> ToolShape:
        made: BaseTool = tool if isinstance(tool, BaseTool) else make_tool(tool)
        own = [made._run, made._arun] if function_of(made) is None else []
        bodies = [body for body in own if not body.__module__.startswith("langchain_core.")]
        return ToolShape(
            made.name,
            _shapes.of_model(made.tool_call_schema),
            function_of(made),
            other_bodies=(getattr(made, "coroutine", None), *bodies),
            model=_validation.if_runs_code(made.args_schema),
            aliases=_shapes.aliases(made.args_schema),
            says_read_only=says_read_only(made),
        )

    def _begin(
        self, messages: Sequence[lc.BaseMessage], tools: Sequence[Any], kind: str = ""
    ) -> ModelTurn:
        self._declare_secrets(identity_of(tool) for tool in tools if isinstance(tool, BaseTool))
        about = ensure_config().get("metadata", {})
        ours, hosted = list[str](), list[str]()
        for tool in tools:
            if isinstance(tool, BaseTool):
                ours.append(tool.name)
            elif "function" in tool or "input_schema" in tool or "parameters" in tool:
                ours.append(tool.get("function", tool)["name"])
            else:
                hosted.append(tool.get("name") or tool.get("type") or next(iter(tool)))
        agent = f"{kind}{about.get('lc_agent_name', '')}/{_langchain_ids.node()}"
        return self._turn(agent, [dump_message(message) for message in messages], ours, hosted)


class CounterfoilMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        turn = self._begin(request)
        return load_response(turn.take(lambda: dump_reply(turn, handler(request))))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        async def send() -> Json:
            return dump_reply(turn, await handler(request))

        turn = self._begin(request)
        return load_response(await turn.take_async(send))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return handler(self._guarded(request))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return await handler(self._guarded(request))

    def _begin(self, request: ModelRequest[Any]) -> ModelTurn:
        system = [request.system_message] if request.system_message else []
        return self._guard._begin([*system, *request.messages], request.tools)

    def _guarded(self, request: ToolCallRequest) -> ToolCallRequest:
        if request.tool is None:
            return request  # The model made the name up, and the node will tell it so.
        call = InterceptedCall(self._guard, request.tool, request.tool_call["id"])
        return request.override(tool=call.tool())


# Calls that bypass the guard: those of a plain ToolNode, of a node's own code and of middleware.


@wraps_method(BaseTool, "run")
def _run_tool(run: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    id = options.get("tool_call_id")
    with _runs.ids_for(id):
        return run(_as_guarded(tool, tool_input, id), tool_input, *args, **options)


@wraps_method(BaseTool, "arun")
async def _run_tool_async(
    run: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any
) -> Any:
    id = options.get("tool_call_id")
    with _runs.ids_for(id):
        return await run(_as_guarded(tool, tool_input, id), tool_input, *args, **options)


def _as_guarded(tool: BaseTool, given: Any, id: str | None) -> BaseTool:
    """Send a call that a recorded reply asked for through the guard, whoever makes it."""
    if ORIGINAL in vars(tool):
        return tool
    branch, identity = _runs.agent_code(), identity_of(tool)
    asked = _turns.all_requested(branch) if branch else {}
    if id is None:  # A node may pass on only the arguments.
        unused = (each for each in asked.copy().items() if not (each[1].ended or each[1].running))
        id = next((k for k, v in unused if (v.name, v.raw_arguments) == (tool.name, given)), None)
    if (call := asked.get(id or "")) and call.name == tool.name:
        describers = [guard for guard, _ in Guard._describers(identity)]
        if describers or _runs.records_unguarded():
            is_right_guard = not describers or call.recorded_by in describers
            guard = call.recorded_by if is_right_guard else describers[0]
            return InterceptedCall(guard, tool, id).tool()
    Guard._refuse_if_described(identity)
    return tool


@wraps_method(BaseChatModel, "_generate_with_cache")
def _generate(generate: Any, model: Any, messages: Any, *args: Any, **options: Any) -> Any:
    if (guard := Guard._fallback()) is None:
        return generate(model, messages, *args, **options)
    turn = guard._begin(messages, options.get("tools") or (), f"{_turns.UNGUARDED} ")
    return load_result(
        turn.take(lambda: dump_result(turn, generate(model, messages, *args, **options)))
    )


@wraps_method(BaseChatModel, "_agenerate_with_cache")
async def _generate_async(
    generate: Any, model: Any, messages: Any, *args: Any, **options: Any
) -> Any:
    async def send() -> Json:
        return dump_result(turn, await generate(model, messages, *args, **options))

    if (guard := Guard._fallback()) is None:
        return await generate(model, messages, *args, **options)
    turn = guard._begin(messages, options.get("tools") or (), f"{_turns.UNGUARDED} ")
    return load_result(await turn.take_async(send))


@wraps_method(BaseChatModel, "_should_stream")
def _should_stream(should_stream: Any, *args: Any, **options: Any) -> Any:
    """With this false, `model.stream()` falls back on a call that is recorded."""
    return Guard._fallback() is None and should_stream(*args, **options)


_langchain_ids.install()
_langgraph_threads.install()
