"""What the test agents of all four frameworks share: their tools, and their model's script.

The user's message is the script. The last reply lists the tool results that the model was given.
"""

import asyncio
import functools
import json
import os
import sys
import time
from decimal import Decimal
from typing import Annotated
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

import counterfoil as cf
from tests.support.target import ask, point

TOKENS = 200, 50
BANK = {
    "command": sys.executable,
    "args": ["-m", "tests.sdk.frameworks.bank"],
    "env": dict(os.environ),
}


def reply(said, turns_taken, results):
    """The next reply's text, and its calls as (id, tool, arguments). The ids are new each time."""
    script = json.loads(said)
    if point(script["order"], "model") == "raise":
        raise ConnectionError("The provider is down.")
    if script.get("chance") and not turns_taken:
        return uuid4().hex, []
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


def reset(order: str, password: str) -> str:
    """Has a secret argument, and needs approval."""
    ask("refund", order=order, amount=password, key="")
    return "Reset."


def _with_fee(amount):
    if amount > 500:
        raise ValueError("That is too much.")
    return amount + 1


def _counted(order):
    point(order, "validated")
    return order


def invoice(
    order: Annotated[str, "", AfterValidator(_counted)],
    amount: Annotated[Decimal, "", AfterValidator(_with_fee)],
    reference: Annotated[str, "", AfterValidator(lambda given: given + uuid4().hex)],
) -> str:
    """Has validators that must run once, and needs approval."""
    return _send(order, amount)


class Bill(BaseModel):
    """Arguments like those of `invoice`, for a framework that takes a model of them."""

    order: str
    amount: Decimal
    reference: str = Field(default_factory=lambda: uuid4().hex)

    _order = field_validator("order")(_counted)
    _amount = field_validator("amount")(_with_fee)

    @model_validator(mode="after")
    def _is_positive(self):
        assert self.amount > 0
        return self


@cf.tool(approval=cf.Approval())
def archive(transcript: str) -> str:
    """Its approval forces a replay, which must give it the same argument."""
    return transcript


TOOLS = [refund, hasty, wire, closed, quote, native, reset, invoice]


def for_twins(run):
    """Two runs with the same input. On replay the other one reaches its model first."""

    async def with_twins(said):
        is_first_pass = point(json.loads(said)["order"], "pass") == "first"
        delays = (0, 0.3) if is_first_pass else (0.3, 0)
        return archive(json.dumps(await asyncio.gather(*(run(said, delay) for delay in delays))))

    return with_twins


async def dawdle(seconds):
    """Slow work that nothing records."""
    await asyncio.to_thread(time.sleep, seconds)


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
    guard.tool(reset, name=f"{name}.reset", secret="password", approval=cf.Approval())
    for tool in (invoice, "bill"):
        own = getattr(tool, "__name__", tool)
        guard.tool(tool, name=f"{name}.{own}", approval=cf.Approval())
    guard.step("balance", retry=1)
    guard.step(quote)
    guard.inline("delegate")
    return guard
