from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime, tools_condition

from counterfoil.frameworks import langchain
from tests.frameworks import script

guard = script.described(langchain)


class Scripted(BaseChatModel):
    _llm_type = "scripted"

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


def build(tools, *middleware):
    tools, middleware = [*tools, whoami, delegate], [*middleware, guard.middleware()]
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


def with_unguarded_model(said):
    node = guard.tool_node(script.TOOLS)
    own = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    return own.invoke({"messages": [Scripted().invoke(said)]})


def with_a_second_try(said):
    from langchain.agents.middleware import wrap_tool_call

    twice = wrap_tool_call(lambda request, handler: handler(request) and handler(request))
    return build(script.TOOLS, twice).invoke({"messages": said})["messages"][-1].text
