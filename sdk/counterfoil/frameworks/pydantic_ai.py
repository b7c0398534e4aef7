"""The guard for Pydantic AI."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from counterfoil._errors import DefinitionError
from counterfoil._runtime.context import Branch
from counterfoil.frameworks import _runs, _turns, _validation
from counterfoil.frameworks._calls import ArgumentsRefused
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._patches import needs, wraps_method, wraps_overrides
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json

with needs("pydantic-ai"):
    from pydantic_ai import (
        Agent,
        ModelRetry,
        RunContext,
        Tool,
        _agent_graph,
        _enqueue,
        _utils,
        conversation,
    )
    from pydantic_ai import messages as pa
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.models import Model, ModelRequestParameters
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, WrapperToolset

    from counterfoil.frameworks import _pydantic_history
    from counterfoil.frameworks._pydantic_messages import dump_prompt, dump_reply, load_response
    from counterfoil.frameworks._pydantic_streams import RecordedStream
    from counterfoil.frameworks._pydantic_tools import (
        GuardedToolset,
        _Complaint,  # noqa: F401 - Ledgers know it by this module's name.
        guarded_call_id,
        has_validators,
        shape_from_schema,
        shape_of,
    )

__all__ = ["Guard"]


class Guard(BaseGuard):
    """Records the model calls of Pydantic AI's agents, and guards their tools."""

    def capability(self) -> AbstractCapability[Any]:
        """Return a capability to put in an agent's `capabilities`."""
        return Counterfoil(self)

    def _shape(self, tool: Any) -> ToolShape:
        made = tool if isinstance(tool, Tool) else Tool(tool)
        return shape_from_schema(made.name, made.function_schema, made.timeout)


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
        """Take the agent's name now, before a run guesses one from its caller's variables."""
        return replace(self, agent=agent.name or "")

    def get_wrapper_model(self, model: Model) -> Model:
        return _GuardedWrapperModel(model, self.guard, self.agent)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return GuardedToolset(toolset, self.guard)

    def get_run_clock(self) -> Callable[[], datetime]:
        """A run's `timeout` is measured on the real clock, and not by the recorded times."""
        return lambda: datetime.now(UTC)

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: pa.ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        async def validate() -> Any:
            try:
                return await handler(args)
            except ModelRetry as error:
                raise ArgumentsRefused(error.message) from error

        branch, given = _runs.agent_code(), _validation.json_object(args)
        tool = ((ctx.tool_manager and ctx.tool_manager.tools) or {}).get(call.tool_name)
        is_asked = branch and call.tool_call_id in _turns.all_requested(branch)
        if not (is_asked and tool and has_validators(tool)) or given is None:
            return await handler(args)
        use = self.guard._use(call.tool_call_id, shape_of(call.tool_name, tool))
        try:
            return await use.validate_async(given, validate)
        except ArgumentsRefused as error:
            raise ModelRetry(str(error)) from None


class _GuardedWrapperModel(WrapperModel):
    def __init__(self, wrapped: Model, guard: Guard, agent: str) -> None:
        super().__init__(wrapped)
        self._guard, self._agent = guard, agent

    async def request(
        self,
        messages: list[pa.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> pa.ModelResponse:
        send = partial(self.wrapped.request, messages, model_settings, model_request_parameters)
        if _turns.is_sending.get():
            return await send()
        return await _respond(self._guard, self._agent, messages, model_request_parameters, send)

    async def compact_messages(self, request_context: Any, **options: Any) -> pa.ModelResponse:
        send = partial(self.wrapped.compact_messages, request_context, **options)
        if not _runs.records_unguarded():
            return await send()
        return await _respond(self._guard, "compaction", request_context.messages, None, send)

    def request_stream(
        self,
        messages: list[pa.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> Any:
        given = messages, model_settings, model_request_parameters, run_context
        send = partial(self.wrapped.request_stream, *given)
        if _turns.is_sending.get():
            return send()
        turn = _begin(self._guard, self._agent, messages, model_request_parameters)
        return _stream(turn, self.wrapped, model_request_parameters, send)


def _begin(
    guard: Guard,
    agent: str,
    messages: Sequence[pa.ModelMessage],
    offered: ModelRequestParameters | None,
) -> _turns.ModelTurn:
    offered = offered or ModelRequestParameters()
    tools = [tool.name for tool in (*offered.function_tools, *offered.output_tools)]
    hosted = [tool.kind for tool in offered.native_tools]
    return guard._turn(agent, list(dump_prompt(messages)), tools, hosted)


async def _respond(
    guard: Guard,
    agent: str,
    messages: Sequence[pa.ModelMessage],
    offered: ModelRequestParameters | None,
    send: Callable[[], Any],
) -> pa.ModelResponse:
    async def recordable() -> Json:
        return dump_reply(turn, await send())

    turn = _begin(guard, agent, messages, offered)
    return load_response(await turn.take_async(recordable))


@asynccontextmanager
async def _stream(
    turn: _turns.ModelTurn, model: Model, offered: ModelRequestParameters, send: Callable[[], Any]
) -> AsyncIterator[RecordedStream]:
    async def recordable(emit: Callable[[Any], None]) -> Json:
        async with send() as stream:
            async for event in stream:
                emit(event)
        return dump_reply(turn, stream.get())

    async with aclosing(turn.stream(recordable)) as events:
        yield RecordedStream(events, load_response, model, offered)


# Calls that bypass the guard: those of an agent that has none, such as one that a
# capability makes for itself, and those made straight to a model or a toolset.


@wraps_method(Agent, "iter")
def _iter(iter: Any, agent: Agent[Any, Any], user_prompt: Any = None, **options: Any) -> Any:
    if (branch := _runs.agent_code()) is None:
        return iter(agent, user_prompt, **options)
    return _run(branch, iter, agent, user_prompt, options)


@asynccontextmanager
async def _run(
    branch: Branch, iter: Any, agent: Agent[Any, Any], prompt: Any, options: Json
) -> AsyncIterator[Any]:
    found: list[AbstractCapability[Any]] = []
    given = list(options.get("capabilities") or ())
    for capability in (agent.root_capability, *given):
        if isinstance(capability, AbstractCapability):
            capability.apply(found.append)
    names = [each.agent for each in found if isinstance(each, Counterfoil)]
    if not names and (guard := Guard._fallback()):
        options = options | {"capabilities": [*given, _FallbackCapability(guard, _turns.UNGUARDED)]}
    with _runs.new_run(names, prompt):
        run_id = options.get("run_id") or str(_runs.new_id("run"))
        history = _pydantic_history.before_run(branch, options.get("message_history"), run_id)
        options = options | {"run_id": run_id, "message_history": history}
        async with iter(agent, prompt, **options | {"infer_name": False}) as run:
            yield run


class _FallbackCapability(Counterfoil):
    def for_agent(self, agent: AbstractAgent[Any, Any]) -> Counterfoil:
        """Ignore the agent's name. It may have been guessed, and differently in each process."""
        return self


def _fallback_guard(model: Model) -> Guard | None:
    """Skip a model that only wraps another, since the inner model's call is recorded."""
    return Guard._fallback() if model._answers_requests_itself else None


@wraps_overrides(Model, "request")
async def _request(request: Any, model: Model, *args: Any, **options: Any) -> Any:
    send = partial(request, model, *args, **options)
    if (guard := _fallback_guard(model)) is None:
        return await send()
    return await _respond(guard, _turns.UNGUARDED, *_given(args, options), send)


def _given(args: tuple[Any, ...], options: Json) -> tuple[list[pa.ModelMessage], Any]:
    """Return a request's messages and parameters."""
    names = "messages", "model_settings", "model_request_parameters"
    given = dict(zip(names, args, strict=False)) | options
    return given["messages"], given["model_request_parameters"]


@wraps_overrides(Model, "compact_messages")
async def _compact(compact: Any, model: Model, request_context: Any, **options: Any) -> Any:
    send = partial(compact, model, request_context, **options)
    if (guard := _fallback_guard(model)) is None:
        return await send()
    return await _respond(guard, "compaction", request_context.messages, None, send)


@wraps_overrides(Model, "request_stream")
def _request_stream(stream: Any, model: Model, *args: Any, **options: Any) -> Any:
    send = partial(stream, model, *args, **options)
    if (guard := _fallback_guard(model)) is None:
        return send()
    messages, offered = _given(args, options)
    return _stream(_begin(guard, _turns.UNGUARDED, messages, offered), model, offered, send)


@wraps_overrides(Model, "batch_create")
async def _batch_create(create: Any, model: Model, *args: Any, **options: Any) -> Any:
    if _fallback_guard(model):
        raise DefinitionError(
            "A batch would be sent again on every replay, so it was not sent. Send it from a "
            "@cf.tool, or take BatchModelRequests away."
        )
    return await create(model, *args, **options)


@wraps_overrides(AbstractToolset, "call_tool")
async def _call_tool(call: Any, toolset: Any, name: str, *args: Any, **options: Any) -> Any:
    """Check only the toolset that does the work, since a wrapper may have a guard inside it."""
    guard_is_calling = guarded_call_id.get() and not _runs.agent_code()
    if not (guard_is_calling or isinstance(toolset, WrapperToolset | CombinedToolset)):
        tool = args[2] if len(args) > 2 else options["tool"]
        Guard._refuse_if_described(shape_of(name, tool))
    return await call(toolset, name, *args, **options)


# Ids and times that are the same on replay.
for _module in (_agent_graph, _enqueue, conversation, pa):
    _uuid7 = vars(_module)["uuid7"]
    vars(_module)["uuid7"] = partial(_runs.new_id, _module.__name__, otherwise=_uuid7)
# `override_now_utc` sets this for one context. Messages are also made outside any run.
_utils._now_utc_clock = ContextVar("pydantic_ai.now_utc_clock", default=_runs.now)
