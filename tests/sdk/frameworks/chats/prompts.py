"""Agents whose replies could go to the wrong question when their prompts change."""

import asyncio
import json

import counterfoil as cf
from tests.sdk.frameworks import (
    script,
    with_langchain,
)
from tests.sdk.frameworks.chats.on_langgraph import LangChainModel
from tests.sdk.frameworks.chats.on_pydantic import pydantic_agent
from tests.sdk.frameworks.chats.turn import Turn
from tests.support.target import point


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


@cf.tool(name="chats.suspend")
def suspend(order: str, account: int) -> None:
    point(order, f"suspended {account}")


def with_an_unrecorded_read(said):
    """The prompt has the customer's name, and the effect has only the number."""
    turn = Turn(said)
    customer, account = json.loads(turn.load())
    with_langchain.guard.model(LangChainModel()).invoke(f"{turn.message}. Is {customer} a fraud?")
    script.archive("Judged.")
    suspend(turn.order, account)
    return json.dumps(customer)
