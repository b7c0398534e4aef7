"""A model loop: the model chooses each next call. Its model is scripted, so it needs no key."""

import json
from collections.abc import Callable
from typing import Any

import counterfoil as cf
from console.demo import cases, scripted
from console.demo.support import look_up_order, notify

OFFERED: dict[str, Callable[..., object]] = {"look_up_order": look_up_order, "notify": notify}
INSTRUCTIONS = "You answer a shop's customers. Look at the order before you write to them."


@cf.model(price=cf.Price(input=3, output=15))
def scripted_chat(messages: list[dict[str, Any]]) -> dict[str, Any]:
    return scripted.completion(messages)


@cf.agent(budget=cf.Budget(calls=50, cost=1))
def assistant(ticket: str, question: str) -> str:
    cases.take_key(ticket)
    cf.case(title=f"Ticket {ticket}: {question}", labels="scripted model")
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": json.dumps({"ticket": ticket, "question": question})},
    ]
    while True:
        messages += [{"role": "user", "content": said.value} for said in cf.interrupts()]
        messages.append(reply := scripted_chat(messages)["choices"][0]["message"])
        if not reply.get("tool_calls"):
            return str(reply["content"])
        cf.note(reply["content"])
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            found = OFFERED[name](**arguments)
            if isinstance(found, dict):  # The order says whose data this task now holds.
                cf.case(subjects=found.get("customer"))
            result = json.dumps(found)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
