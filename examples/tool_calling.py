"""A model that chooses its own tools, through the official `openai` client.

The client reads OPENAI_API_KEY, and OPENAI_BASE_URL for any other server that speaks its protocol.
"""

import functools
import json
import os
from decimal import Decimal
from typing import Annotated

import openai
from pydantic import Field, ValidationError, create_model

import counterfoil as cf
from examples import outbox

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
ORDERS = {"1042": {"total": "180.00", "state": "lost in transit"}}


@functools.cache
def client() -> openai.OpenAI:
    """Made on first use, since workers fork after import. Retries are left to the ledger."""
    return openai.OpenAI(max_retries=0)


@cf.model(price=cf.Price(input="0.15", output="0.60"))  # For a million tokens. Use your model's.
def chat(messages: list[dict], tools: list[dict]) -> dict:
    reply = client().chat.completions.create(model=MODEL, messages=messages, tools=tools)
    return reply.model_dump(mode="json", exclude_none=True)


@cf.step
def find_order(order: str) -> dict:
    """Look up an order's total and state."""
    return ORDERS.get(order, {"error": "There is no such order."})


@cf.tool(key="{order}", approval=cf.Approval(when=lambda amount: amount > 100))
def refund_order(order: str, amount: Decimal) -> str:
    """Refund an order. A person must approve a large amount."""
    outbox.write(f"Refunded {amount} for order {order}")
    return "refunded"


Amount = Annotated[Decimal, Field(gt=0, decimal_places=2)]
# What the model may call, each with the shape that its arguments must have.
OFFERED = {
    "find_order": (find_order, create_model("FindOrder", order=str)),
    "refund_order": (refund_order, create_model("RefundOrder", order=str, amount=Amount)),
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f.__doc__,
            "parameters": shape.model_json_schema(),
        },
    }
    for name, (f, shape) in OFFERED.items()
]


@cf.agent(budget=cf.Budget(calls=100, cost="0.50"))
def refund_assistant(request: str = "Order 1042 never came. Please refund it.") -> str:
    messages = [
        {"role": "system", "content": "You work at a shop. Check an order before you refund it."},
        {"role": "user", "content": request},
    ]
    while True:
        messages += [{"role": "user", "content": said.value} for said in cf.interrupts()]
        reply = chat(messages, TOOLS)["choices"][0]["message"]
        messages.append(reply)
        if not reply.get("tool_calls"):
            return reply.get("content", "")
        if reply.get("content"):
            cf.note(reply["content"])
        for call in reply["tool_calls"]:
            result = json.dumps(run(**call["function"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def run(name: str, arguments: str) -> object:
    """The model hears of a call that did not run. One in doubt never returns here: it waits."""
    if name not in OFFERED:
        return {"error": f"There is no tool {name}."}
    function, shape = OFFERED[name]
    try:
        checked = shape.model_validate_json(arguments)
    except ValidationError as error:
        return {"error": error.errors(include_url=False, include_context=False)}
    try:
        return function(**dict(checked))
    except (cf.Rejected, cf.NotExecuted, cf.KeyConflict) as error:
        return {"error": str(error)}
