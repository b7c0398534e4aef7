from pydantic_ai import Agent, ModelRetry, RunContext, WebSearchTool
from pydantic_ai import messages as pa
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from counterfoil.frameworks import pydantic_ai
from tests.frameworks import script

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


async def run_streamed(said):
    async with awaited.run_stream(said):
        pass


async def with_hosted_tool(said):
    await build([], NativeTool(WebSearchTool())).run(said)
