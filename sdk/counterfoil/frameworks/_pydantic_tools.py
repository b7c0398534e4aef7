"""Makes the calls of Pydantic AI's toolsets through the guard."""

from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import (
    ModelRetry,
    RunContext,
    ToolFailed,
)
from pydantic_ai import messages as pa
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator

from counterfoil._variables import setting
from counterfoil.frameworks import _mcp, _shapes, _validation
from counterfoil.frameworks._calls import ToolError
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json

guarded_call_id: ContextVar[str] = ContextVar("counterfoil_guarded_call_id", default="")
"""The id of the tool call that a guard is making."""


def has_validators(tool: ToolsetTool[Any]) -> bool:
    """Only pickling reveals a `SchemaValidator`'s schema. Assume that any other kind runs code."""
    if not isinstance(tool.args_validator, SchemaValidator) or tool.args_validator_func:
        return True
    return _validation.runs_code(tool.args_validator.__reduce__()[1][0])


@dataclass
class _Complaint:
    """What a tool that only reads raised for the model, which is an answer and not a failure.

    It is stored in ledgers, so its name and module must stay.
    """

    message: str
    retry: bool


_Complaint.__module__ = "counterfoil.frameworks.pydantic_ai"


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    guard: BaseGuard

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        self.guard._declare_secrets(shape_of(name, tool) for name, tool in tools.items())
        return tools

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def invoke(sent: Json) -> Any:
            try:
                with setting(guarded_call_id, ctx.tool_call_id or ""):
                    return await self.wrapped.call_tool(name, sent, ctx, tool)
            except (ModelRetry, ToolFailed) as error:
                if not use.reads_only:
                    raise
                if shape.function is None:  # Such as an MCP server's result with `isError`.
                    raise ToolError(error.message) from error
                return _Complaint(error.message, isinstance(error, ModelRetry))

        if guarded_call_id.get() == ctx.tool_call_id:  # An outer guard is recording this call.
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        use = self.guard._use(ctx.tool_call_id, shape := shape_of(name, tool))
        if check := tool.args_validator_func:
            use.check_edit = lambda edited: check(ctx, **edited)
        reply = await use.run_async(tool_args, invoke)
        if reply.refusal:
            raise ToolFailed(reply.refusal)
        if isinstance(reply.value, _Complaint):
            raise (ModelRetry if reply.value.retry else ToolFailed)(reply.value.message)
        return reply.with_edit(pa.ToolReturn)


def shape_of(name: str, tool: ToolsetTool[Any]) -> ToolShape:
    source: Any = tool
    while hasattr(source, "source_tool"):
        source = source.source_tool
    schema = getattr(getattr(source, "call_func", None), "__self__", None)
    shape = shape_from_schema(name, schema, tool.tool_def.timeout)
    hint = _mcp.is_read_only((tool.tool_def.metadata or {}).get("annotations"))
    return replace(shape, says_read_only=hint and shape.function is None)


def shape_from_schema(name: str, schema: Any, timeout: float | None) -> ToolShape:
    if (function := getattr(schema, "function", None)) is None:
        return ToolShape(name, timeout=timeout)
    parameters = _shapes.of_function(function, takes_context=schema.takes_ctx)
    return ToolShape(name, parameters, function, timeout, aliases=_shapes.aliases(function))
