"""The guard for AutoGen's AgentChat."""

import asyncio
import copy
import functools
import hashlib
import inspect
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, TypeVar

from pydantic import ValidationError

from counterfoil._errors import DefinitionError, MisplacedCall, ResultNotStored, Suspended
from counterfoil._runtime.context import current_branch
from counterfoil._variables import setting
from counterfoil.frameworks import _bypass, _mcp, _runs, _shapes, _turns, _validation
from counterfoil.frameworks._calls import ToolError, ToolReply, succeeded
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._patches import needs, wraps_method, wraps_overrides
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json

with needs("autogen"):
    from autogen_agentchat import messages as chat_messages
    from autogen_agentchat.agents import (
        AssistantAgent,
        BaseChatAgent,
        CodeExecutorAgent,
        _assistant_agent,
    )
    from autogen_agentchat.teams import BaseGroupChat
    from autogen_agentchat.tools import AgentTool
    from autogen_core import CancellationToken, Image, MessageHandlerContext, models
    from autogen_core.models import ChatCompletionClient, CreateResult, LLMMessage
    from autogen_core.tools import (
        BaseTool,
        FunctionTool,
        StaticWorkbench,
        TextResultContent,
        ToolResult,
        ToolSchema,
        Workbench,
    )

    from counterfoil.frameworks import _autogen_state

__all__ = ["Guard"]

A = TypeVar("A", bound=AssistantAgent)


class Guard(BaseGuard):
    """Records the model calls of AutoGen's assistants, and guards their tools."""

    def agent(self, agent: A) -> A:
        """Guard the agent in place. It keeps its conversation, so make it inside the task."""
        if not isinstance(agent, AssistantAgent):
            raise DefinitionError(
                f"Only an AssistantAgent can be guarded, and not a {type(agent).__name__}. For a "
                "team, guard each of its assistants."
            )
        if "on_messages_stream" in vars(agent):
            return agent
        caller = "guard.agent(), for an agent that keeps its conversation,"
        execution = current_branch(caller).execution
        stream, stops = agent.on_messages_stream, list[BaseException]()

        async def on_messages_stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any]:
            if current_branch(f"Agent {agent.name}").execution is not execution:
                raise MisplacedCall(
                    f"Agent {agent.name} holds the conversation of an earlier run, so it did not "
                    "run. Make it anew inside the task."
                )
            with _ending_any_team():
                run = _runs.streamed_async(
                    stream(*args, **kwargs), agent.name, args[:1], kwargs.get("messages")
                )
                async with aclosing(run) as events:
                    async for event in events:
                        if stops:
                            raise stops.pop()
                        yield event

        agent._model_client = _GuardedClient(self, agent._model_client, agent.name)
        agent._workbench = [_Workbench(self, own, stops) for own in agent._workbench]
        vars(agent)["on_messages_stream"] = on_messages_stream
        return agent

    def model(self, client: ChatCompletionClient) -> ChatCompletionClient:
        """Guard a model that no assistant owns, such as the one that picks a team's speaker."""
        return _GuardedClient(self, client, "")

    def _shape(self, tool: Any) -> ToolShape:
        made = tool if isinstance(tool, BaseTool) else FunctionTool(tool, "")
        model, function = made.args_type(), getattr(made, "_func", None)
        is_own_class = not made.run.__module__.startswith("autogen_")
        return ToolShape(
            made.name,
            _shapes.of_model(model),
            function,
            other_bodies=(made.run,) if is_own_class else (),
            model=_validation.if_runs_code(model),
            aliases=_shapes.aliases(model),
        )


class TaskStopped(Exception):
    """Replaces `Suspended` inside a team. The task's own state decides what happens to it."""


@contextmanager
def _ending_any_team() -> Iterator[None]:
    """Raise only an `Exception` in a team, which waits for ever after any other kind of error."""
    try:
        yield
    except Suspended as stop:
        try:
            MessageHandlerContext.agent_id()
        except RuntimeError:
            raise stop from None
        raise TaskStopped("The task must stop here for now. It has not failed.") from stop
    except ResultNotStored as error:
        raise RuntimeError(str(error)) from error


_guard_is_calling: ContextVar[bool] = ContextVar("counterfoil_guard_is_calling", default=False)
"""True while the guard calls a tool. Its recorded name may differ, so do not check for a bypass."""


class _Workbench(Workbench):
    """AutoGen gives a tool's `Exception` to the model, and hangs on any other kind of error.

    So an error that must stop the run goes into `stops`. The agent raises it before its next event.
    """

    def __init__(self, guard: Guard, own: Workbench, stops: list[BaseException]) -> None:
        self._guard, self._own, self._stops = guard, own, stops
        self._read_only: dict[str, bool] = {}

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        call = self._call_tool if isinstance(self._own, StaticWorkbench) else self._call_workbench
        token = cancellation_token or CancellationToken()
        try:
            if not isinstance(arguments or {}, Mapping):
                return _result(name, ToolReply(refusal="The arguments must be a JSON object."))
            return _result(name, await call(name, dict(arguments or {}), token, call_id))
        except (Suspended, TaskStopped, MisplacedCall, DefinitionError) as stop:
            self._stops.append(stop)
            return _result(name, ToolReply(refusal="The run stopped before this call had ended."))
        except ResultNotStored as error:  # From a call that an inline tool made.
            return _result(name, ToolReply(str(error)))
        except Exception as error:  # From a step, or from the agent's own code.
            return _result(name, ToolReply(refusal=str(error)))

    async def _call_tool(
        self, name: str, arguments: Json, token: CancellationToken, id: str | None
    ) -> ToolReply:
        tool = next(_tools_named(self._own, name))
        if is_agent := isinstance(tool, AgentTool) and isinstance(tool._agent, AssistantAgent):
            self._guard.agent(tool._agent)
        model, shape = tool.args_type(), self._guard._shape(tool)
        use = self._guard._use(id, shape, inline=is_agent)

        async def validate() -> Json:
            return dict(model.model_validate(arguments))

        try:
            fields = await (use.validate_async(arguments, validate) if shape.model else validate())
        except ValidationError as error:
            return ToolReply(refusal=str(error))

        async def invoke(sent: Json) -> Any:
            given = {name for name, alias in shape.aliases if alias in arguments}
            given |= {k for k in sent if k in arguments or sent[k] != fields.get(k)}
            with setting(_guard_is_calling, _runs.agent_code() is None):
                value = await _in_context(tool).run(model.model_construct(given, **sent), token)
            if isinstance(tool, FunctionTool):
                return value
            return tool.return_value_as_string(succeeded(value))

        reply = await use.run_async(fields, invoke)
        text = BaseTool.return_value_as_string(tool, reply.value)
        return ToolReply(text, reply.refusal, reply.edit)

    async def _call_workbench(
        self, name: str, arguments: Json, token: CancellationToken, id: str | None
    ) -> ToolReply:
        async def invoke(sent: Json) -> str:
            with setting(_guard_is_calling, _runs.agent_code() is None):
                result = await self._own.call_tool(name, sent, token, id)
            if result.is_error:  # It may be an exception that the workbench caught.
                raise ToolError(result.to_text())
            return result.to_text()

        shape = ToolShape(name, says_read_only=self._read_only.get(name, False))
        return await self._guard._use(id, shape).run_async(arguments, invoke)

    async def list_tools(self) -> list[ToolSchema]:
        if isinstance(own := self._own, StaticWorkbench):
            names = {name: known_as for known_as, name in own._override_name_to_original.items()}
            self._guard._declare_secrets(
                ToolShape(names.get(tool.name, tool.name), function=getattr(tool, "_func", None))
                for tool in own._tools
            )
            return await own.list_tools()
        with _ending_any_team(), _mcp.collecting_hints() as hints:
            tools: list[ToolSchema] = await _mcp.reach(own, own.list_tools)
        self._read_only |= hints
        return tools

    async def start(self) -> None:
        await self._own.start()

    async def stop(self) -> None:
        await self._own.stop()

    async def reset(self) -> None:
        await self._own.reset()

    async def save_state(self) -> Mapping[str, Any]:
        return await self._own.save_state()

    async def load_state(self, state: Mapping[str, Any]) -> None:
        await self._own.load_state(state)


def _tools_named(workbench: Any, name: str) -> Iterator[Any]:
    original = workbench._override_name_to_original.get(name, name)
    return (tool for tool in workbench._tools if tool.name == original)


def _in_context(tool: BaseTool[Any, Any]) -> BaseTool[Any, Any]:
    """Make a plain function keep our context. On AutoGen's thread, `cf.current_call()` fails."""
    if not isinstance(tool, FunctionTool) or inspect.iscoroutinefunction(tool._func):
        return tool

    async def call(**arguments: Any) -> Any:
        return await asyncio.to_thread(tool._func, **arguments)

    copied = copy.copy(tool)
    copied._func = call
    return copied


def _result(name: str, reply: ToolReply) -> ToolResult:
    text = "\n".join(filter(None, [reply.refusal or str(reply.value), reply.edit]))
    content = TextResultContent(content=text)
    return ToolResult(name=name, result=[content], is_error=bool(reply.refusal))


class _GuardedClient(ChatCompletionClient):
    def __init__(self, guard: Guard, own: ChatCompletionClient, agent: str) -> None:
        self._own: ChatCompletionClient = own._own if isinstance(own, _GuardedClient) else own
        self._guard, self._agent = guard, agent

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        send = functools.partial(self._own.create, messages, **options)
        if _turns.is_sending.get():
            return await send()
        if options.get("tools") and not self._agent:
            raise DefinitionError(
                "guard.model() guards no tools, but the model was offered some, so it was not "
                "called. Pass their assistant to guard.agent()."
            )
        return await self.record(messages, options, send)

    async def record(
        self, messages: Sequence[LLMMessage], options: Json, send: Any
    ) -> CreateResult:
        async def recordable() -> Json:
            made = (await send()).model_copy(deep=True)
            for call in () if isinstance(made.content, str) else made.content:
                call.id = turn.unique_id(call.id)
            model = getattr(self._own, "_create_args", {}).get("model")  # The reply lacks it.
            native = made.model_dump(mode="json")
            return _turns.reply(_assistant_message(made), made.usage, model, native)

        offered = options.get("tools", ())
        tools = [tool["name"] if isinstance(tool, dict) else tool.name for tool in offered]
        prompt = [part for message in messages for part in _messages(message)]
        with _ending_any_team():
            turn = self._guard._turn(self._agent, prompt, tools)
            return CreateResult.model_validate(await turn.take_async(recordable))

    async def create_stream(
        self, messages: Sequence[LLMMessage], **options: Any
    ) -> AsyncGenerator[str | CreateResult]:
        """Yield the whole reply, once it is recorded."""
        yield await self.create(messages, **options)

    async def close(self) -> None:
        await self._own.close()

    def actual_usage(self) -> models.RequestUsage:
        return self._own.actual_usage()

    def total_usage(self) -> models.RequestUsage:
        return self._own.total_usage()

    def count_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._own.count_tokens(messages, **options)

    def remaining_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._own.remaining_tokens(messages, **options)

    @property
    def capabilities(self) -> Any:
        return self._own.capabilities

    @property
    def model_info(self) -> models.ModelInfo:
        return self._own.model_info


def _messages(message: LLMMessage) -> list[Json]:
    match message:
        case models.SystemMessage():
            return [_turns.message("system", message.content)]
        case models.AssistantMessage():
            return [_assistant_message(message)]
        case models.FunctionExecutionResultMessage():
            return [_turns.result(result.call_id, result.content) for result in message.content]
    if isinstance(message.content, str):
        return [_turns.message("user", message.content)]
    return [_turns.message("user", [_content(item) for item in message.content])]


def _content(item: str | Image) -> Any:
    if isinstance(item, str):
        return item
    return {"image": hashlib.sha256(item.image.tobytes()).hexdigest()}


def _assistant_message(said: models.AssistantMessage | CreateResult) -> Json:
    if isinstance(said.content, str):
        return _turns.message("assistant", said.content)
    calls = [(call.id, call.name, call.arguments) for call in said.content]
    return _turns.message("assistant", said.thought, calls)


# Calls that bypass the guard: those of an assistant that has none, of a team that
# picks its speakers, of other kinds of agent, and those made straight to a tool or a workbench.


@wraps_method(AssistantAgent, "on_messages_stream")
def _on_messages_stream(stream: Any, agent: AssistantAgent, *args: Any, **options: Any) -> Any:
    with _ending_any_team():
        guard = None if "on_messages_stream" in vars(agent) else Guard._fallback()
    if guard is None:
        return stream(agent, *args, **options)
    return guard.agent(agent).on_messages_stream(*args, **options)


def _fallback_guard(client: ChatCompletionClient) -> Guard | None:
    with _ending_any_team():
        return None if isinstance(client, _GuardedClient) else Guard._fallback()


@wraps_overrides(ChatCompletionClient, "create")
async def _create(create: Any, client: Any, messages: Any, *args: Any, **options: Any) -> Any:
    send = functools.partial(create, client, messages, *args, **options)
    if (guard := _fallback_guard(client)) is None:
        return await send()
    return await _GuardedClient(guard, client, _turns.UNGUARDED).record(messages, options, send)


@wraps_overrides(ChatCompletionClient, "create_stream")
def _create_stream(stream: Any, client: Any, messages: Any, *args: Any, **options: Any) -> Any:
    async def whole() -> AsyncGenerator[CreateResult]:
        yield await client.create(messages, *args, **options)

    return whole() if _fallback_guard(client) else stream(client, messages, *args, **options)


@wraps_overrides(BaseTool, "run")
async def _run_tool(run: Any, tool: Any, *args: Any, **options: Any) -> Any:
    _refuse_if_described(ToolShape(tool.name, function=getattr(tool, "_func", None)))
    return await run(tool, *args, **options)


@wraps_overrides(Workbench, "call_tool")
async def _call_tool(call: Any, workbench: Any, name: str, *args: Any, **options: Any) -> Any:
    if isinstance(workbench, StaticWorkbench):
        for tool in _tools_named(workbench, name):
            _refuse_if_described(ToolShape(tool.name, function=getattr(tool, "_func", None)))
    elif not isinstance(workbench, _Workbench):
        _refuse_if_described(ToolShape(name))
    return await call(workbench, name, *args, **options)


def _refuse_if_described(shape: ToolShape) -> None:
    if not _guard_is_calling.get():
        with _ending_any_team():
            Guard._refuse_if_described(shape)


@wraps_method(CodeExecutorAgent, "execute_code_block")
async def _execute_code_block(execute: Any, *args: Any, **options: Any) -> Any:
    with _ending_any_team():
        if Guard._fallback():
            _bypass.refuse(
                "A CodeExecutorAgent would run its code again on every replay, so it did not run "
                "it. Give an assistant a tool that executes code instead."
            )
    return await execute(*args, **options)


# Ids and times that are the same on replay.


@wraps_method(BaseChatAgent, "run")
async def _run(run: Any, agent: Any, **options: Any) -> Any:
    with _runs.new_run(agent.name, options.get("task")):
        return await run(agent, **options)


@wraps_method(BaseGroupChat, "run_stream")
@wraps_method(BaseChatAgent, "run_stream")
def _run_stream(stream: Any, runner: Any, **options: Any) -> Any:
    return _runs.streamed_async(stream(runner, **options), runner.name, options.get("task"))


for _module in (chat_messages, _assistant_agent):
    vars(_module)["uuid"] = _runs.UuidModule(_module)
# That module uses `datetime` only to ask the time.
vars(chat_messages)["datetime"] = SimpleNamespace(now=lambda zone: _runs.now().astimezone(zone))
_autogen_state.install()
