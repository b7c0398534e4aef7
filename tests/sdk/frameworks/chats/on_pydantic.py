"""Chats of Pydantic AI's, with the real client, in each way that applications keep a history."""

import asyncio
from pathlib import Path

import pydantic_ai
from pydantic_ai import messages as pa
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import counterfoil as cf
from tests.sdk.frameworks import (
    with_pydantic_ai,
)
from tests.sdk.frameworks.chats.turn import Turn, client, heard_token
from tests.support.target import point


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


@cf.tool(name="chats.audit")
def audit(messages: object) -> None:
    assert "part_kind" in str(messages) or "ModelRequest" in str(messages)


async def run_pydantic_appending_and_auditing(said):
    turn = Turn(said)
    result = await pydantic_agent(turn).run(turn.message, message_history=pydantic_history(turn))
    _append(turn.file, new := result.new_messages_json())
    audit({"json": new, "text": new.decode()})
    return turn.end(result.output)


async def run_pydantic_auditing_a_list(said):
    turn = Turn(said)
    result = await pydantic_agent(turn).run(turn.message, message_history=pydantic_history(turn))
    audit(new := result.new_messages())
    for message in new:
        _append(turn.file, pa.ModelMessagesTypeAdapter.dump_json([message]))
    return turn.end(result.output)


async def run_pydantic_saving_a_copy_in_a_tool(said):
    turn = Turn(said)
    result = await pydantic_agent(turn).run(turn.message, message_history=pydantic_history(turn))
    append_in_a_tool(turn.file, b" " + result.new_messages_json())
    return turn.end(result.output)


@cf.step(name="chats.load")
def load_in_a_step(said: str) -> dict:
    lines = (Turn(said).load() or b"").splitlines()
    return {"lines": lines, "count": len(lines)}


async def run_pydantic_loading_in_a_step(said):
    turn, loaded = Turn(said), load_in_a_step(said)
    parsed = map(pa.ModelMessagesTypeAdapter.validate_json, loaded["lines"])
    history = [message for line in parsed for message in line]
    result = await pydantic_agent(turn).run(turn.message, message_history=history)
    _append(turn.file, result.new_messages_json())
    return turn.end(result.output, f"Saved after {loaded['count']}.")


@cf.step(name="chats.load_async")
async def load_in_an_async_step(said: str) -> bytes | None:
    await asyncio.sleep(0.01)
    return Turn(said).load()


async def run_pydantic_replacing_what_a_step_loaded(said):
    turn, adapter = Turn(said), pa.ModelMessagesTypeAdapter
    history = adapter.validate_json(await load_in_an_async_step(said) or b"[]")
    result = await pydantic_agent(turn).run(turn.message, message_history=history)
    Path(turn.file).write_bytes(adapter.dump_json(history + result.new_messages()))
    return turn.end(result.output)
