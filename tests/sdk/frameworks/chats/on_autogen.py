"""Chats that keep AutoGen's saved state."""

import json
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import FunctionCall, models

from tests.sdk.frameworks import (
    chat_model,
    script,
    with_autogen,
)
from tests.sdk.frameworks.chats.turn import Turn
from tests.support.target import point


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
