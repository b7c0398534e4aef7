"""The guard for Pydantic AI."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from counterfoil._errors import DefinitionError
from counterfoil.frameworks import _shapes, _turns
from counterfoil.frameworks._extras import needs
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import Shape
from counterfoil.frameworks._turns import Json

with needs("pydantic-ai"):
    from pydantic_ai import ModelRetry, RunContext, Tool, ToolFailed
    from pydantic_ai import messages as pa
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.models import Model, ModelRequestParameters
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

__all__ = ["Guard"]


class Guard(BaseGuard):
    """Records the model calls of Pydantic AI's agents, and guards their tools."""

    def capability(self) -> AbstractCapability[Any]:
        """For an agent's `capabilities`."""
        return Counterfoil(self)

    def _shape(self, tool: Any) -> Shape:
        made = tool if isinstance(tool, Tool) else Tool(tool)
        return _shape(made.name, made.function_schema, made.timeout)


@dataclass
class Counterfoil(AbstractCapability[Any]):
    guard: Guard
    agent: str = ""

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> "Counterfoil":
        """By its first run it may have a name that was guessed from its caller's variables."""
        return replace(self, agent=agent.name or "")

    def get_wrapper_model(self, model: Model) -> Model:
        return _Model(model, self.guard, self.agent)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Toolset(toolset, self.guard)


class _Model(WrapperModel):
    def __init__(self, wrapped: Model, guard: Guard, agent: str) -> None:
        super().__init__(wrapped)
        self._guard, self._agent = guard, agent

    async def request(
        self,
        messages: list[pa.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> pa.ModelResponse:
        async def send() -> Json:
            response = await self.wrapped.request(messages, model_settings, offered)
            parts = [
                replace(part, tool_call_id=turn.unique(part.tool_call_id))
                if isinstance(part, pa.ToolCallPart)
                else part
                for part in response.parts
            ]
            response = replace(response, parts=parts)
            native = pa.ModelMessagesTypeAdapter.dump_python([response], mode="json")
            tokens = response.usage.input_tokens, response.usage.output_tokens
            return _turns.reply(_said(response), tokens, native)

        offered = model_request_parameters
        tools = [tool.name for tool in (*offered.function_tools, *offered.output_tools)]
        hosted = [tool.kind for tool in offered.native_tools]
        turn = self._guard._turn(self._agent, list(_prompt(messages)), tools, hosted)
        [response] = pa.ModelMessagesTypeAdapter.validate_python(await turn.take_async(send))
        assert isinstance(response, pa.ModelResponse)
        return response

    def request_stream(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise DefinitionError(
            "A streamed reply cannot be recorded before it is acted on, so the model was not "
            "called. Use agent.run() or run_sync(), with no event_stream_handler."
        )


@dataclass
class _Complaint:
    """What a tool that only reads raised for the model, which is an answer and not a failure.

    It is stored in ledgers, so its name and module must stay.
    """

    message: str
    retry: bool


@dataclass
class _Toolset(WrapperToolset[Any]):
    guard: Guard

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def invoke(sent: Json) -> Any:
            try:
                return await self.wrapped.call_tool(name, sent, ctx, tool)
            except (ModelRetry, ToolFailed) as error:
                if not self.guard._reads_only(shape):
                    raise
                return _Complaint(error.message, isinstance(error, ModelRetry))

        source: Any = tool
        while hasattr(source, "source_tool"):
            source = source.source_tool
        schema = getattr(getattr(source, "call_func", None), "__self__", None)
        shape = _shape(name, schema, tool.tool_def.timeout)
        told = await self.guard._use(ctx.tool_call_id, shape).run_async(tool_args, invoke)
        if told.refusal:
            raise ToolFailed(told.refusal)
        if isinstance(told.value, _Complaint):
            raise (ModelRetry if told.value.retry else ToolFailed)(told.value.message)
        return told.with_edit(pa.ToolReturn)


def _shape(name: str, schema: Any, timeout: float | None) -> Shape:
    if (function := getattr(schema, "function", None)) is None:
        return Shape(name, timeout=timeout)
    parameters = _shapes.of_function(function, takes_context=schema.takes_ctx)
    return Shape(name, parameters, function, timeout)


def _prompt(messages: Sequence[pa.ModelMessage]) -> Iterator[Json]:
    requests = (m for m in reversed(messages) if isinstance(m, pa.ModelRequest))
    if instructions := next((request.instructions for request in requests), None):
        yield _turns.message("system", instructions)
    for message in messages:
        if isinstance(message, pa.ModelResponse):
            yield _said(message)
        else:
            yield from map(_part, message.parts)


def _part(part: Any) -> Json:
    match part:
        case pa.SystemPromptPart():
            return _turns.message("system", part.content)
        case pa.UserPromptPart(content=str(text)):
            return _turns.message("user", text)
        case pa.UserPromptPart():
            return _turns.message("user", [_content(item) for item in part.content])
        case pa.ToolReturnPart():
            return _turns.result(part.tool_call_id, part.model_response_str())
        case pa.RetryPromptPart() if part.tool_name:
            return _turns.result(part.tool_call_id, part.model_response())
        case pa.RetryPromptPart():
            return _turns.message("user", part.model_response())
    content = getattr(part, "content", None)
    return _turns.message(part.part_kind, content if isinstance(content, str) else None)


def _content(item: Any) -> Any:
    if isinstance(item, pa.BinaryContent):
        return {"media_type": item.media_type, "sha256": hashlib.sha256(item.data).hexdigest()}
    if isinstance(item, str):
        return item
    return {"kind": item.kind} | {k: v for k, v in vars(item).items() if k in ("url", "content")}


def _said(response: pa.ModelResponse) -> Json:
    calls = [(call.tool_call_id, call.tool_name, call.args) for call in response.tool_calls]
    return _turns.message("assistant", response.text, calls)
