"""Makes the calls of an AutoGen workbench through the guard."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from autogen_agentchat.agents import (
    AssistantAgent,
)
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from autogen_core.tools import (
    BaseTool,
    FunctionTool,
    StaticWorkbench,
    TextResultContent,
    ToolResult,
    ToolSchema,
    Workbench,
)
from pydantic import ValidationError

from counterfoil._errors import DefinitionError, MisplacedCall, ResultNotStored, Suspended
from counterfoil._variables import setting
from counterfoil.frameworks import _mcp, _runs
from counterfoil.frameworks._autogen_teams import TaskStopped, ending_any_team
from counterfoil.frameworks._calls import ToolError, ToolReply, succeeded
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import ToolShape
from counterfoil.frameworks._turns import Json

guard_is_calling: ContextVar[bool] = ContextVar("counterfoil_guard_is_calling", default=False)
"""True while the guard calls a tool. Its recorded name may differ, so do not check for a bypass."""


class GuardedWorkbench(Workbench):
    """AutoGen gives a tool's `Exception` to the model, and hangs on any other kind of error.

    So an error that must stop the run goes into `stops`. The agent raises it before its next event.
    """

    def __init__(
        self,
        guard: BaseGuard,
        guard_agent: Callable[[AssistantAgent], object],
        own: Workbench,
        stops: list[BaseException],
    ) -> None:
        self._guard_agent = guard_agent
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
        tool = next(tools_named(self._own, name))
        if is_agent := isinstance(tool, AgentTool) and isinstance(tool._agent, AssistantAgent):
            self._guard_agent(tool._agent)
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
            with setting(guard_is_calling, _runs.agent_code() is None):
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
            with setting(guard_is_calling, _runs.agent_code() is None):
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
        with ending_any_team(), _mcp.collecting_hints() as hints:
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


def tools_named(workbench: Any, name: str) -> Iterator[Any]:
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
