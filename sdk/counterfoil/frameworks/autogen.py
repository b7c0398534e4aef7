"""The guard for AutoGen's AgentChat."""

import asyncio
import copy
import hashlib
import inspect
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar

from pydantic import ValidationError

from counterfoil._errors import DefinitionError, MisplacedCall, Suspended
from counterfoil._run.context import current_branch
from counterfoil.frameworks import _shapes, _turns
from counterfoil.frameworks._calls import Told
from counterfoil.frameworks._extras import needs
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import Shape
from counterfoil.frameworks._turns import Json

with needs("autogen"):
    from autogen_agentchat.agents import AssistantAgent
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

__all__ = ["Guard"]

A = TypeVar("A", bound=AssistantAgent)


class Guard(BaseGuard):
    """Records the model calls of AutoGen's assistants, and guards their tools."""

    def agent(self, agent: A) -> A:
        """Guard it in place. It keeps its conversation, so make it inside the task."""
        if not isinstance(agent, AssistantAgent):
            raise DefinitionError(
                f"Only an AssistantAgent can be guarded, and not a {type(agent).__name__}. For a "
                "team, guard each of its assistants."
            )
        if "on_messages_stream" in vars(agent):
            return agent
        shared = current_branch("guard.agent(), for an agent that keeps its conversation,").shared
        stream, stops = agent.on_messages_stream, list[BaseException]()

        async def on_messages_stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any]:
            if current_branch(f"Agent {agent.name}").shared is not shared:
                raise MisplacedCall(
                    f"Agent {agent.name} holds the conversation of an earlier run, so it did not "
                    "run. Make it anew inside the task."
                )
            with _ending_any_team():
                async with aclosing(stream(*args, **kwargs)) as events:
                    async for event in events:
                        if stops:
                            raise stops.pop()
                        yield event

        agent._model_client = _Client(self, agent._model_client, agent.name)
        agent._workbench = [_Workbench(self, bench, stops) for bench in agent._workbench]
        vars(agent)["on_messages_stream"] = on_messages_stream
        return agent

    def model(self, client: ChatCompletionClient) -> ChatCompletionClient:
        """A model that no assistant owns, such as the one that picks a team's next speaker."""
        return _Client(self, client, "")

    def _shape(self, tool: Any) -> Shape:
        made = tool if isinstance(tool, BaseTool) else FunctionTool(tool, "")
        return Shape(made.name, _shapes.of_model(made.args_type()), getattr(made, "_func", None))


class TaskStopped(Exception):
    """Stands for `Suspended` inside a team. The task goes by its own state, and not by this."""


@contextmanager
def _ending_any_team() -> Iterator[None]:
    """A team ends at an exception, but waits for ever for an agent that raised anything else."""
    try:
        yield
    except Suspended as stop:
        try:
            MessageHandlerContext.agent_id()
        except RuntimeError:
            raise stop from None
        raise TaskStopped("The task must stop here for now. It has not failed.") from stop


class _Workbench(Workbench):
    """AutoGen gives a tool's exception to the model, and hangs on anything else that it raises.

    So what must stop the run goes into `stops`, for the agent to raise before its next event.
    """

    def __init__(self, guard: Guard, own: Workbench, stops: list[BaseException]) -> None:
        self._guard, self._own, self._stops = guard, own, stops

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
                return _result(name, Told(refusal="The arguments must be a JSON object."))
            return _result(name, await call(name, dict(arguments or {}), token, call_id))
        except (Suspended, TaskStopped, MisplacedCall, DefinitionError) as stop:
            self._stops.append(stop)
            return _result(name, Told(refusal="The run stopped before this call had ended."))
        except Exception as error:  # From a step, or from the agent's own code.
            return _result(name, Told(refusal=str(error)))

    async def _call_tool(
        self, name: str, arguments: Json, token: CancellationToken, id: str | None
    ) -> Told:
        own: Any = self._own
        known_as = own._override_name_to_original.get(name, name)
        tool = next(tool for tool in own._tools if tool.name == known_as)
        try:
            checked = tool.args_type().model_validate(arguments)
        except ValidationError as error:
            return Told(refusal=str(error))

        async def invoke(sent: Json) -> Any:
            given = checked.model_fields_set | {k for k in sent if sent[k] != fields.get(k)}
            value = await _in_context(tool).run(
                tool.args_type().model_construct(given, **sent), token
            )
            return value if isinstance(tool, FunctionTool) else tool.return_value_as_string(value)

        fields = dict(checked)
        if is_agent := isinstance(tool, AgentTool) and isinstance(tool._agent, AssistantAgent):
            self._guard.agent(tool._agent)
        use = self._guard._use(id, self._guard._shape(tool), inline=is_agent)
        told = await use.run_async(fields, invoke)
        text = BaseTool.return_value_as_string(tool, told.value)
        return Told(text, told.refusal, told.edit)

    async def _call_workbench(
        self, name: str, arguments: Json, token: CancellationToken, id: str | None
    ) -> Told:
        async def invoke(sent: Json) -> str:
            result = await self._own.call_tool(name, sent, token, id)
            if result.is_error:  # It may be an exception that the workbench caught.
                raise RuntimeError(result.to_text())
            return result.to_text()

        return await self._guard._use(id, Shape(name)).run_async(arguments, invoke)

    async def list_tools(self) -> list[ToolSchema]:
        return await self._own.list_tools()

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


def _in_context(tool: BaseTool[Any, Any]) -> BaseTool[Any, Any]:
    """AutoGen runs a plain function on a thread where `cf.current_call()` would find nothing."""
    if not isinstance(tool, FunctionTool) or inspect.iscoroutinefunction(tool._func):
        return tool

    async def call(**arguments: Any) -> Any:
        return await asyncio.to_thread(tool._func, **arguments)

    copied = copy.copy(tool)
    copied._func = call
    return copied


def _result(name: str, told: Told) -> ToolResult:
    text = "\n".join(filter(None, [told.refusal or str(told.value), told.edit]))
    content = TextResultContent(content=text)
    return ToolResult(name=name, result=[content], is_error=bool(told.refusal))


class _Client(ChatCompletionClient):
    def __init__(self, guard: Guard, own: ChatCompletionClient, agent: str) -> None:
        self._own: ChatCompletionClient = own._own if isinstance(own, _Client) else own
        self._guard, self._agent = guard, agent

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        async def send() -> Json:
            made = (await self._own.create(messages, **options)).model_copy(deep=True)
            for call in () if isinstance(made.content, str) else made.content:
                call.id = turn.unique(call.id)
            tokens = made.usage.prompt_tokens, made.usage.completion_tokens
            return _turns.reply(_said(made), tokens, made.model_dump(mode="json"))

        offered = options.get("tools", ())
        if offered and not self._agent:
            raise DefinitionError(
                "guard.model() guards no tools, but the model was offered some, so it was not "
                "called. Pass their assistant to guard.agent()."
            )
        tools = [tool["name"] if isinstance(tool, dict) else tool.name for tool in offered]
        prompt = [part for message in messages for part in _messages(message)]
        turn = self._guard._turn(self._agent, prompt, tools)
        with _ending_any_team():
            return CreateResult.model_validate(await turn.take_async(send))

    async def create_stream(
        self, messages: Sequence[LLMMessage], **options: Any
    ) -> AsyncGenerator[str | CreateResult]:
        """The reply comes whole, once it is recorded."""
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
            return [_said(message)]
        case models.FunctionExecutionResultMessage():
            return [_turns.result(result.call_id, result.content) for result in message.content]
    if isinstance(message.content, str):
        return [_turns.message("user", message.content)]
    return [_turns.message("user", [_content(item) for item in message.content])]


def _content(item: str | Image) -> Any:
    return (
        item
        if isinstance(item, str)
        else {"image": hashlib.sha256(item.image.tobytes()).hexdigest()}
    )


def _said(said: models.AssistantMessage | CreateResult) -> Json:
    if isinstance(said.content, str):
        return _turns.message("assistant", said.content)
    calls = [(call.id, call.name, call.arguments) for call in said.content]
    return _turns.message("assistant", said.thought, calls)
