"""Chat agents that keep their conversations, in all four frameworks, as applications write them.

Their scripted model refunds on "refund AMOUNT", and otherwise says how many messages it was given.
A turn's input is JSON: `order` names the conversation, and `text` is what the user says.
"""

import asyncio
import contextlib
import json
import os
import sqlite3
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import agents
import aiosqlite
import pydantic_ai
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import FunctionCall, models
from fastmcp import Client
from langchain.agents import create_agent
from langchain.mcp import as_langchain_tool
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from openai.types import chat
from pydantic_ai import messages as pa
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import counterfoil as cf
from counterfoil.frameworks import _langgraph_threads, _openai_sessions
from tests.sdk.frameworks import (
    chat_model,
    script,
    with_autogen,
    with_langchain,
    with_openai_agents,
    with_pydantic_ai,
)
from tests.support.target import point


class Turn:
    def __init__(self, said):
        self.given = given = json.loads(said)
        self.order, self.file = given["order"], given["file"]
        # A test deploys other prompts by writing this file.
        deployed = Path(f"{self.file}.prompts")
        prompts = json.loads(deployed.read_text()) if deployed.exists() else {}
        self.system = prompts.get("system", "Be helpfull.")
        self.template = prompts.get("template", "{order}: {text}")
        self.message = self.template.format(order=self.order, text=given["text"])
        self.tools = [script.refund, script.reset, *[script.quote] * ("tools" in prompts)]
        self.config = {"configurable": {"thread_id": self.order}}
        if prompts.get("writes_through"):  # As the first release did. The process runs one task.
            _langgraph_threads._turn_for = lambda *args, **options: None
            _openai_sessions.turn = lambda *args: contextlib.nullcontext()
            _openai_sessions._is_storing.set(True)

    def end(self, reply):
        """With `wait`, the task is replayed after the conversation was saved."""
        if self.given.get("wait"):
            script.archive("Saved.")
        return json.dumps(reply)

    def load(self):
        return Path(self.file).read_bytes() if Path(self.file).exists() else None


# LangGraph


class LangChainModel(with_langchain.Scripted):
    def _generate(self, messages, stop=None, run_manager=None, **options):
        text, calls = chat_model.reply([(m.type, m.text) for m in messages if m.type != "system"])
        wanted = [{"id": id, "name": name, "args": given} for id, name, given in calls]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=wanted))])


def graph(turn, saver, tools=None):
    return create_agent(
        LangChainModel(),
        tools or turn.tools,
        system_prompt=turn.system,
        middleware=[with_langchain.guard.middleware()],
        checkpointer=saver,
    )


class SlowSaver(SqliteSaver):
    """A test can kill its process half way through saving."""

    def put(self, config, checkpoint, metadata, new_versions):
        point(config["configurable"]["thread_id"], "save")
        return super().put(config, checkpoint, metadata, new_versions)


def run_langgraph(said):
    turn = Turn(said)
    agent = graph(turn, SlowSaver(sqlite3.connect(turn.file, check_same_thread=False)))
    before = agent.get_state(turn.config).values.get("messages", [])
    messages = agent.invoke({"messages": turn.message}, turn.config)["messages"]
    assert messages[: len(before)] == before
    return turn.end(messages[-1].text)


async def run_langgraph_async(said):
    turn = Turn(said)
    async with AsyncSqliteSaver.from_conn_string(turn.file) as saver:
        state = await graph(turn, saver).ainvoke({"messages": turn.message}, turn.config)
    return turn.end(state["messages"][-1].text)


async def with_a_dropped_stream(said):
    """Stops reading at the stream's first item, in the way that `how` names."""
    turn = Turn(said)
    how, given = turn.given["how"], ({"messages": turn.message}, turn.config)
    if how == "own connection":
        async with aiosqlite.connect(turn.file) as connection:
            await anext(
                kept := graph(turn, AsyncSqliteSaver(connection)).astream(
                    *given, stream_mode="values"
                )
            )
        return turn.end("Done.")
    async with AsyncSqliteSaver.from_conn_string(turn.file) as saver:
        agent = graph(turn, saver)
        if how == "kept":
            await anext(kept := agent.astream(*given, stream_mode="values"))
            assert kept
        elif how == "events":
            async for event in agent.astream_events(*given):
                if event["event"] == "on_chain_stream" and not event["parent_ids"]:
                    break
        else:
            async for _ in agent.astream(*given, stream_mode="values"):
                break
        if how == "again":
            await agent.ainvoke({"messages": f"{turn.order}: thanks"}, turn.config)
    return turn.end("Done.")


def with_a_saver_in_memory(said):
    turn = Turn(said)
    agent, config = graph(turn, InMemorySaver()), {"configurable": {"thread_id": "1"}}
    texts = ("hello", turn.given["text"], "thanks")
    states = [agent.invoke({"messages": f"{turn.order}: {text}"}, config) for text in texts]
    return json.dumps([state["messages"][-1].text for state in states])


def with_a_new_thread_each_time(said):
    turn = Turn(said)
    with SqliteSaver.from_conn_string(turn.file) as saver:
        config = {"configurable": {"thread_id": uuid4().hex}}
        state = graph(turn, saver).invoke({"messages": turn.message}, config)
    return json.dumps(state["messages"][-1].text)


class Noted(MessagesState):
    notes: Annotated[
        list, DeltaChannel(lambda notes, new: [*notes, *(n for ns in new for n in ns)])
    ]


def asking_graph(turn, saver):
    """A subgraph pauses with LangGraph's own interrupt, and then another subgraph refunds."""
    asking = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": interrupt("?")})
    whole = StateGraph(Noted).add_node("ask", asking.add_edge(START, "ask").compile())
    whole.add_node("agent", graph(turn, None)).add_node("note", lambda state: {"notes": ["done"]})
    whole.add_edge(START, "ask").add_edge("ask", "agent").add_edge("agent", "note")
    return whole.compile(checkpointer=saver)


async def with_subgraphs(said):
    turn = Turn(said)
    async with AsyncSqliteSaver.from_conn_string(turn.file) as saver:
        whole = asking_graph(turn, saver)
        await whole.aupdate_state(turn.config, {"notes": ["begun"]}, "note")
        async for update in whole.astream({"messages": "hello"}, turn.config):
            if "__interrupt__" in update:
                break
        resume = {update["__interrupt__"][0].id: turn.message}
        state = await whole.ainvoke(Command(resume=resume), turn.config)
        history = [each.metadata["step"] async for each in whole.aget_state_history(turn.config)]
    script.archive(json.dumps([state["notes"], list(resume), history]))
    return json.dumps([state["notes"], state["messages"][-1].text])


# The OpenAI Agents SDK and Pydantic AI, with the real client


def client():
    http = DefaultAsyncHttpxClient(verify=False)  # It has no TLS, and certificates load slowly.
    url = os.environ["TEST_CHAT_MODEL"]
    return AsyncOpenAI(base_url=url, api_key="none", max_retries=0, http_client=http)


def openai_agent(turn, **options):
    model = agents.OpenAIChatCompletionsModel("scripted", client())
    options = options or {"tools": with_openai_agents.made(turn.tools)}
    agent = agents.Agent("chat", instructions=turn.system, model=model, **options)
    return agent if turn.given.get("unguarded") else with_openai_agents.guard.agent(agent)


class SlowSession(agents.SQLiteSession):
    async def add_items(self, items):
        await super().add_items(items)
        await asyncio.to_thread(point, self.session_id, "save")


async def run_openai(said):
    turn = Turn(said)
    session = SlowSession(turn.order, turn.file)
    result = await agents.Runner.run(openai_agent(turn), turn.message, session=session)
    return turn.end(result.final_output)


def heard_token(turn, tokens, token):
    if not tokens:
        point(turn.order, "token")
    tokens.append(token)


async def run_openai_streamed(said):
    turn, tokens = Turn(said), []
    session = agents.SQLiteSession(turn.order, turn.file)
    result = agents.Runner.run_streamed(openai_agent(turn), turn.message, session=session)
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            heard_token(turn, tokens, event.data.delta)
    assert "".join(tokens).endswith(result.final_output)
    assert result.context_wrapper.usage.output_tokens
    return turn.end(result.final_output)


class ListSession:
    """An application's own session, which inherits from nothing and is lost with its process."""

    def __init__(self, session_id):
        self.session_id, self.items = session_id, []

    async def get_items(self, limit=None):
        return self.items[-limit:] if limit else list(self.items)

    async def add_items(self, items):
        self.items += items

    async def pop_item(self):
        return self.items.pop()

    async def clear_session(self):
        self.items.clear()


async def with_a_session_in_memory(said):
    turn, replies = Turn(said), []
    session = ListSession(turn.order) if turn.given.get("own") else agents.SQLiteSession("1")
    for text in ("hello", turn.given["text"], "thanks"):
        result = await agents.Runner.run(
            openai_agent(turn), f"{turn.order}: {text}", session=session
        )
        replies.append(result.final_output)
    return json.dumps(replies)


async def with_a_correction(said):
    """Takes the last exchange back, as the SDK's manual shows."""
    turn = Turn(said)
    session = agents.SQLiteSession(turn.order, turn.file)
    await session.pop_item()
    await session.pop_item()
    result = await agents.Runner.run(openai_agent(turn), turn.message, session=session)
    return turn.end(result.final_output)


def pydantic_agent(turn, **options):
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client()))
    guards = [] if turn.given.get("unguarded") else [with_pydantic_ai.guard.capability()]
    options = options or {"tools": turn.tools}
    return pydantic_ai.Agent(model, instructions=turn.system, capabilities=guards, **options)


def pydantic_history(turn):
    lines = (turn.load() or b"").splitlines()
    return [
        message for line in lines for message in pa.ModelMessagesTypeAdapter.validate_json(line)
    ]


async def run_pydantic(said):
    turn = Turn(said)
    result = await pydantic_agent(turn).run(turn.message, message_history=pydantic_history(turn))
    assert result.response.text == result.output
    Path(turn.file).write_bytes(result.all_messages_json())
    point(turn.order, "save")
    return turn.end(result.output)


async def run_pydantic_streamed(said):
    turn, tokens = Turn(said), []
    history = pydantic_history(turn)
    async with pydantic_agent(turn).run_stream(turn.message, message_history=history) as result:
        async for token in result.stream_text(delta=True, debounce_by=None):
            heard_token(turn, tokens, token)
    with Path(turn.file).open("ab") as file:
        file.write(result.new_messages_json() + b"\n")
    return turn.end("".join(tokens))


def _append(file: str, messages: bytes) -> None:
    with Path(file).open("ab") as store:
        store.write(messages + b"\n")


append_in_a_tool = cf.tool(name="chats.append")(_append)


async def run_pydantic_appending(said):
    turn = Turn(said)
    result = await pydantic_agent(turn).run(turn.message, message_history=pydantic_history(turn))
    _append(turn.file, pa.ModelMessagesTypeAdapter.dump_json(list(result.new_messages())))
    return turn.end(result.new_messages()[-1].text)


async def run_pydantic_saving_in_a_tool(said):
    turn = Turn(said)
    result = await pydantic_agent(turn).run(turn.message, message_history=pydantic_history(turn))
    append_in_a_tool(turn.file, result.new_messages_json())
    return turn.end(result.output)


async def with_pydantic_events(said):
    turn, tokens = Turn(said), []

    async def listen(context, events):
        async for event in events:
            if isinstance(event, pa.PartStartEvent) and isinstance(event.part, pa.TextPart):
                heard_token(turn, tokens, event.part.content)

    result = await pydantic_agent(turn).run(turn.message, event_stream_handler=listen)
    return turn.end(result.output)


# AutoGen


class AutoGenModel(with_autogen.Scripted):
    async def create(self, messages, **options):
        kinds = {models.UserMessage: "human", models.FunctionExecutionResultMessage: "tool"}
        said = [
            (
                kinds.get(type(m), "ai"),
                m.content[0].content if type(m) in [*kinds][1:] else m.content,
            )
            for m in messages
            if not isinstance(m, models.SystemMessage)
        ]
        text, calls = chat_model.reply(said)
        wanted = [FunctionCall(id, json.dumps(given), name) for id, name, given in calls]
        usage = models.RequestUsage(*script.TOKENS)
        return models.CreateResult(
            finish_reason="stop", content=wanted or text, usage=usage, cached=False
        )


def assistant(turn, **options):
    options = options or {"tools": turn.tools}
    agent = AssistantAgent(
        "chat", AutoGenModel(), system_message=turn.system, max_tool_iterations=5, **options
    )
    return with_autogen.guard.agent(agent)


async def _autogen(turn, runner):
    if saved := turn.load():
        await runner.load_state(json.loads(saved))
    result = await runner.run(task=turn.message)
    Path(turn.file).write_text(json.dumps(await runner.save_state(), default=str))
    point(turn.order, "save")
    return turn.end(result.messages[-1].content)


async def run_autogen(said):
    return await _autogen(turn := Turn(said), assistant(turn))


async def run_autogen_team(said):
    return await _autogen(turn := Turn(said), RoundRobinGroupChat([assistant(turn)], max_turns=1))


# Runs side by side


async def with_parallel_runs(said):
    """They have one message, and only their system prompts differ. A replay swaps their order."""
    turn = Turn(said)
    is_first_pass = point(turn.order, "pass") == "first"

    async def run(number):
        await script.dawdle(0.5 * (number if is_first_pass else 1 - number))
        turn.system = f"{Turn(said).system} You are number {number}."
        model = with_langchain.guard.model(LangChainModel())
        reply = await model.ainvoke([("system", turn.system), ("user", f"{turn.order}: dice")])
        return reply.text

    return script.archive(json.dumps(await asyncio.gather(run(0), run(1))))


async def with_many_messages(said):
    turn = Turn(said)
    texts = [turn.template.format(order=f"{turn.order}{n}", text="dice") for n in "abc"]
    results = await asyncio.gather(*(pydantic_agent(turn).run(text) for text in texts))
    return script.archive(json.dumps([result.output for result in results]))


# A prompt with data that no step recorded


@cf.model(name="chats.judge")
def judge(question: str) -> str:
    return "yes"


@cf.tool(name="chats.suspend")
def suspend(order: str, customer: str) -> None:
    point(order, f"suspended {customer}")


def with_an_unrecorded_read(said):
    turn = Turn(said)
    customer = Path(turn.file).read_text()
    question = f"{turn.message}. Is {customer} a fraud?"
    if turn.given["guarded"]:
        with_langchain.guard.model(LangChainModel()).invoke(question)
    else:
        judge(question)
    script.archive("Judged.")
    suspend(turn.order, customer)
    return json.dumps(customer)


# MCP over HTTP

for module in (with_autogen, with_langchain, with_openai_agents, with_pydantic_ai):
    module.guard.tool(
        "pay",
        name=f"{module.__name__.rpartition('.')[2]}.pay",
        approval=cf.Approval(when=lambda **given: given["amount"] == "250"),
        refusals=lambda error: "declined" in str(error),
        retryable=lambda error: "slow down" in str(error),
        retry=cf.Retry(2, delay=0),
    )


async def with_mcp_langchain(said):
    turn = Turn(said)
    async with Client(turn.given["server"]) as bank:
        tools = [await as_langchain_tool(each, bank) for each in await bank.list_tools()]
    state = await graph(turn, None, tools).ainvoke({"messages": turn.message})
    return json.dumps(state["messages"][-2].text)


async def with_mcp_openai(said):
    turn = Turn(said)
    params = {"url": turn.given["server"]}
    async with agents.mcp.MCPServerStreamableHttp(
        params, client_session_timeout_seconds=60
    ) as bank:
        result = await agents.Runner.run(openai_agent(turn, mcp_servers=[bank]), turn.message)
    return json.dumps(str(result.new_items[-2].output))


async def with_mcp_pydantic(said):
    turn = Turn(said)
    bank = MCPToolset(turn.given["server"], init_timeout=60)
    result = await pydantic_agent(turn, toolsets=[bank]).run(turn.message)
    return json.dumps(str(result.all_messages()[-2].parts[0].content))


async def with_mcp_autogen(said):
    turn = Turn(said)
    async with with_autogen.mcp.Client(turn.given["server"]) as bank:
        result = await assistant(turn, workbench=with_autogen.Bank(bank)).run(task=turn.message)
    return json.dumps(result.messages[-2].content[0].content)


async def with_an_optional_server(said):
    turn, is_up = Turn(said), False
    with contextlib.suppress(Exception):
        async with Client(turn.given["server"]):
            is_up = True
    return script.archive(json.dumps(is_up))


def warm_up():
    """Do before forking what the libraries put off until first use, or each child does it again."""
    turn = Turn(json.dumps({"order": "none", "file": "none", "text": ""}))
    assert client().chat.completions and client().responses
    for build in (openai_agent, pydantic_agent):
        build(turn)
    graph(turn, InMemorySaver())
    for reply in (chat.ChatCompletion, chat.ChatCompletionChunk):
        reply.model_rebuild()
    pa.ModelMessagesTypeAdapter.dump_json([])
