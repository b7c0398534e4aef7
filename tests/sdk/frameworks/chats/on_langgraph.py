"""Chats that keep their threads in LangGraph's checkpointers."""

import json
import os
import sqlite3
from typing import Annotated
from uuid import uuid4

import aiosqlite
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import counterfoil as cf
from tests.sdk.frameworks import (
    chat_model,
    script,
    with_langchain,
)
from tests.sdk.frameworks.chats.turn import Turn, heard_token
from tests.support.target import point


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


def with_a_kept_stream(said):
    """Reads one item, and keeps the stream past the end of the task or the checkpointer."""
    turn = Turn(said)
    given = {"messages": turn.message}, turn.config
    if turn.given["how"] == "task":
        saver = SqliteSaver(sqlite3.connect(turn.file, check_same_thread=False))
        KEPT.append(graph(turn, saver).stream(*given, stream_mode="values"))
        next(KEPT[-1])
        return turn.end("Done.")
    with SqliteSaver.from_conn_string(turn.file) as saver:
        next(kept := graph(turn, saver).stream(*given, stream_mode="values"))
    try:
        next(kept)
    except cf.MisplacedCall as refusal:
        return turn.end(str(refusal))


KEPT = []


def with_langgraph_tokens(said):
    turn, tokens = Turn(said), []
    model = ChatOpenAI(base_url=os.environ["TEST_CHAT_MODEL"], api_key="none", max_retries=0)
    agent = create_agent(model, [], middleware=[with_langchain.guard.middleware()])
    for chunk, _ in agent.stream({"messages": turn.message}, stream_mode="messages"):
        heard_token(turn, tokens, chunk.text)
    return turn.end("".join(tokens))
