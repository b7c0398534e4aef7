import contextlib
import json

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, ModelRetry, RunContext, WebSearchTool
from pydantic_ai import messages as pa
from pydantic_ai.capabilities import Hooks, NativeTool
from pydantic_ai.direct import model_request
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import FunctionToolset
from pydantic_ai.usage import RequestUsage, RunUsage

from counterfoil.frameworks import pydantic_ai
from tests.sdk.frameworks import script

guard = script.described(pydantic_ai)
guard.step("picky")


async def scripted(messages, info):
    parts = [part for message in messages for part in message.parts]
    said = next(part.content for part in parts if isinstance(part, pa.UserPromptPart))
    answers = [p for p in parts if isinstance(p, pa.ToolReturnPart | pa.RetryPromptPart)]
    turns = sum(isinstance(message, pa.ModelResponse) for message in messages)
    text, calls = script.reply(said, turns, [str(part.content) for part in answers])
    wanted = [pa.ToolCallPart(name, given, id) for id, name, given in calls]
    usage = RequestUsage(input_tokens=script.TOKENS[0], output_tokens=script.TOKENS[1])
    return pa.ModelResponse(wanted or [pa.TextPart(text)], usage=usage)


def whoami(context: RunContext, order: str) -> str:
    return f"{order} by {context.tool_call_id}"


def picky() -> str:
    raise ModelRetry("Spell it out.")


async def delegate(said: str) -> str:
    return await run_async(said)


def build(tools, *capabilities):
    return Agent(
        FunctionModel(scripted),
        instructions="Be brief.",
        tools=[*tools, whoami, picky, delegate],
        capabilities=[guard.capability(), *capabilities],
    )


plain, awaited = build(script.TOOLS), build(map(script.asynchronous, script.TOOLS))


def run(said):
    return plain.run_sync(said).output


async def run_async(said):
    return (await awaited.run(said)).output


async def with_hosted_tool(said):
    await build([], NativeTool(WebSearchTool())).run(said)


async def with_no_guard(said):
    return (await Agent(FunctionModel(scripted), tools=script.TOOLS).run(said)).output


async def with_a_direct_call(said):
    [[[name, arguments]]] = json.loads(said)["turns"]
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    toolset = FunctionToolset([getattr(script, name)])
    with contextlib.suppress(Exception):
        await toolset.call_tool(name, arguments, context, (await toolset.get_tools(context))[name])


class Compacting(FunctionModel):
    async def compact_messages(self, request_context, *, instructions=None):
        script.point(instructions, "helper")
        return pa.ModelResponse([pa.TextPart(script.uuid4().hex)])


async def with_its_own_model_calls(said):
    """Compaction, as its capability calls it, and a model that is asked directly."""
    order, heard = json.loads(said)["order"], []

    async def compact(context, request):
        heard.append((await request.model.compact_messages(request, instructions=order)).text)
        return request

    def helper(messages, info):
        script.point(order, "helper")
        return pa.ModelResponse([pa.TextPart(script.uuid4().hex)])

    capabilities = [guard.capability(), Hooks(before_model_request=compact)]
    await Agent(Compacting(scripted), capabilities=capabilities).run(said)
    reply = await model_request(FunctionModel(helper), [pa.ModelRequest.user_text_prompt("Hi.")])
    return script.archive(json.dumps([*heard, reply.text]))


async def with_mcp(said):
    bank = MCPToolset(StdioTransport(**script.BANK), init_timeout=100)
    return (await build([]).run(said, toolsets=[bank])).output


async def with_a_transcript(said):
    first = await plain.run(said)
    second = await plain.run(said, message_history=first.all_messages())
    return script.archive(second.all_messages_json().decode())


async def _twin(said, delay):
    async def wait(context):
        await script.dawdle(delay)

    return (await build([], Hooks(before_run=wait)).run(said)).output


with_twins = script.for_twins(_twin)
