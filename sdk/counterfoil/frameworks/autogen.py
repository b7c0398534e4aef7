"""The guard for AutoGen's AgentChat."""

import asyncio
import copy
import hashlib
import inspect
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar, cast

from pydantic import ValidationError

from counterfoil._errors import DefinitionError, MisplacedCall, ResultNotStored, Suspended
from counterfoil._runtime.context import current_branch
from counterfoil.frameworks import _escapes, _runs, _shapes, _turns, _validation
from counterfoil.frameworks._calls import Told, ToolError, succeeded
from counterfoil.frameworks._extras import needs
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._patches import wraps_method, wraps_overrides
from counterfoil.frameworks._shapes import Shape
from counterfoil.frameworks._turns import Json

with needs("autogen"):
    from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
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

    from counterfoil.frameworks import _autogen_ids

__all__ = ["Guard"]

A = TypeVar("A", bound=AssistantAgent)


class Guard(BaseGuard):
    """Records the model calls of AutoGen's assistants, and guards their tools."""

    _made: ClassVar[list[Any]] = []

    def agent(self, agent: A) -> A:
        """Guard it in place. It keeps its conversation, so make it inside the task."""
        if not isinstance(agent, AssistantAgent):
            raise DefinitionError(
                f"Only an AssistantAgent can be guarded, and not a {type(agent).__name__}. For a "
                "team, guard each of its assistants."
            )
        if "on_messages_stream" in vars(agent):
            return agent
        execution = current_branch(
            "guard.agent(), for an agent that keeps its conversation,"
        ).execution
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

        agent._model_client = _Client(self, agent._model_client, agent.name)
        agent._workbench = [_Workbench(self, bench, stops) for bench in agent._workbench]
        vars(agent)["on_messages_stream"] = on_messages_stream
        return agent

    def model(self, client: ChatCompletionClient) -> ChatCompletionClient:
        """A model that no assistant owns, such as the one that picks a team's next speaker."""
        return _Client(self, client, "")

    def _shape(self, tool: Any) -> Shape:
        made = tool if isinstance(tool, BaseTool) else FunctionTool(tool, "")
        model, function = made.args_type(), getattr(made, "_func", None)
        is_own_class = not made.run.__module__.startswith("autogen_")
        return Shape(
            made.name,
            _shapes.of_model(model),
            function,
            other_bodies=(made.run,) if is_own_class else (),
            model=model if _validation.runs_code(model.__pydantic_core_schema__) else None,
            aliases=_shapes.aliases(model),
        )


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
    except ResultNotStored as error:
        raise RuntimeError(str(error)) from error


_is_taken: ContextVar[bool] = ContextVar("counterfoil_is_taken", default=False)


@contextmanager
def _taken() -> Iterator[None]:
    """The guard itself is calling the tool, which may know itself by another name."""
    token = _is_taken.set(_runs.agent_code() is None)
    try:
        yield
    finally:
        _is_taken.reset(token)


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
        except ResultNotStored as error:  # From a call that an inline tool made.
            return _result(name, Told(str(error)))
        except Exception as error:  # From a step, or from the agent's own code.
            return _result(name, Told(refusal=str(error)))

    async def _call_tool(
        self, name: str, arguments: Json, token: CancellationToken, id: str | None
    ) -> Told:
        own: Any = self._own
        known_as = own._override_name_to_original.get(name, name)
        tool = next(tool for tool in own._tools if tool.name == known_as)
        if is_agent := isinstance(tool, AgentTool) and isinstance(tool._agent, AssistantAgent):
            self._guard.agent(tool._agent)
        model, shape = tool.args_type(), self._guard._shape(tool)
        use = self._guard._use(id, shape, inline=is_agent)

        async def validate() -> Json:
            return dict(model.model_validate(arguments))

        try:
            fields = await (use.validate_async(arguments, validate) if shape.model else validate())
        except ValidationError as error:
            return Told(refusal=str(error))

        async def invoke(sent: Json) -> Any:
            given = {name for name, alias in shape.aliases if alias in arguments}
            given |= {k for k in sent if k in arguments or sent[k] != fields.get(k)}
            with _taken():
                value = await _in_context(tool).run(model.model_construct(given, **sent), token)
            if isinstance(tool, FunctionTool):
                return value
            return tool.return_value_as_string(succeeded(value))

        told = await use.run_async(fields, invoke)
        text = BaseTool.return_value_as_string(tool, told.value)
        return Told(text, told.refusal, told.edit)

    async def _call_workbench(
        self, name: str, arguments: Json, token: CancellationToken, id: str | None
    ) -> Told:
        async def invoke(sent: Json) -> str:
            with _taken():
                result = await self._own.call_tool(name, sent, token, id)
            if result.is_error:  # It may be an exception that the workbench caught.
                raise ToolError(result.to_text())
            return result.to_text()

        return await self._guard._use(id, Shape(name)).run_async(arguments, invoke)

    async def list_tools(self) -> list[ToolSchema]:
        if isinstance(own := self._own, StaticWorkbench):
            names = {name: known_as for known_as, name in own._override_name_to_original.items()}
            self._guard._offer(
                Shape(names.get(tool.name, tool.name), function=getattr(tool, "_func", None))
                for tool in own._tools
            )
        return await own.list_tools()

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
        def send() -> Any:
            return self._own.create(messages, **options)

        if _turns.is_sending.get():
            return cast(CreateResult, await send())
        if options.get("tools") and not self._agent:
            raise DefinitionError(
                "guard.model() guards no tools, but the model was offered some, so it was not "
                "called. Pass their assistant to guard.agent()."
            )
        return await _respond(self._guard, self._agent, self._own, messages, options, send)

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


async def _respond(
    guard: Guard,
    agent: str,
    client: ChatCompletionClient,
    messages: Sequence[LLMMessage],
    options: Json,
    send: Callable[[], Any],
) -> CreateResult:
    async def recordable() -> Json:
        made = (await send()).model_copy(deep=True)
        for call in () if isinstance(made.content, str) else made.content:
            call.id = turn.unique(call.id)
        model = getattr(client, "_create_args", {}).get("model")  # The reply does not name it.
        return _turns.reply(_said(made), made.usage, model, made.model_dump(mode="json"))

    offered = options.get("tools", ())
    tools = [tool["name"] if isinstance(tool, dict) else tool.name for tool in offered]
    prompt = [part for message in messages for part in _messages(message)]
    with _ending_any_team():
        turn = guard._turn(agent, prompt, tools)
        return CreateResult.model_validate(await turn.take_async(recordable))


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


# Calls that AutoGen makes past the guard: those of an assistant that has none, of a team that
# picks its speakers, of other kinds of agent, and those made straight to a tool or a workbench.


@wraps_method(AssistantAgent, "on_messages_stream")
def _on_messages_stream(stream: Any, agent: AssistantAgent, *args: Any, **options: Any) -> Any:
    with _ending_any_team():
        guard = None if "on_messages_stream" in vars(agent) else Guard._for_strays()
    if guard is None:
        return stream(agent, *args, **options)
    return guard.agent(agent).on_messages_stream(*args, **options)


def _stray_guard(client: ChatCompletionClient) -> Guard | None:
    with _ending_any_team():
        return None if isinstance(client, _Client) else Guard._for_strays()


@wraps_overrides(ChatCompletionClient, "create")
async def _create(create: Any, client: Any, messages: Any, *args: Any, **options: Any) -> Any:
    def send() -> Any:
        return create(client, messages, *args, **options)

    guard = _stray_guard(client)
    return await (_respond(guard, "stray", client, messages, options, send) if guard else send())


@wraps_overrides(ChatCompletionClient, "create_stream")
def _create_stream(stream: Any, client: Any, messages: Any, *args: Any, **options: Any) -> Any:
    async def whole() -> AsyncGenerator[CreateResult]:
        yield await client.create(messages, *args, **options)

    return whole() if _stray_guard(client) else stream(client, messages, *args, **options)


@wraps_overrides(BaseTool, "run")
async def _run_tool(run: Any, tool: Any, *args: Any, **options: Any) -> Any:
    _refuse_if_described(Shape(tool.name, function=getattr(tool, "_func", None)))
    return await run(tool, *args, **options)


@wraps_overrides(Workbench, "call_tool")
async def _call_tool(call: Any, workbench: Any, name: str, *args: Any, **options: Any) -> Any:
    if isinstance(workbench, StaticWorkbench):
        known_as = workbench._override_name_to_original.get(name, name)
        for tool in (tool for tool in workbench._tools if tool.name == known_as):
            _refuse_if_described(Shape(tool.name, function=getattr(tool, "_func", None)))
    elif not isinstance(workbench, _Workbench):
        _refuse_if_described(Shape(name))
    return await call(workbench, name, *args, **options)


def _refuse_if_described(shape: Shape) -> None:
    if not _is_taken.get():
        with _ending_any_team():
            Guard._refuse_if_described(shape)


@wraps_method(CodeExecutorAgent, "execute_code_block")
async def _execute_code_block(execute: Any, *args: Any, **options: Any) -> Any:
    with _ending_any_team():
        if Guard._for_strays():
            _escapes.refuse(
                "A CodeExecutorAgent would run its code again on every replay, so it did not run "
                "it. Give an assistant a tool that executes code instead."
            )
    return await execute(*args, **options)


_autogen_ids.install()
