"""Makes one call of an OpenAI Agents SDK tool through the guard."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import agents
from agents import FunctionTool
from agents.function_schema import function_schema
from agents.tool_context import ToolContext

from counterfoil._signatures.arguments import NamedCall
from counterfoil.frameworks import _validation
from counterfoil.frameworks._calls import ArgumentsRefused, ToolError, ToolReply, ToolUse
from counterfoil.frameworks._turns import Json

_OUTPUTS = (agents.ToolOutputText, agents.ToolOutputImage, agents.ToolOutputFileContent)
current_use: ContextVar[ToolUse] = ContextVar("counterfoil_tool_use")
mcp_errors: ContextVar[list[str] | None] = ContextVar("counterfoil_mcp_errors", default=None)
"""Within a guarded call, where an MCP server's results with `isError` are noted."""


@functools.lru_cache(maxsize=1024)
def takes_context(function: Callable[..., Any]) -> bool:
    return function_schema(function, strict_json_schema=False).takes_context


@functools.lru_cache(maxsize=1024)
def has_validators(function: Callable[..., Any]) -> bool:
    model = function_schema(function, strict_json_schema=False).params_pydantic_model
    return _validation.if_runs_code(model) is not None


def validate_once(invoker: Any, function: Callable[..., Any]) -> None:
    """Have the invoker of an intercepted function validate through the guard's step."""
    named, as_usual = NamedCall(function), invoker._invoke_tool_impl
    context_name = named.names[:1] if takes_context(function) else []

    @functools.wraps(function, updated=())
    async def echo(*args: Any, **kwargs: Any) -> Json:
        return {k: v for k, v in named.by_name(args, kwargs).items() if k not in context_name}

    validator = agents.function_tool(echo, strict_mode=False, failure_error_function=None)

    async def invoke(context: ToolContext[Any], input: str) -> Any:
        async def validate() -> Any:
            try:
                return await validator.on_invoke_tool._invoke_tool_impl(context, input)  # type: ignore[attr-defined]
            except agents.ModelBehaviorError as error:
                raise ArgumentsRefused(str(error)) from error

        if (given := _validation.json_object(input)) is None:
            return await as_usual(context, input)
        try:
            arguments = await current_use.get().validate_async(given, validate)
        except ArgumentsRefused as error:
            raise agents.ModelBehaviorError(str(error)) from None
        arguments = arguments | dict.fromkeys(context_name, context)
        return await named.call(intercepted(function), arguments)

    invoker._invoke_tool_impl = invoke


def intercepted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return what the SDK calls in place of the function, once it has checked the arguments."""
    named = NamedCall(function)
    context = named.names[:1] if takes_context(function) else []

    @functools.wraps(function, updated=())
    async def intercept(*args: Any, **kwargs: Any) -> Any:
        arguments = named.by_name(args, kwargs)
        injected = {name: arguments.pop(name) for name in context}

        async def invoke(sent: Json) -> Any:
            if inspect.iscoroutinefunction(function):
                return await named(sent | injected)
            return await asyncio.to_thread(named, sent | injected)

        return _output(await current_use.get().run_async(arguments, invoke))

    return intercept


async def invoke_with_json(
    use: ToolUse, tool: FunctionTool, context: ToolContext[Any], input: str
) -> Any:
    async def invoke(sent: Json) -> Any:
        context.tool_arguments = json.dumps(sent, default=str)
        mcp_errors.set(errors := list[str]())  # This runs in a copy of the context.
        output = await tool.on_invoke_tool(context, context.tool_arguments)
        if errors and tool._mcp_server_ref is not None:
            raise ToolError(errors[-1])  # The SDK has made ordinary output of it.
        return output

    if (arguments := _validation.json_object(input)) is None:
        return "This call had no effect. Its arguments must be a JSON object."
    return _output(await use.run_async(arguments, invoke))


def _output(reply: ToolReply) -> Any:
    return reply.refusal or reply.with_edit(*_OUTPUTS)
