"""Chats that keep their items in the OpenAI Agents SDK's sessions, with the real client."""

import asyncio
import json

import agents

from tests.sdk.frameworks import (
    with_openai_agents,
)
from tests.sdk.frameworks.chats.turn import Turn, client, heard_token
from tests.support.target import point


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
