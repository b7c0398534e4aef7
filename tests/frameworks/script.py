"""What the test agents of all four frameworks share: their tools, and their model's script.

The user's message is the script. The last reply lists the tool results that the model was given.
"""

import asyncio
import functools
import json
from decimal import Decimal
from uuid import uuid4

import counterfoil as cf
from tests.support.target import ask, point

TOKENS = 200, 50


def reply(said, turns_taken, results):
    """The next reply's text, and its calls as (id, tool, arguments). The ids are new each time."""
    script = json.loads(said)
    if point(script["order"], "model") == "raise":
        raise ConnectionError("The provider is down.")
    if turns_taken >= len(script["turns"]):
        return json.dumps(results), []
    calls = script["turns"][turns_taken]
    return "", [(script.get("id") or f"call_{uuid4().hex}", *call) for call in calls]


def _send(order, amount):
    assert isinstance(amount, Decimal)
    point(order, "after_intent")
    receipt = ask("refund", order=order, amount=amount, key=cf.current_call().key)
    match point(order, "after_effect"):
        case "raise":
            raise TimeoutError("The reply was lost.")
    return f"Refunded {receipt['amount']}."


def refund(order: str, amount: Decimal) -> str:
    """Has a readback, and needs approval above 100."""
    return _send(order, amount)


def hasty(order: str, amount: Decimal) -> str:
    """Has a short timeout."""
    return _send(order, amount)


def wire(order: str, amount: Decimal) -> str:
    """Is described to nobody."""
    return _send(order, amount)


def closed(order: str) -> str:
    """Refuses outright."""
    raise cf.NotExecuted("The card is closed.")


def quote(order: str) -> dict:
    """Only reads."""
    point(order, "quote")
    return {"total": 250}


@cf.tool(approval=cf.Approval())
def native(order: str, amount: Decimal) -> str:
    """Describes itself."""
    return _send(order, amount)


TOOLS = [refund, hasty, wire, closed, quote, native]


def asynchronous(function):
    if function is native:
        return native

    @functools.wraps(function)
    async def call(*args, **kwargs):
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


def find_refund(order):
    found = ask("find", order=order, key=cf.current_call().key)
    return cf.Found(f"Refunded {found['amount']}.") if found else cf.Absent()


def described(framework):
    """A guard of that framework's, with the tools described."""
    name = framework.__name__.rpartition(".")[2]
    guard = framework.Guard(price=cf.Price(input=1, output=2), retry=1)
    above_100 = cf.Approval(when=lambda amount: amount > 100)
    guard.tool(refund, name=f"{name}.refund", approval=above_100).readback(find_refund)
    guard.tool("hasty", name=f"{name}.hasty", timeout=3)
    guard.step(quote)
    guard.inline("delegate")
    return guard
