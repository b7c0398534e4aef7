import json

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, FunctionCall, models
from autogen_core.tools import FunctionTool, StaticWorkbench, Workbench
from autogen_ext.models.replay import ReplayChatCompletionClient

from counterfoil.frameworks import autogen
from tests.frameworks import script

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


def build(name="support", **options):
    return AssistantAgent(
        name, Scripted(), system_message="Be brief.", max_tool_iterations=5, **options
    )


async def last_words(runner, said):
    return (await runner.run(task=said)).messages[-1].content


async def run_async(said):
    expert = AgentTool(build("expert", tools=script.TOOLS), return_value_as_last_message=True)
    tools = [*map(script.asynchronous, script.TOOLS), whoami, expert]
    return await last_words(guard.agent(build(tools=tools)), said)


async def run_team(said):
    member = guard.agent(build(tools=script.TOOLS, model_client_stream=True))
    return await last_words(RoundRobinGroupChat([member], max_turns=1), said)


async def with_a_workbench(said):
    return await last_words(guard.agent(build(workbench=Opaque())), said)


async def with_unguarded_tools(said):
    await last_words(AssistantAgent("a", guard.model(Scripted()), tools=script.TOOLS), said)
