"""Chats whose tools are on an MCP server, over HTTP."""

import contextlib
import json

import agents
from fastmcp import Client
from langchain.mcp import as_langchain_tool
from pydantic_ai.mcp import MCPToolset

import counterfoil as cf
from tests.sdk.frameworks import (
    script,
    with_autogen,
    with_langchain,
    with_openai_agents,
    with_pydantic_ai,
)
from tests.sdk.frameworks.chats.on_autogen import assistant
from tests.sdk.frameworks.chats.on_langgraph import graph
from tests.sdk.frameworks.chats.on_openai import openai_agent
from tests.sdk.frameworks.chats.on_pydantic import pydantic_agent
from tests.sdk.frameworks.chats.turn import Turn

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
