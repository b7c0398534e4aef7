"""The guard for LangChain's agents and LangGraph's graphs."""

import functools
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from counterfoil.frameworks import _shapes, _turns
from counterfoil.frameworks._calls import Told
from counterfoil.frameworks._extras import needs
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import Shape
from counterfoil.frameworks._turns import Json, Turn

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core import messages as lc
    from langchain_core.messages.tool import ToolOutputMixin
    from langchain_core.prompt_values import PromptValue
    from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
    from langchain_core.tools import BaseTool, ToolException
    from langchain_core.tools import tool as make_tool
    from langchain_core.tools.base import _get_runnable_config_param
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest

__all__ = ["Guard"]

_ROLES = {"human": "user", "ai": "assistant"}


class Guard(BaseGuard):
    """Records the model calls of LangChain and LangGraph, and guards their tools."""

    def middleware(self) -> AgentMiddleware[Any, Any]:
        """For `create_agent`. Put it last, so that it records what the model is really sent."""
        return CounterfoilMiddleware(self)

    def model(self, model: Runnable[Any, Any]) -> Runnable[Any, lc.BaseMessage]:
        """A chat model for a node of your own. Bind its tools first."""

        def begin(given: Any) -> Turn:
            said = given.to_messages() if isinstance(given, PromptValue) else given
            said = lc.convert_to_messages([said] if isinstance(said, str) else said)
            return self._begin(said, getattr(model, "kwargs", {}).get("tools", ()))

        def call(given: Any, config: RunnableConfig) -> lc.BaseMessage:
            turn = begin(given)
            native = turn.take(lambda: _reply(turn, ModelResponse([model.invoke(given, config)])))
            return _response(native).result[0]

        async def call_async(given: Any, config: RunnableConfig) -> lc.BaseMessage:
            async def send() -> Json:
                return _reply(turn, ModelResponse([await model.ainvoke(given, config)]))

            turn = begin(given)
            return _response(await turn.take_async(send)).result[0]

        return RunnableLambda(call, call_async, name="model")

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` for a graph of your own, whose model is `guard.model(...)`."""
        hooks = CounterfoilMiddleware(self)
        return ToolNode(
            tools,
            wrap_tool_call=hooks.wrap_tool_call,
            awrap_tool_call=hooks.awrap_tool_call,
            **options,
        )

    def _shape(self, tool: Any) -> Shape:
        made: BaseTool = tool if isinstance(tool, BaseTool) else make_tool(tool)
        function = getattr(made, "func", None) or getattr(made, "coroutine", None)
        return Shape(made.name, _shapes.of_model(made.tool_call_schema), function)

    def _begin(self, messages: Sequence[lc.BaseMessage], tools: Iterable[Any]) -> Turn:
        about = ensure_config().get("metadata", {})
        nodes = re.sub(r":[^|]*", "", about.get("langgraph_checkpoint_ns", ""))  # Without ids.
        ours, hosted = list[str](), list[str]()
        for tool in tools:
            if isinstance(tool, BaseTool):
                ours.append(tool.name)
            elif "function" in tool or "input_schema" in tool or "parameters" in tool:
                ours.append(tool.get("function", tool)["name"])
            else:
                hosted.append(tool.get("name") or tool.get("type") or next(iter(tool)))
        agent = f"{about.get('lc_agent_name', '')}/{nodes}"
        return self._turn(agent, [_message(message) for message in messages], ours, hosted)


class CounterfoilMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        turn = self._begin(request)
        return _response(turn.take(lambda: _reply(turn, handler(request))))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        async def send() -> Json:
            return _reply(turn, await handler(request))

        turn = self._begin(request)
        return _response(await turn.take_async(send))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return handler(self._guarded(request))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return await handler(self._guarded(request))

    def _begin(self, request: ModelRequest[Any]) -> Turn:
        system = [request.system_message] if request.system_message else []
        return self._guard._begin([*system, *request.messages], request.tools)

    def _guarded(self, request: ToolCallRequest) -> ToolCallRequest:
        if request.tool is None:
            return request  # The model made the name up, and the node will tell it so.
        return request.override(
            tool=_Use(self._guard, request.tool, request.tool_call["id"]).tool()
        )


@dataclass
class _Complaint:
    """The `ToolException` of a tool that only reads, which is an answer and not a failure.

    It is stored in ledgers, so its name and module must stay.
    """

    message: str


class _Use:
    """One call, taken over between the checking of its arguments and the handling of its errors."""

    def __init__(self, guard: Guard, tool: BaseTool, id: str | None) -> None:
        self._tool, self._id = tool, id
        shape = guard._shape(tool)
        self._use, self._reads_only = guard._use(id, shape), guard._reads_only(shape)
        self._paired = tool.response_format == "content_and_artifact"

    def tool(self) -> BaseTool:
        own = self._tool

        @functools.wraps(own._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            arguments, call = self._split(own._run, args, kwargs)

            def invoke(sent: Json) -> Any:
                try:
                    return call(sent)
                except ToolException as error:
                    return self._complaint(error)

            return self._output(self._use.run(arguments, invoke))

        @functools.wraps(own._arun)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            arguments, call = self._split(own._arun, args, kwargs)

            async def invoke(sent: Json) -> Any:
                try:
                    return await call(sent)
                except ToolException as error:
                    return self._complaint(error)

            return self._output(await self._use.run_async(arguments, invoke))

        copied = own.model_copy()
        vars(copied).update(_run=run, _arun=run_async)
        return copied

    def _split(
        self, method: Callable[..., Any], args: tuple[Any, ...], kwargs: Json
    ) -> tuple[Json, Callable[[Json], Any]]:
        """What the model gave, and how to call with that and whatever LangChain injected."""
        tool = self._tool
        config = {_get_runnable_config_param(m) for m in (tool._run, tool._arun)}
        given = {k: v for k, v in tool._filter_injected_args(kwargs).items() if k not in config}
        injected = {name: value for name, value in kwargs.items() if name not in given}
        if args:  # A tool with a single input.
            name = next(iter(tool.args))
            return {name: args[0]}, lambda sent: method(sent[name], **injected)
        return given, lambda sent: method(**sent | injected)

    def _complaint(self, error: ToolException) -> _Complaint:
        if not self._reads_only:
            raise error
        return _Complaint(str(error))

    def _output(self, told: Told) -> Any:
        if isinstance(told.value, _Complaint):
            raise ToolException(told.value.message)
        artifact = None
        if self._paired and isinstance(told.value, tuple | list) and len(told.value) == 2:
            told, artifact = Told(told.value[0], edit=told.edit), told.value[1]
        output = told.with_edit(ToolOutputMixin)
        if told.refusal:
            named = {"tool_call_id": self._id, "name": self._tool.name}
            output = lc.ToolMessage(told.refusal, status="error", **named)
        return (output, artifact) if self._paired else output


def _message(message: lc.BaseMessage) -> Json:
    if isinstance(message, lc.ToolMessage):
        return _turns.result(message.tool_call_id, message.content)
    calls = [(c["id"], c["name"], c["args"]) for c in getattr(message, "tool_calls", ())]
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    content = message.text if isinstance(message, lc.AIMessage) else message.content
    return _turns.message("assistant" if calls else role, content, calls)


def _reply(turn: Turn, response: ModelResponse[Any]) -> Json:
    said, *answers = response.result
    if not isinstance(said, lc.AIMessage):
        raise TypeError(f"guard.model() takes a chat model, but this returned {type(said)}.")
    answered = {getattr(answer, "tool_call_id", None) for answer in answers}
    calls = [
        c if c["id"] in answered else {**c, "id": turn.unique(c["id"])} for c in said.tool_calls
    ]
    said = said.model_copy(update={"tool_calls": calls})
    used: Any = said.usage_metadata or {}
    native = {
        "messages": lc.messages_to_dict([said, *answers]),
        "structured": response.structured_response,
    }
    tokens = used.get("input_tokens", 0), used.get("output_tokens", 0)
    return _turns.reply(_message(said), tokens, native)


def _response(native: Json) -> ModelResponse[Any]:
    return ModelResponse(lc.messages_from_dict(native["messages"]), native["structured"])
