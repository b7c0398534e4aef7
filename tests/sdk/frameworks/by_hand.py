"""An agent with no framework, whose model's reply names a tool that has a secret argument."""

import json

import counterfoil as cf
from tests.sdk.frameworks import script
from tests.support.target import ask


@cf.tool(secret="password", approval=cf.Approval())
def reset_by_hand(order: str, password: str) -> str:
    ask("refund", order=order, amount=password, key="")
    return "Reset."


@cf.model(retry=1)
def think(messages: list) -> dict:
    text, calls = script.reply(messages[0]["content"], len(messages) // 2, ["Reset."])
    wanted = [{"name": "reset_by_hand", "arguments": json.dumps(given)} for *_, given in calls]
    return {"role": "assistant", "content": text, "tool_calls": [{"function": f} for f in wanted]}


def run(said):
    messages = [{"role": "user", "content": said}]
    while (reply := think(messages))["tool_calls"]:
        arguments = json.loads(reply["tool_calls"][0]["function"]["arguments"])
        messages += [reply, {"role": "tool", "content": reset_by_hand(**arguments)}]
    return reply["content"]
