"""The guard for the OpenAI Agents SDK."""

import copy
import functools
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, TypeVar, Unpack

from counterfoil._definitions.decorators import ToolOptions
from counterfoil._definitions.refusals import ErrorTests
from counterfoil._definitions.tool import Tool
from counterfoil._errors import DefinitionError
from counterfoil._options import Duration, Retry
from counterfoil._results.pricing import Price
from counterfoil._variables import setting
from counterfoil.frameworks import _mcp, _runs, _shapes, _tokens, _turns
from counterfoil.frameworks._calls import text_of
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._patches import needs, wraps_method, wraps_overrides
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json

with needs("openai-agents"):
    import agents
    from agents import Agent, FunctionTool, Handoff, Model, ModelProvider, ModelResponse
    from agents.mcp import MCPServer
    from agents.models.default_models import get_default_model_settings
    from agents.run import AgentRunner
    from agents.run_internal.run_steps import QueueCompleteSentinel
    from agents.tool import (
        _FailureHandlingFunctionToolInvoker,
        set_function_tool_failure_error_function,
    )
    from agents.tool_context import ToolContext
    from agents.tracing import provider as tracing_provider
    from openai._models import construct_type
    from openai.resources.responses import AsyncResponses
    from openai.types.responses import CompactedResponse, ResponseCompletedEvent

    from counterfoil.frameworks import _openai_sessions, _openai_streams
    from counterfoil.frameworks._openai_messages import dump_prompt, dump_reply, load_response
    from counterfoil.frameworks._openai_tools import (
        current_use,
        has_validators,
        intercepted,
        invoke_with_json,
        mcp_errors,
        takes_context,
        validate_once,
    )

__all__ = ["Guard"]

A = TypeVar("A", bound=Agent[Any])

_ARGUMENTS = (
    "system_instructions",
    "input",
    "model_settings",
    "tools",
    "output_schema",
    "handoffs",
    "tracing",
)


class Guard(BaseGuard):
    """Records the model calls of the OpenAI Agents SDK, and guards its tools.

    The SDK uploads traces by default. Making a guard turns that off for the whole process.
    """

    def __init__(
        self,
        *,
        price: Price | None = None,
        timeout: Duration = 600,
        retry: Retry | int = 5,
        refusals: ErrorTests = (),
        retryable: ErrorTests = (),
    ) -> None:
        super().__init__(
            price=price, timeout=timeout, retry=retry, refusals=refusals, retryable=retryable
        )
        agents.set_tracing_disabled(True)

    def agent(self, agent: A, *, provider: ModelProvider | None = None) -> A:
        """Guard the agent in place, with the agents that it hands off to or uses as tools.

        `provider` finds a model that is given by name, as `RunConfig.model_provider` would.
        """
        if "get_all_tools" in vars(agent):
            return agent
        model, listed = agent.model, agent.get_all_tools
        known: dict[int, tuple[FunctionTool, FunctionTool]] = {}

        def guarded(tool: FunctionTool) -> FunctionTool:
            if not any(tool is each for each in agent.tools):  # An MCP server's, listed afresh.
                return self._guarded(tool, provider)
            if id(tool) not in known:
                known[id(tool)] = tool, self._guarded(tool, provider)
            return known[id(tool)][1]

        async def get_all_tools(run_context: Any) -> list[agents.Tool]:
            tools = await listed(run_context)
            return [guarded(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

        own = model.own if isinstance(model, _GuardedModel) else model
        agent.model = _GuardedModel(self, agent, own, provider)
        vars(agent)["get_all_tools"] = get_all_tools
        return agent

    def tool(self, tool: object, /, **options: Unpack[ToolOptions]) -> Tool[..., Any]:
        defined = super().tool(tool, **options)
        if isinstance(tool, FunctionTool) and inspect.isfunction(invoke := tool.on_invoke_tool):
            # It was built by hand. Its function may serve other tools too, so that is not locked.
            @functools.wraps(invoke)
            async def checked(context: Any, input: str) -> Any:
                self._refuse_if_described(ToolShape(tool.name))
                return await invoke(context, input)

            tool.on_invoke_tool = checked
        return defined

    def _shape(self, tool: Any) -> ToolShape:
        made = tool if isinstance(tool, FunctionTool) else agents.function_tool(tool)
        function = getattr(made, "__wrapped__", None)
        if not inspect.isroutine(function):
            hint = _mcp.is_read_only(getattr(made, "_mcp_annotations", None))
            return ToolShape(made.name, timeout=made.timeout_seconds, says_read_only=hint)
        parameters = _shapes.of_function(function, takes_context=takes_context(function))
        aliases = _shapes.aliases(function)
        return ToolShape(made.name, parameters, function, made.timeout_seconds, aliases=aliases)

    def _guarded(
        self, tool: FunctionTool, provider: ModelProvider | None, *, is_fallback: bool = False
    ) -> FunctionTool:
        """Return a guarded copy. Drop its timeout, which would run out while a person decides."""
        shape, inner = self._shape(tool), copy.copy(tool)
        self._declare_secrets([shape])
        if is_agent := isinstance(tool._agent_instance, Agent):
            if not is_fallback:
                self.agent(tool._agent_instance, provider=provider)
            shape = ToolShape(tool.name)
        if shape.function:
            made = agents.function_tool(intercepted(shape.function), strict_mode=False)
            inner.on_invoke_tool = made.on_invoke_tool
            if has_validators(shape.function):
                validate_once(made.on_invoke_tool, shape.function)
            inner = copy.copy(inner)  # Copying binds the tool's own error function to it.
        else:
            set_function_tool_failure_error_function(inner, None)

        vars(inner)["is_guarded"] = True

        async def on_invoke_tool(context: ToolContext[Any], input: str) -> Any:
            use = self._use(context.tool_call_id, shape, inline=is_agent)
            if not shape.function:
                return await invoke_with_json(use, inner, context, input)
            with setting(current_use, use):
                return await inner.on_invoke_tool(context, input)

        on_invoke_tool.is_guarded = True  # type: ignore[attr-defined]
        outer = copy.copy(tool)
        outer.on_invoke_tool, outer.timeout_seconds = on_invoke_tool, None
        return outer


class _GuardedModel(Model):
    def __init__(
        self,
        guard: Guard,
        agent: Agent[Any],
        own: Model | str | None,
        provider: ModelProvider | None,
    ) -> None:
        self._guard, self._agent, self.own, self._provider = guard, agent.name, own, provider
        self._settings = agents.ModelSettings()
        if not isinstance(own, Model) and agent._uses_implicit_model_settings():
            self._settings = get_default_model_settings(own)

    @functools.cached_property
    def _model(self) -> Model:
        """Look the model up on first use, since workers fork after import."""
        if isinstance(self.own, Model):
            return self.own
        return (self._provider or agents.MultiProvider()).get_model(self.own)

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        send = self._sending("get_response", args, options)
        if _turns.is_sending.get():
            response: ModelResponse = await send()
            return response
        return await _respond(self._begin(_named(args, options)), self._model, send)

    def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        send = self._sending("stream_response", args, options)
        if _turns.is_sending.get():
            events: AsyncIterator[Any] = send()
            return events
        return _stream(self._begin(_named(args, options)), self._model, send)

    def _sending(self, method: str, args: tuple[Any, ...], options: Json) -> Callable[[], Any]:
        given = _named(args, options)
        given["model_settings"] = self._settings.resolve(given["model_settings"])
        # A model of the user's may have other names for the arguments that come by position.
        ordered = [given.pop(name) for name in _ARGUMENTS]
        return lambda: getattr(self._model, method)(*ordered, **given)

    def _begin(self, given: Json) -> _turns.ModelTurn:
        tools = given["tools"]
        ours = [self._check_guarded(tool) for tool in tools if isinstance(tool, FunctionTool)]
        ours += [self._guard_handoff(handoff) for handoff in given["handoffs"]]
        prompt = dump_prompt(given["system_instructions"], given["input"], given)
        return self._guard._turn(self._agent, prompt, ours, _hosted(tools))

    def _check_guarded(self, tool: FunctionTool) -> str:
        if not getattr(tool.on_invoke_tool, "is_guarded", False):
            raise DefinitionError(
                f"The tool {tool.name} is not guarded, so the model was not called. Pass its "
                "agent to guard.agent()."
            )
        return tool.name

    def _guard_handoff(self, handoff: Handoff[Any, Any]) -> str:
        target = handoff._agent_ref() if handoff._agent_ref else None
        if not isinstance(target, Agent):
            raise DefinitionError(
                f"Nothing shows which agent {handoff.tool_name} leads to, so that could not be "
                "guarded, and the model was not called. Make it with handoff(agent)."
            )
        self._guard.agent(target, provider=self._provider)
        return handoff.tool_name


def _named(args: tuple[Any, ...], options: Json) -> Json:
    return dict(zip(_ARGUMENTS, args, strict=False)) | options


def _hosted(tools: list[agents.Tool]) -> list[str]:
    return [tool.name for tool in tools if not isinstance(tool, FunctionTool)]


async def _respond(turn: _turns.ModelTurn, model: Model, send: Callable[[], Any]) -> ModelResponse:
    async def recordable() -> Json:
        return dump_reply(turn, await send(), getattr(model, "model", None))

    return load_response(await turn.take_async(recordable))


async def _stream(
    turn: _turns.ModelTurn, model: Model, send: Callable[[], Any]
) -> AsyncIterator[Any]:
    """Pass the events on as they come, except the last, which lets the runner act on the reply."""

    async def recordable(emit: Callable[[Any], None]) -> Json:
        response = await _openai_streams.collect(send(), emit)
        return dump_reply(turn, response, getattr(model, "model", None))

    last = None
    async with aclosing(turn.stream(recordable)) as events:
        async for event in events:
            if isinstance(event, ResponseCompletedEvent):
                last = event
            elif not isinstance(event, _turns.RecordedReply):
                yield event
            else:
                reply = load_response(event.native)
                for delta in () if last else _openai_streams.whole_texts(reply):
                    yield delta
                yield _openai_streams.completed(reply, last)


# Calls that bypass the guard: those of a clone, of an agent that has no guard, of
# `RunConfig(model=...)` and of a session that compacts itself.


@wraps_method(Agent, "get_all_tools")
async def _get_all_tools(listed: Any, agent: Agent[Any], *args: Any, **options: Any) -> Any:
    tools = await listed(agent, *args, **options)
    if "get_all_tools" in vars(agent) or (guard := Guard._fallback()) is None:
        return tools
    guard = agent.model._guard if isinstance(agent.model, _GuardedModel) else guard
    return [
        guard._guarded(tool, None, is_fallback=True)
        if isinstance(tool, FunctionTool) and not hasattr(tool.on_invoke_tool, "is_guarded")
        else tool
        for tool in tools
    ]


@wraps_method(_FailureHandlingFunctionToolInvoker, "__call__")
async def _invoke_tool(invoke: Any, invoker: Any, *args: Any, **options: Any) -> Any:
    tool, function = invoker._function_tool, invoker._get_wrapped_callable()
    if tool and not hasattr(tool, "is_guarded"):
        function = function if callable(function) else None
        Guard._refuse_if_described(ToolShape(tool.name, function=function))
    return await invoke(invoker, *args, **options)


wraps_overrides(MCPServer, "connect")(_mcp.reaching)
wraps_overrides(MCPServer, "list_tools")(_mcp.reaching)


@wraps_overrides(MCPServer, "call_tool")
async def _call_mcp_tool(call: Any, server: Any, tool_name: str, *args: Any, **options: Any) -> Any:
    if (errors := mcp_errors.get()) is None:
        Guard._refuse_if_described(ToolShape(tool_name))
    result = await call(server, tool_name, *args, **options)
    failed = getattr(result, "is_error", None) or getattr(result, "isError", None)  # mcp 2, and 1
    if errors is not None and failed:
        errors.append(text_of(result.content))
    return result


def _unguarded_turn(model: Model, given: Json) -> _turns.ModelTurn | None:
    if isinstance(model, _GuardedModel) or (guard := Guard._fallback()) is None:
        return None
    ours = [tool.name for tool in given["tools"] if isinstance(tool, FunctionTool)]
    ours += [handoff.tool_name for handoff in given["handoffs"]]
    prompt = dump_prompt(given["system_instructions"], given["input"], given)
    return guard._turn(_turns.UNGUARDED, prompt, ours, _hosted(given["tools"]))


@wraps_overrides(Model, "get_response")
async def _get_response(respond: Any, model: Model, *args: Any, **options: Any) -> Any:
    send = functools.partial(respond, model, *args, **options)
    turn = _unguarded_turn(model, _named(args, options))
    return await (_respond(turn, model, send) if turn else send())


@wraps_overrides(Model, "stream_response")
def _stream_response(stream: Any, model: Model, *args: Any, **options: Any) -> Any:
    send = functools.partial(stream, model, *args, **options)
    turn = _unguarded_turn(model, _named(args, options))
    return _stream(turn, model, send) if turn else send()


@wraps_method(AsyncResponses, "compact")
async def _compact(compact: Any, responses: Any, **options: Any) -> Any:
    async def send() -> Json:
        made = await compact(responses, **options)
        native = made.model_dump(mode="json", exclude_unset=True, warnings=False)
        said = _turns.message("assistant", native["output"])
        return _turns.reply(said, native.get("usage"), options.get("model"), native)

    if (guard := Guard._fallback()) is None:
        return await compact(responses, **options)
    turn = guard._turn("compaction", dump_prompt(None, options.get("input") or [], {}), ())
    return construct_type(value=await turn.take_async(send), type_=CompactedResponse)


@wraps_method(AgentRunner, "run")
async def _run(run: Any, runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _runs.new_run(starting_agent.name, input):
        async with _openai_sessions.turn(options.get("session"), input):
            return await run(runner, starting_agent, input, **options)


@wraps_method(AgentRunner, "run_streamed")
def _run_streamed(run: Any, runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _runs.new_run(starting_agent.name, input):  # The run's task takes this context.
        return run(runner, starting_agent, input, **options)


@wraps_method(agents.run, "start_streaming")
async def _start_streaming(start: Any, **options: Any) -> Any:
    result = options["streamed_result"]
    try:
        async with _openai_sessions.turn(options.get("session"), options["starting_input"]):
            return await start(**options)
    finally:
        if not result.is_complete:  # The turn never began, and the stream's reader still waits.
            result.is_complete = True
            result._event_queue.put_nowait(QueueCompleteSentinel())


@wraps_method(agents.RunResultStreaming, "stream_events")
def _stream_events(stream: Any, *args: Any, **options: Any) -> Any:
    def is_token(event: Any) -> bool:
        is_raw = event.type == "raw_response_event"
        return is_raw and not isinstance(event.data, ResponseCompletedEvent)

    return _tokens.watched(stream(*args, **options), is_token)


vars(tracing_provider)["uuid"] = _runs.UuidModule(tracing_provider)
