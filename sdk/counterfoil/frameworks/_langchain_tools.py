"""Makes one call of a LangChain tool through the guard."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core import messages as lc
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from langchain_core.tools.base import (
    _get_runnable_config_param,
    _is_injected_arg_type,
    get_all_basemodel_annotations,
)
from langgraph.types import Command

from counterfoil.frameworks import _mcp
from counterfoil.frameworks._calls import ToolError, ToolReply, text_of
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json

ORIGINAL = "_counterfoil_original"
"""On the guarded copy of a tool, the attribute that holds the tool itself."""


def function_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)


def says_read_only(tool: BaseTool) -> bool:
    """`langchain.mcp` nests a server's hints in the metadata. langchain-mcp-adapters does not."""
    about = tool.metadata or {}
    nested = about["mcp"].get("tool", {}) if isinstance(about.get("mcp"), dict) else {}
    return isinstance(tool.args_schema, dict) and _mcp.is_read_only(
        nested.get("annotations", about)
    )


def _mcp_client(tool: BaseTool) -> Any:
    """Return the client of a tool from `langchain.mcp`, which only its function holds."""
    function = function_of(tool)
    if getattr(function, "__module__", "") != "langchain.mcp.tools":
        return None
    return inspect.getclosurevars(inspect.unwrap(function)).nonlocals.get("client")


def identity_of(tool: BaseTool) -> ToolShape:
    """Return only the parts of the tool's shape that are needed to find its description."""
    return ToolShape(tool.name, function=function_of(tool))


@dataclass
class _Complaint:
    """The `ToolException` of a tool that only reads, which is an answer and not a failure.

    It is stored in ledgers, so its name and module must stay.
    """

    message: str


_Complaint.__module__ = "counterfoil.frameworks.langchain"


class InterceptedCall:
    """Guards one tool call, after LangChain's input checks and inside its error handling."""

    def __init__(self, guard: BaseGuard, tool: BaseTool, id: str | None) -> None:
        tool = vars(tool).get(ORIGINAL, tool)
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
        vars(copied).update(_run=run, _arun=run_async, **{ORIGINAL: own})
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
