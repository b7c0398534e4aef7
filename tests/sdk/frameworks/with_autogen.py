import contextlib
import json

import mcp
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, FunctionCall, models
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.tools import (
    BaseTool,
    FunctionTool,
    StaticWorkbench,
    TextResultContent,
    ToolResult,
    Workbench,
)
from autogen_ext.models.replay import ReplayChatCompletionClient

from counterfoil.frameworks import autogen
from tests.sdk.frameworks import script

guard = script.described(autogen)
ABLE = {"function_calling": True, "vision": False, "json_output": False, "structured_output": False}


class Scripted(ReplayChatCompletionClient):
    def __init__(self):
        super().__init__([], {**ABLE, "family": "unknown"})

    async def create(self, messages, **options):
        said = next(m.content for m in messages if isinstance(m, models.UserMessage))
        ended = [m for m in messages if isinstance(m, models.FunctionExecutionResultMessage)]
        text, calls = script.reply(said, len(ended), [r.content for m in ended for r in m.content])
        wanted = [FunctionCall(id, json.dumps(given), name) for id, name, given in calls]
        usage = models.RequestUsage(*script.TOKENS)
        return models.CreateResult(
            finish_reason="stop", content=wanted or text, usage=usage, cached=False
        )


class Opaque:
    """A workbench that shows nothing of its tools' insides, as an MCP server's does not."""

    def __init__(self):
        inner = StaticWorkbench([FunctionTool(script.asynchronous(script.wire), "")])
        self.list_tools, self.call_tool = inner.list_tools, inner.call_tool


Workbench.register(Opaque)


def whoami(order: str, cancellation_token: CancellationToken) -> str:
    return f"{order} by call_{type(cancellation_token).__name__}"


class Billing(BaseTool):
    def __init__(self):
        super().__init__(script.Bill, str, "bill", "")

    async def run(self, args, cancellation_token):
        return script.wire(args.order, args.amount)


def build(name="support", **options):
    return AssistantAgent(
        name, Scripted(), system_message="Be brief.", max_tool_iterations=5, **options
    )


async def last_words(runner, said):
    return (await runner.run(task=said)).messages[-1].content


async def run_async(said):
    expert = AgentTool(build("expert", tools=script.TOOLS), return_value_as_last_message=True)
    tools = [*map(script.asynchronous, script.TOOLS), whoami, expert, Billing()]
    return await last_words(guard.agent(build(tools=tools)), said)


async def run_team(said):
    member = guard.agent(build(tools=script.TOOLS, model_client_stream=True))
    return await last_words(RoundRobinGroupChat([member], max_turns=1), said)


async def with_a_workbench(said):
    return await last_words(guard.agent(build(workbench=Opaque())), said)


async def with_unguarded_tools(said):
    await guard.model(Scripted()).create([], tools=[FunctionTool(script.wire, "")])


async def with_no_guard(said):
    return await last_words(build(tools=script.TOOLS), said)


async def with_a_direct_call(said):
    [[[name, arguments]]] = json.loads(said)["turns"]
    await StaticWorkbench([FunctionTool(getattr(script, name), "")]).call_tool(name, arguments)


async def with_a_code_executor(said):
    class Executor:
        async def execute_code_blocks(self, *args, **options):
            script.ask("refund", order=json.loads(said)["order"], amount="1", key="")

    with contextlib.suppress(Exception):
        await CodeExecutorAgent("coder", Executor()).run(task="```sh\nls\n```")


async def with_its_own_model_calls(said):
    class Selector(Scripted):
        async def create(self, messages, **options):
            script.point(json.loads(said)["order"], "helper")
            usage = models.RequestUsage(1, 1)
            return models.CreateResult(finish_reason="stop", content="b", usage=usage, cached=False)

    members = [guard.agent(build(name)) for name in "ab"]
    team = SelectorGroupChat(members, Selector(), max_turns=1)
    return script.archive(await last_words(team, said))


class Bank:
    """What `McpWorkbench` does, which does not yet work with the installed version of `mcp`."""

    def __init__(self, client):
        self._client = client

    async def list_tools(self):
        return [{"name": tool.name} for tool in (await self._client.list_tools()).tools]

    async def call_tool(self, name, arguments, token, id):
        result = await self._client.call_tool(name, arguments)
        content = [TextResultContent(content=block.text) for block in result.content]
        return ToolResult(name=name, result=content, is_error=result.is_error)


Workbench.register(Bank)


async def with_mcp(said):
    async with mcp.Client(mcp.stdio_client(mcp.StdioServerParameters(**script.BANK))) as client:
        return await last_words(guard.agent(build(workbench=Bank(client))), said)


async def with_a_transcript(said):
    team = RoundRobinGroupChat([guard.agent(build(tools=script.TOOLS))], max_turns=1)
    results = [await each.run(task=said) for each in (team, guard.agent(build(tools=script.TOOLS)))]
    messages = [message.dump() for result in results for message in result.messages]
    return script.archive(json.dumps(messages, default=str))


async def _twin(said, delay):
    class Slow(UnboundedChatCompletionContext):
        async def get_messages(self):
            await script.dawdle(delay)
            return await super().get_messages()

    return await last_words(guard.agent(build(model_context=Slow())), said)


with_twins = script.for_twins(_twin)
