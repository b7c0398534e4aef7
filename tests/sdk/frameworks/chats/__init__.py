"""Chat agents that keep their conversations, in all four frameworks, as applications write them.

Their scripted model refunds on "refund AMOUNT", and otherwise says how many messages it was given.
A turn's input is JSON: `order` names the conversation, and `text` is what the user says.
"""

import json

from langgraph.checkpoint.memory import InMemorySaver
from openai.types import chat
from pydantic_ai import messages as pa

from tests.sdk.frameworks.chats import (
    mcp_servers,
    on_autogen,
    on_langgraph,
    on_openai,
    on_pydantic,
    prompts,
)
from tests.sdk.frameworks.chats.on_langgraph import graph
from tests.sdk.frameworks.chats.on_openai import openai_agent
from tests.sdk.frameworks.chats.on_pydantic import pydantic_agent
from tests.sdk.frameworks.chats.turn import Turn, client

RUNS = {
    f"chats.{name}": function
    for module in (mcp_servers, on_autogen, on_langgraph, on_openai, on_pydantic, prompts)
    for name, function in vars(module).items()
    if name.startswith(("run_", "with_")) and callable(function)
}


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
