"""The guard for the OpenAI Agents SDK."""

import asyncio
import copy
import functools
import inspect
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from pydantic import TypeAdapter

from counterfoil._arguments import NamedCall
from counterfoil._errors import DefinitionError
from counterfoil._options import Duration, Retry
from counterfoil._usage import Price
from counterfoil.frameworks import _shapes, _turns
from counterfoil.frameworks._calls import Told, ToolUse
from counterfoil.frameworks._extras import needs
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import Shape
from counterfoil.frameworks._turns import Json

with needs("openai-agents"):
    import agents
    from agents import Agent, FunctionTool, Handoff, Model, ModelProvider, ModelResponse
    from agents.function_schema import function_schema
    from agents.models.default_models import get_default_model_settings
    from agents.tool import set_function_tool_failure_error_function
    from agents.tool_context import ToolContext
    from agents.usage import Usage
    from openai._models import construct_type
    from openai.types.responses import ResponseOutputItem

__all__ = ["Guard"]

A = TypeVar("A", bound=Agent[Any])

_USAGE = TypeAdapter(Usage)
_OUTPUTS = (agents.ToolOutputText, agents.ToolOutputImage, agents.ToolOutputFileContent)
_use: ContextVar[ToolUse] = ContextVar("counterfoil_tool_use")


class Guard(BaseGuard):
    """Records the model calls of the OpenAI Agents SDK, and guards its tools.

    The SDK uploads traces unless told not to, so making a guard tells it, for this whole process.
    """

    def __init__(
        self, *, price: Price | None = None, timeout: Duration = 600, retry: Retry | int = 5
    ) -> None:
        super().__init__(price=price, timeout=timeout, retry=retry)
        agents.set_tracing_disabled(True)

    def agent(self, agent: A, *, provider: ModelProvider | None = None) -> A:
        """Guard it in place, with the agents that it hands off to or uses as tools.

        `provider` finds a model that is given by name, as `RunConfig.model_provider` would.
        """
        if "get_all_tools" in vars(agent):
            return agent
        model, listed = agent.model, agent.get_all_tools
        known: dict[int, tuple[FunctionTool, FunctionTool]] = {}

        def guarded(tool: FunctionTool) -> FunctionTool:
            if not any(tool is own for own in agent.tools):  # An MCP server's, listed afresh.
                return self._guarded(tool, provider)
            if id(tool) not in known:
                known[id(tool)] = tool, self._guarded(tool, provider)
            return known[id(tool)][1]

        async def get_all_tools(run_context: Any) -> list[agents.Tool]:
            tools = await listed(run_context)
            return [guarded(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

        agent.model = _Model(
            self, agent, model.own if isinstance(model, _Model) else model, provider
        )
        vars(agent)["get_all_tools"] = get_all_tools
        return agent

    def _shape(self, tool: Any) -> Shape:
        made = tool if isinstance(tool, FunctionTool) else agents.function_tool(tool)
        function = getattr(made, "__wrapped__", None)
        if not inspect.isroutine(function):
            return Shape(made.name, timeout=made.timeout_seconds)
        parameters = _shapes.of_function(function, takes_context=_takes_context(function))
        return Shape(made.name, parameters, function, made.timeout_seconds)

    def _guarded(self, tool: FunctionTool, provider: ModelProvider | None) -> FunctionTool:
        """A copy with no timeout of its own, which would also run out while a person decides."""
        shape, inner = self._shape(tool), copy.copy(tool)
        if is_agent := isinstance(tool._agent_instance, Agent):
            self.agent(tool._agent_instance, provider=provider)
            shape = Shape(tool.name)
        if shape.function:
            made = agents.function_tool(_intercepted(shape.function), strict_mode=False)
            inner.on_invoke_tool = made.on_invoke_tool
            inner = copy.copy(inner)  # Which gives bad arguments to the tool's own error function.
        else:
            set_function_tool_failure_error_function(inner, None)

        async def on_invoke_tool(context: ToolContext[Any], input: str) -> Any:
            use = self._use(context.tool_call_id, shape, inline=is_agent)
            if not shape.function:
                return await _invoke_with_json(use, inner, context, input)
            token = _use.set(use)
            try:
                return await inner.on_invoke_tool(context, input)
            finally:
                _use.reset(token)

        on_invoke_tool.is_guarded = True  # type: ignore[attr-defined]
        outer = copy.copy(tool)
        outer.on_invoke_tool, outer.timeout_seconds = on_invoke_tool, None
        return outer


@functools.lru_cache(maxsize=1024)
def _takes_context(function: Callable[..., Any]) -> bool:
    return function_schema(function, strict_json_schema=False).takes_context


def _intercepted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK checks the arguments, and then calls this in place of the function."""
    named = NamedCall(function)
    context = named.names[:1] if _takes_context(function) else []

    @functools.wraps(function, updated=())
    async def intercept(*args: Any, **kwargs: Any) -> Any:
        arguments = named.by_name(args, kwargs)
        injected = {name: arguments.pop(name) for name in context}

        async def invoke(sent: Json) -> Any:
            if inspect.iscoroutinefunction(function):
                return await named(sent | injected)
            return await asyncio.to_thread(named, sent | injected)

        return _output(await _use.get().run_async(arguments, invoke))

    return intercept


async def _invoke_with_json(
    use: ToolUse, tool: FunctionTool, context: ToolContext[Any], input: str
) -> Any:
    async def invoke(sent: Json) -> Any:
        context.tool_arguments = json.dumps(sent, default=str)
        return await tool.on_invoke_tool(context, context.tool_arguments)

    try:
        arguments = json.loads(input or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        return "This call had no effect. Its arguments must be a JSON object."
    return _output(await use.run_async(arguments, invoke))


def _output(told: Told) -> Any:
    return told.refusal or told.with_edit(*_OUTPUTS)


class _Model(Model):
    def __init__(
        self,
        guard: Guard,
        agent: Agent[Any],
        own: Model | str | None,
        provider: ModelProvider | None,
    ) -> None:
        self._guard, self._agent, self.own, self._provider = guard, agent.name, own, provider
        by_default = not isinstance(own, Model) and agent._uses_implicit_model_settings()
        self._settings = agents.ModelSettings()
        if by_default and not isinstance(own, Model):
            self._settings = get_default_model_settings(own)

    @functools.cached_property
    def _model(self) -> Model:
        """Found on first use, since workers fork after import."""
        if isinstance(self.own, Model):
            return self.own
        return (self._provider or agents.MultiProvider()).get_model(self.own)

    async def get_response(
        self,
        system_instructions: str | None,
        input: str | list[Any],
        model_settings: agents.ModelSettings,
        tools: list[agents.Tool],
        output_schema: agents.AgentOutputSchemaBase | None,
        handoffs: list[Handoff[Any, Any]],
        tracing: agents.ModelTracing,
        **options: Any,
    ) -> ModelResponse:
        async def send() -> Json:
            settings = self._settings.resolve(model_settings)
            given = system_instructions, input, settings, tools, output_schema, handoffs, tracing
            return _reply(turn, await self._model.get_response(*given, **options))

        items = [{"role": "user", "content": input}] if isinstance(input, str) else input
        system = [_turns.message("system", system_instructions)] if system_instructions else []
        ours = [self._checked(tool) for tool in tools if isinstance(tool, FunctionTool)]
        ours += [self._followed(handoff) for handoff in handoffs]
        hosted = [tool.name for tool in tools if not isinstance(tool, FunctionTool)]
        turn = self._guard._turn(self._agent, system + list(map(_message, items)), ours, hosted)
        native = await turn.take_async(send)
        output: Any = [construct_type(value=v, type_=ResponseOutputItem) for v in native["output"]]
        return ModelResponse(output, _USAGE.validate_python(native["usage"]), *native["ids"])

    def _checked(self, tool: FunctionTool) -> str:
        if not getattr(tool.on_invoke_tool, "is_guarded", False):
            raise DefinitionError(
                f"The tool {tool.name} is not guarded, so the model was not called. If its agent "
                "is a clone, pass that to guard.agent() too."
            )
        return tool.name

    def _followed(self, handoff: Handoff[Any, Any]) -> str:
        target = handoff._agent_ref() if handoff._agent_ref else None
        if not isinstance(target, Agent):
            raise DefinitionError(
                f"Nothing shows which agent {handoff.tool_name} leads to, so that could not be "
                "guarded, and the model was not called. Make it with handoff(agent)."
            )
        self._guard.agent(target, provider=self._provider)
        return handoff.tool_name

    def stream_response(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise DefinitionError(
            "A streamed reply cannot be recorded before it is acted on, so the model was not "
            "called. Use Runner.run() or run_sync()."
        )


def _message(item: Json) -> Json:
    match item:
        case {"type": "function_call"}:
            return _turns.message("assistant", None, [_call(item)])
        case {"type": "function_call_output"}:
            return _turns.result(item["call_id"], item["output"])
        case {"role": role, "content": content}:
            return _turns.message(role, _text([item]) if role == "assistant" else content)
    return _turns.message("assistant", [item])


def _call(item: Json) -> tuple[str, str, str]:
    return item["call_id"], item["name"], item["arguments"]


def _text(items: list[Json]) -> str:
    said = [item["content"] for item in items if "role" in item]
    parts = [p for each in said for p in ([{"text": each}] if isinstance(each, str) else each)]
    return "\n".join(part.get("text") or part.get("refusal") or "" for part in parts)


def _reply(turn: _turns.Turn, response: ModelResponse) -> Json:
    output = [item.model_dump(mode="json", exclude_unset=True) for item in response.output]
    for item, made in zip(output, response.output, strict=True):
        item["type"] = made.type
    calls = [item for item in output if item["type"] == "function_call"]
    for call in calls:
        call["call_id"] = turn.unique(call["call_id"])
    native = {
        "output": output,
        "usage": _USAGE.dump_python(response.usage, mode="json"),
        "ids": [response.response_id, response.request_id],
    }
    said = _turns.message("assistant", _text(output), map(_call, calls))
    return _turns.reply(said, (response.usage.input_tokens, response.usage.output_tokens), native)
