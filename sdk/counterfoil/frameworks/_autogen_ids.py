"""Makes the ids and times that AutoGen gives to messages the same on replay."""

from datetime import datetime, tzinfo
from typing import Any

from autogen_agentchat import messages
from autogen_agentchat.agents import BaseChatAgent, _assistant_agent
from autogen_agentchat.teams import BaseGroupChat

from counterfoil.frameworks import _runs
from counterfoil.frameworks._patches import wraps_method


class _Clock:
    """Takes the place of `datetime` in the module of messages, which only asks it the time."""

    @staticmethod
    def now(zone: tzinfo) -> datetime:
        return _runs.now().astimezone(zone)


def install() -> None:
    for module in (messages, _assistant_agent):
        vars(module)["uuid"] = _runs.UuidModule(module)
    vars(messages)["datetime"] = _Clock

    @wraps_method(BaseChatAgent, "run")
    async def run(run: Any, agent: Any, **options: Any) -> Any:
        with _runs.entered(_runs.begin(agent.name, options.get("task"))):
            return await run(agent, **options)

    def run_stream(stream: Any, runner: Any, **options: Any) -> Any:
        return _runs.streamed_async(stream(runner, **options), runner.name, options.get("task"))

    for kind in (BaseChatAgent, BaseGroupChat):
        wraps_method(kind, "run_stream")(run_stream)
