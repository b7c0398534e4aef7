"""The guard for LangChain's agents and LangGraph's graphs."""

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from counterfoil.frameworks import _mcp, _runs, _shapes, _turns, _validation
from counterfoil.frameworks._calls import ToolError, ToolReply, text_of
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._patches import needs, wraps_method
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json, ModelTurn

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core import messages as lc
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages.tool import ToolOutputMixin
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.prompt_values import PromptValue
    from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
    from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
    from langchain_core.tools import tool as make_tool
    from langchain_core.tools.base import (
        _get_runnable_config_param,
        _is_injected_arg_type,
        get_all_basemodel_annotations,
    )
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command

    from counterfoil.frameworks import _langchain_ids, _langgraph_threads

__all__ = ["Guard"]

_ROLES = {"human": "user", "ai": "assistant"}
_ORIGINAL = "_counterfoil_original"
"""On the guarded copy of a tool, the attribute that holds the tool itself."""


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
            native = turn.take(lambda: _reply(turn, ModelResponse([model.invoke(given, config)])))
            return _response(native).result[0]

        async def call_async(given: Any, config: RunnableConfig) -> lc.BaseMessage:
            async def send() -> Json:
                return _reply(turn, ModelResponse([await model.ainvoke(given, config)]))

            turn = begin(given)
            return _response(await turn.take_async(send)).result[0]

        return RunnableLambda(call, call_async, name="model")

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """Return a `ToolNode` for a graph of your own, whose model is `guard.model(...)`."""
        hooks = CounterfoilMiddleware(self)
        wrap, awrap = hooks.wrap_tool_call, hooks.awrap_tool_call
        return ToolNode(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

    def _shape(self, tool: Any) -> ToolShape:
        made: BaseTool = tool if isinstance(tool, BaseTool) else make_tool(tool)
        own = [made._run, made._arun] if _function(made) is None else []
        bodies = [body for body in own if not body.__module__.startswith("langchain_core.")]
        return ToolShape(
            made.name,
            _shapes.of_model(made.tool_call_schema),
            _function(made),
            other_bodies=(getattr(made, "coroutine", None), *bodies),
            model=_validation.if_runs_code(made.args_schema),
            aliases=_shapes.aliases(made.args_schema),
            says_read_only=_says_read_only(made),
        )

    def _begin(
        self, messages: Sequence[lc.BaseMessage], tools: Sequence[Any], kind: str = ""
    ) -> ModelTurn:
        self._declare_secrets(_identity(tool) for tool in tools if isinstance(tool, BaseTool))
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
        return self._turn(agent, [_message(message) for message in messages], ours, hosted)


def _function(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)


def _says_read_only(tool: BaseTool) -> bool:
    """`langchain.mcp` nests a server's hints in the metadata. langchain-mcp-adapters does not."""
    about = tool.metadata or {}
    nested = about["mcp"].get("tool", {}) if isinstance(about.get("mcp"), dict) else {}
    return isinstance(tool.args_schema, dict) and _mcp.is_read_only(
        nested.get("annotations", about)
    )


def _mcp_client(tool: BaseTool) -> Any:
    """Return the client of a tool from `langchain.mcp`, which only its function holds."""
    function = _function(tool)
    if getattr(function, "__module__", "") != "langchain.mcp.tools":
        return None
    return inspect.getclosurevars(inspect.unwrap(function)).nonlocals.get("client")


def _identity(tool: BaseTool) -> ToolShape:
    """Return only the parts of the tool's shape that are needed to find its description."""
    return ToolShape(tool.name, function=_function(tool))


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

    def _begin(self, request: ModelRequest[Any]) -> ModelTurn:
        system = [request.system_message] if request.system_message else []
        return self._guard._begin([*system, *request.messages], request.tools)

    def _guarded(self, request: ToolCallRequest) -> ToolCallRequest:
        if request.tool is None:
            return request  # The model made the name up, and the node will tell it so.
        call = _InterceptedCall(self._guard, request.tool, request.tool_call["id"])
        return request.override(tool=call.tool())


@dataclass
class _Complaint:
    """The `ToolException` of a tool that only reads, which is an answer and not a failure.

    It is stored in ledgers, so its name and module must stay.
    """

    message: str


class _InterceptedCall:
    """Guards one tool call, after LangChain's input checks and inside its error handling."""

    def __init__(self, guard: Guard, tool: BaseTool, id: str | None) -> None:
        tool = vars(tool).get(_ORIGINAL, tool)
        self._tool: BaseTool = tool
        self._id, shape = id, guard._shape(tool)
        self._has_validators = shape.model is not None
        self._use = guard._use(id, shape)
        self._paired = tool.response_format == "content_and_artifact"

    def tool(self) -> BaseTool:
        own = self._tool

        @functools.wraps(own._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            if self._has_validators and not args:
                given, injected = self._parts(kwargs)
                kwargs = self._use.validate(given, self._validate) | injected
            arguments, call = self._split(own._run, args, kwargs)

            def invoke(sent: Json) -> Any:
                try:
                    return _succeeded(call(sent))
                except ToolException as error:
                    return self._complaint(error)

            return self._output(self._use.run(arguments, invoke))

        @functools.wraps(own._arun)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            async def validate() -> Json:
                return self._validate()

            if self._has_validators and not args:
                given, injected = self._parts(kwargs)
                kwargs = await self._use.validate_async(given, validate) | injected
            arguments, call = self._split(own._arun, args, kwargs)

            async def invoke(sent: Json) -> Any:
                try:
                    return _succeeded(await call(sent))
                except ToolException as error:
                    return self._complaint(error)

            async with contextlib.AsyncExitStack() as stack:
                # The tool would connect by itself, where a failure would leave the call in doubt.
                if (client := _mcp_client(own)) is not None:
                    await _mcp.reach(
                        client, lambda: stack.enter_async_context(client), always_wait=True
                    )
                return self._output(await self._use.run_async(arguments, invoke))

        copied = own.model_copy()
        vars(copied).update(_run=run, _arun=run_async, **{_ORIGINAL: own})
        if self._has_validators:
            vars(copied)["_to_args_and_kwargs"] = self._unvalidated
        return copied

    def _unvalidated(self, given: str | Json, id: str | None) -> tuple[tuple[str, ...], Json]:
        """Postpone validation until `run`, which can await the step that records it."""
        tool = self._tool
        if isinstance(given, str):
            return tool._to_args_and_kwargs(given, id)
        hints = get_all_basemodel_annotations(tool.args_schema)
        names = [k for k, hint in hints.items() if _is_injected_arg_type(hint, InjectedToolCallId)]
        names += tool._injected_args_keys & {"tool_call_id"}
        self._input = given | dict.fromkeys(names, id)
        known = hints.keys() | tool._injected_args_keys  # The model may have made others up.
        given, injected = self._parts(self._input)
        return (), given | {name: value for name, value in injected.items() if name in known}

    def _validate(self) -> Json:
        return self._parts(self._tool._to_args_and_kwargs(self._input, self._id)[1])[0]

    def _parts(self, kwargs: Json) -> tuple[Json, Json]:
        """Split the arguments into those that the model gave and those that LangChain injected."""
        tool = self._tool
        config = {_get_runnable_config_param(m) for m in (tool._run, tool._arun)}
        given = {k: v for k, v in tool._filter_injected_args(kwargs).items() if k not in config}
        return given, {name: value for name, value in kwargs.items() if name not in given}

    def _split(
        self, method: Callable[..., Any], args: tuple[Any, ...], kwargs: Json
    ) -> tuple[Json, Callable[[Json], Any]]:
        """Return the model's arguments, and a function that adds the injected ones and calls."""
        given, injected = self._parts(kwargs)
        if args:  # A tool with a single input.
            name = next(iter(self._tool.args))
            return {name: args[0]}, lambda sent: method(sent[name], **injected)
        return given, lambda sent: method(**sent | injected)

    def _complaint(self, error: ToolException) -> _Complaint:
        if not self._use.reads_only:
            raise error
        if isinstance(self._tool.args_schema, dict):  # That is how an MCP server's tools come.
            raise ToolError(str(error)) from error
        return _Complaint(str(error))

    def _output(self, reply: ToolReply) -> Any:
        if isinstance(reply.value, _Complaint):
            raise ToolException(reply.value.message)
        artifact = None
        if self._paired and isinstance(reply.value, tuple | list) and len(reply.value) == 2:
            reply, artifact = ToolReply(reply.value[0], edit=reply.edit), reply.value[1]
        output = reply.with_edit(ToolOutputMixin)
        if reply.refusal:
            named = {"tool_call_id": self._id, "name": self._tool.name}
            output = lc.ToolMessage(reply.refusal, status="error", **named)
        return (output, artifact) if self._paired else output


def _succeeded(value: Any) -> Any:
    """Return the value, or raise `ToolError` if it holds a message with the status `error`."""
    said = value.update if isinstance(value, Command) else value
    if isinstance(said, dict) and isinstance(value, Command):
        for update in said.values():
            _succeeded(update)
    elif isinstance(said, list | tuple):
        for item in said:
            _succeeded(item)
    elif isinstance(said, lc.ToolMessage) and said.status == "error":
        raise ToolError(text_of(said.content))
    return value


def _message(message: lc.BaseMessage) -> Json:
    if isinstance(message, lc.ToolMessage):
        return _turns.result(message.tool_call_id, message.content)
    calls = [(c["id"], c["name"], c["args"]) for c in getattr(message, "tool_calls", ())]
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    content = message.text if isinstance(message, lc.AIMessage) else message.content
    return _turns.message("assistant" if calls else role, content, calls)


def _reply(turn: ModelTurn, response: ModelResponse[Any]) -> Json:
    said, *answers = response.result
    if not isinstance(said, lc.AIMessage):
        raise TypeError(f"guard.model() takes a chat model, but this returned {type(said)}.")
    answered = {getattr(answer, "tool_call_id", None) for answer in answers}
    calls = [
        c if c["id"] in answered else {**c, "id": turn.unique_id(c["id"])} for c in said.tool_calls
    ]
    said = said.model_copy(update={"tool_calls": calls})
    native = {
        "messages": lc.messages_to_dict([said, *answers]),
        "structured": response.structured_response,
    }
    model = said.response_metadata.get("model_name") or said.response_metadata.get("model")
    return _turns.reply(_message(said), said.usage_metadata, model, native)


def _response(native: Json) -> ModelResponse[Any]:
    return ModelResponse(lc.messages_from_dict(native["messages"]), native["structured"])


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
    if _ORIGINAL in vars(tool):
        return tool
    branch, identity = _runs.agent_code(), _identity(tool)
    asked = _turns.all_requested(branch) if branch else {}
    if id is None:  # A node may pass on only the arguments.
        unused = (each for each in asked.copy().items() if not (each[1].ended or each[1].running))
        id = next((k for k, v in unused if (v.name, v.raw_arguments) == (tool.name, given)), None)
    if (call := asked.get(id or "")) and call.name == tool.name:
        describers = [guard for guard, _ in Guard._describers(identity)]
        if describers or _runs.records_unguarded():
            is_right_guard = not describers or call.recorded_by in describers
            guard = call.recorded_by if is_right_guard else describers[0]
            return _InterceptedCall(guard, tool, id).tool()
    Guard._refuse_if_described(identity)
    return tool


@wraps_method(BaseChatModel, "_generate_with_cache")
def _generate(generate: Any, model: Any, messages: Any, *args: Any, **options: Any) -> Any:
    if (guard := Guard._fallback()) is None:
        return generate(model, messages, *args, **options)
    turn = guard._begin(messages, options.get("tools") or (), f"{_turns.UNGUARDED} ")
    return _result(turn.take(lambda: _generated(turn, generate(model, messages, *args, **options))))


@wraps_method(BaseChatModel, "_agenerate_with_cache")
async def _generate_async(
    generate: Any, model: Any, messages: Any, *args: Any, **options: Any
) -> Any:
    async def send() -> Json:
        return _generated(turn, await generate(model, messages, *args, **options))

    if (guard := Guard._fallback()) is None:
        return await generate(model, messages, *args, **options)
    turn = guard._begin(messages, options.get("tools") or (), f"{_turns.UNGUARDED} ")
    return _result(await turn.take_async(send))


@wraps_method(BaseChatModel, "_should_stream")
def _should_stream(should_stream: Any, *args: Any, **options: Any) -> Any:
    """With this false, `model.stream()` falls back on a call that is recorded."""
    return Guard._fallback() is None and should_stream(*args, **options)


def _generated(turn: ModelTurn, result: ChatResult) -> Json:
    return _reply(turn, ModelResponse([each.message for each in result.generations]))


def _result(native: Json) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=m) for m in _response(native).result])


_langchain_ids.install()
_langgraph_threads.install()
