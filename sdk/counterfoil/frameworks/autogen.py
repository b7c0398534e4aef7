"""The guard for AutoGen's AgentChat."""

import functools
from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import SimpleNamespace
from typing import Any, TypeVar

from counterfoil._errors import DefinitionError, MisplacedCall
from counterfoil._runtime.context import current_branch
from counterfoil.frameworks import _bypass, _runs, _shapes, _turns, _validation
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._patches import needs, wraps_method, wraps_overrides
from counterfoil.frameworks._shapes import ToolShape

with needs("autogen"):
    from autogen_agentchat import messages as chat_messages
    from autogen_agentchat.agents import (
        AssistantAgent,
        BaseChatAgent,
        CodeExecutorAgent,
        _assistant_agent,
    )
    from autogen_agentchat.teams import BaseGroupChat
    from autogen_core.models import ChatCompletionClient, CreateResult
    from autogen_core.tools import (
        BaseTool,
        FunctionTool,
        StaticWorkbench,
        Workbench,
    )

    from counterfoil.frameworks import _autogen_state
    from counterfoil.frameworks._autogen_models import GuardedClient
    from counterfoil.frameworks._autogen_teams import ending_any_team
    from counterfoil.frameworks._autogen_tools import (
        GuardedWorkbench,
        guard_is_calling,
        tools_named,
    )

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
            with ending_any_team():
                run = _runs.streamed_async(
                    stream(*args, **kwargs), agent.name, args[:1], kwargs.get("messages")
                )
                async with aclosing(run) as events:
                    async for event in events:
                        if stops:
                            raise stops.pop()
                        yield event

        agent._model_client = GuardedClient(self, agent._model_client, agent.name)
        agent._workbench = [
            GuardedWorkbench(self, self.agent, own, stops) for own in agent._workbench
        ]
        vars(agent)["on_messages_stream"] = on_messages_stream
        return agent

    def model(self, client: ChatCompletionClient) -> ChatCompletionClient:
        """Guard a model that no assistant owns, such as the one that picks a team's speaker."""
        return GuardedClient(self, client, "")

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


# Calls that bypass the guard: those of an assistant that has none, of a team that
# picks its speakers, of other kinds of agent, and those made straight to a tool or a workbench.


@wraps_method(AssistantAgent, "on_messages_stream")
def _on_messages_stream(stream: Any, agent: AssistantAgent, *args: Any, **options: Any) -> Any:
    with ending_any_team():
        guard = None if "on_messages_stream" in vars(agent) else Guard._fallback()
    if guard is None:
        return stream(agent, *args, **options)
    return guard.agent(agent).on_messages_stream(*args, **options)


def _fallback_guard(client: ChatCompletionClient) -> Guard | None:
    with ending_any_team():
        return None if isinstance(client, GuardedClient) else Guard._fallback()


@wraps_overrides(ChatCompletionClient, "create")
async def _create(create: Any, client: Any, messages: Any, *args: Any, **options: Any) -> Any:
    send = functools.partial(create, client, messages, *args, **options)
    if (guard := _fallback_guard(client)) is None:
        return await send()
    return await GuardedClient(guard, client, _turns.UNGUARDED).record(messages, options, send)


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
        for tool in tools_named(workbench, name):
            _refuse_if_described(ToolShape(tool.name, function=getattr(tool, "_func", None)))
    elif not isinstance(workbench, GuardedWorkbench):
        _refuse_if_described(ToolShape(name))
    return await call(workbench, name, *args, **options)


def _refuse_if_described(shape: ToolShape) -> None:
    if not guard_is_calling.get():
        with ending_any_team():
            Guard._refuse_if_described(shape)


@wraps_method(CodeExecutorAgent, "execute_code_block")
async def _execute_code_block(execute: Any, *args: Any, **options: Any) -> Any:
    with ending_any_team():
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
