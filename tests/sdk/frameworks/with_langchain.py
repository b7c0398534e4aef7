import contextlib
import json

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.agents.middleware import (
    LLMToolSelectorMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    before_agent,
)
from langchain.mcp import as_langchain_tool
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage, messages_to_dict
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition

from counterfoil.frameworks import langchain
from tests.sdk.frameworks import script

guard = script.described(langchain)


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        said = next(m.text for m in messages if m.type == "human")
        results = [m.text for m in messages if m.type == "tool"]
        text, calls = script.reply(said, sum(m.type == "ai" for m in messages), results)
        counts = *script.TOKENS, sum(script.TOKENS)
        reply = AIMessage(
            text,
            tool_calls=[{"id": id, "name": name, "args": given} for id, name, given in calls],
            usage_metadata={
                f"{kind}_tokens": n
                for kind, n in zip(("input", "output", "total"), counts, strict=True)
            },
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def whoami(order: str, runtime: ToolRuntime) -> str:
    """Needs what the framework injects."""
    return f"{order} by {runtime.tool_call_id}"


@tool
def delegate(said: str) -> str:
    """Asks another agent."""
    return run(said)


@tool(args_schema=script.Bill)
def bill(order, amount, reference):
    """Has a model of its arguments."""
    return script.wire(order, amount)


@tool
def adapted(order: str, amount: script.Decimal) -> ToolMessage:
    """Fails in the way that langchain-mcp-adapters reports."""
    script.wire(order, amount)
    return ToolMessage("The bank did not answer.", tool_call_id="", status="error")


def build(tools, *middleware):
    tools, middleware = [*tools, whoami, delegate, bill, adapted], [*middleware, guard.middleware()]
    return create_agent(Scripted(), tools, system_prompt="Be brief.", middleware=middleware)


plain = build(script.TOOLS, ToolRetryMiddleware(initial_delay=0))
awaited = build(map(script.asynchronous, script.TOOLS))

model = guard.model(Scripted())
graph = StateGraph(MessagesState)
graph.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", guard.tool_node(script.TOOLS))
graph.add_edge(START, "think").add_conditional_edges("think", tools_condition)
graph = graph.add_edge("tools", "think").compile()


def run(said):
    return plain.invoke({"messages": said})["messages"][-1].text


async def run_async(said):
    return (await awaited.ainvoke({"messages": said}))["messages"][-1].text


async def run_graph(said):
    return (await graph.ainvoke({"messages": said}))["messages"][-1].text


def run_streamed(said):
    return list(plain.stream({"messages": said}, stream_mode="values"))[-1]["messages"][-1].text


def with_hosted_tool(said):
    return build([{"type": "web_search"}]).invoke({"messages": said})


def with_no_reply(said):
    node = guard.tool_node(script.TOOLS)
    own = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    [[[name, arguments]]] = json.loads(said)["turns"]
    made_up = AIMessage("", tool_calls=[{"id": "1", "name": name, "args": arguments}])
    return own.invoke({"messages": [made_up]})


def with_no_guard(said):
    agent = create_agent(Scripted(), script.TOOLS)
    return agent.invoke({"messages": said})["messages"][-1].text


def with_a_plain_node(said):
    node = ToolNode(script.TOOLS, handle_tool_errors=True)
    own = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    return json.dumps([own.invoke({"messages": [model.invoke(said)]})["messages"][-1].text])


def with_a_direct_call(said):
    """A copy of a tool that is described only by name."""
    [[[name, arguments]]] = json.loads(said)["turns"]
    with contextlib.suppress(Exception):
        StructuredTool.from_function(getattr(script, name)).model_copy().invoke(arguments)


def with_the_bare_function(said):
    with contextlib.suppress(Exception):
        script.refund(json.loads(said)["order"], script.Decimal(25))


class Helper(Scripted):
    """Words its summary, and its choice of tools, differently each time."""

    def _generate(self, messages, stop=None, run_manager=None, **options):
        script.point(self.name, "helper")
        text = json.dumps({"order": self.name, "turns": [], "new": script.uuid4().hex})
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])

    def with_structured_output(self, schema, **options):
        return self | RunnableLambda(lambda reply: {"tools": ["quote"]})


class Summarised(Scripted):
    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(messages[0].text))])


def with_its_own_model_calls(said):
    helper = Helper(name=json.loads(said)["order"])
    summary = SummarizationMiddleware(helper, trigger=("messages", 3), keep=("messages", 1))
    middleware = [summary, LLMToolSelectorMiddleware(model=helper), guard.middleware()]
    agent = create_agent(Summarised(), script.TOOLS, middleware=middleware)
    earlier = [("user", "Hello."), ("assistant", "Hello."), ("user", "Go on.")]
    return script.archive(json.dumps(agent.invoke({"messages": earlier})["messages"][-1].text))


async def with_mcp(said):
    async with Client(StdioTransport(**script.BANK)) as bank:
        tools = [await as_langchain_tool(each, bank) for each in await bank.list_tools()]
        return (await build(tools).ainvoke({"messages": said}))["messages"][-1].text


class RunIds(BaseCallbackHandler):
    def __init__(self):
        self.ids = []

    def on_tool_start(self, serialized, input, *, run_id, **options):
        self.ids.append([options["tool_call_id"], str(run_id)])


def with_a_transcript(said):
    messages = plain.invoke({"messages": said}, {"callbacks": [runs := RunIds()]})["messages"]
    return script.archive(json.dumps([messages_to_dict(messages), sorted(runs.ids)]))


async def _twin(said, delay):
    async def wait(state, runtime):
        await script.dawdle(delay)

    return (await build([], before_agent(wait)).ainvoke({"messages": said}))["messages"][-1].text


with_twins = script.for_twins(_twin)


def with_a_second_try(said):
    from langchain.agents.middleware import wrap_tool_call

    twice = wrap_tool_call(lambda request, handler: handler(request) and handler(request))
    return build(script.TOOLS, twice).invoke({"messages": said})["messages"][-1].text


guard.tool("reimbrse", name="langchain.reimburse")


def with_a_misspelt_name(said):
    reimburse = StructuredTool.from_function(script.wire, name="reimburse")
    return build([reimburse]).invoke({"messages": said})
