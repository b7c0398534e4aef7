import contextlib
import json
import os

import agents
import httpx2
from agents import Agent, FunctionTool, Model, ModelResponse, RunContextWrapper, Runner, Usage
from agents.mcp import MCPServerStdio
from agents.tool_context import ToolContext
from agents.tracing import get_trace_provider
from agents.tracing.processors import default_exporter
from openai import AsyncOpenAI
from openai.types import responses

from counterfoil.frameworks import openai_agents
from tests.sdk.frameworks import script

guard = script.described(openai_agents)
default_exporter().endpoint = os.environ["TEST_TRACES"]


class Scripted(Model):
    async def get_response(self, system_instructions, input, *args, **options):
        kinds = [item.get("type") for item in input]
        turns = sum(b == "function_call" != a for a, b in zip([None, *kinds], kinds, strict=False))
        results = [item["output"] for item in input if "output" in item]
        text, calls = script.reply(input[0]["content"], turns, results)
        output = [
            responses.ResponseFunctionToolCall(
                type="function_call", call_id=id, name=name, arguments=json.dumps(given)
            )
            for id, name, given in calls
        ]
        words = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
        message = responses.ResponseOutputMessage(
            id="m", type="message", role="assistant", status="completed", content=[words]
        )
        usage = Usage(requests=1, input_tokens=script.TOKENS[0], output_tokens=script.TOKENS[1])
        return ModelResponse(output or [message], usage, None)

    def stream_response(self, *args, **options):
        raise AssertionError


@agents.function_tool
def whoami(context: RunContextWrapper, order: str) -> str:
    return f"{order} by {context.tool_call_id}"


async def _handmade(context, input):
    given = json.loads(input)
    return script.wire(given["order"], script.Decimal(given["amount"]))


def build(tools, **options):
    return Agent("support", instructions="Be brief.", model=Scripted(), tools=tools, **options)


def made(functions):
    return [
        agents.function_tool(function) for function in functions if function is not script.native
    ]


handmade = FunctionTool("handmade", "", {"type": "object"}, _handmade, strict_json_schema=False)
expert = build(made(script.TOOLS)).clone(name="expert")
plain = guard.agent(build(made(script.TOOLS)))
awaited = guard.agent(
    build(
        [
            *made(map(script.asynchronous, script.TOOLS)),
            whoami,
            handmade,
            expert.as_tool("ask", ""),
        ],
        handoffs=[build(made(script.TOOLS)).clone(name="billing")],
    )
)


def run(said):
    return Runner.run_sync(plain, said).final_output


async def run_async(said):
    try:
        return (await Runner.run(awaited, said)).final_output
    finally:
        get_trace_provider().force_flush()


async def with_tracing(said):
    agents.set_tracing_disabled(False)
    return await run_async(said)


async def with_hosted_tool(said):
    await Runner.run(guard.agent(build([agents.WebSearchTool()])), said)


async def with_another_model(said):
    config = agents.RunConfig(model=Scripted())
    return (await Runner.run(awaited, said, run_config=config)).final_output


async def with_a_clone(said):
    return (await Runner.run(plain.clone(), said)).final_output


async def with_no_guard(said):
    return (await Runner.run(build(made(script.TOOLS)), said)).final_output


async def with_a_direct_call(said):
    [[[name, arguments]]] = json.loads(said)["turns"]
    context = ToolContext(None, tool_name=name, tool_call_id="1", tool_arguments="")
    with contextlib.suppress(Exception):
        await made([getattr(script, name)])[0].on_invoke_tool(context, json.dumps(arguments))


async def with_a_conversation(said):
    await Runner.run(plain, said, conversation_id="conv_1")


async def with_its_own_model_calls(said):
    def compact(request):
        script.point(json.loads(said)["order"], "helper")
        item = {"type": "compaction", "id": "c", "encrypted_content": script.uuid4().hex}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return httpx2.Response(200, json={"id": "r", "output": [item], "usage": usage})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(compact))
    client = AsyncOpenAI(api_key="none", base_url="http://127.0.0.1/", http_client=http)
    session = agents.OpenAIResponsesCompactionSession(
        "chat", agents.SQLiteSession("chat"), client=client, compaction_mode="input"
    )
    await Runner.run(plain, said, session=session)
    await session.run_compaction({"force": True})
    return script.archive(json.dumps(await session.get_items()))


async def with_mcp(said):
    async with MCPServerStdio(script.BANK, client_session_timeout_seconds=100) as bank:
        return (await Runner.run(guard.agent(build([], mcp_servers=[bank])), said)).final_output


async def with_a_transcript(said):
    result = await Runner.run(plain, said)
    return script.archive(json.dumps([result.to_input_list(), agents.gen_trace_id()]))


async def _twin(said, delay):
    class Slow(agents.RunHooks):
        async def on_agent_start(self, context, agent):
            await script.dawdle(delay)

    return (await Runner.run(plain, said, hooks=Slow())).final_output


with_twins = script.for_twins(_twin)
