"""Agents that read what varies outside a step. Tests copy this file, and edit the copy."""

import json
import os
import uuid
from pathlib import Path

import counterfoil as cf
from tests.support.target import ask, point

SUFFIX = os.environ["TEST_SUFFIX"]


@cf.tool(name="charge" + SUFFIX, secret="token")
def charge(order: str, details: dict, token: str) -> None:
    ask("refund", order=order, amount="1", key=cf.current_call().key)


@cf.agent(name="drifting" + SUFFIX)
def drifting(order: str) -> str:
    reference = str(uuid.uuid4())
    charge(order, {"lines": [1, 2], "reference": reference}, token=f"hush-{reference[::-1]}")
    cf.wait_for_signal("go")
    return "done"


@cf.agent(name="parent" + SUFFIX)
def parent() -> None:
    cf.spawn(drifting, order=f"order-{uuid.uuid4()}")
    cf.wait_for_signal("go")


@cf.model(name="draft" + SUFFIX)
def draft(prompt: str, order: str) -> str:
    point(order, "model")
    return "A reply."


@cf.agent(name="prompted" + SUFFIX)
def prompted(order: str) -> str:
    replies = [draft(f"Be <b>helpfull</b>.\nThis is part {part}.", order) for part in (1, 2)]
    charge(order, {"replies": replies}, token="a token")
    cf.wait_for_signal("go")
    cf.wait_for_signal("go")
    return "done"


@cf.step(name="account" + SUFFIX)
def account_of(customer: str, currency: str) -> int:
    return 7000 + sum(customer.encode())


@cf.agent(name="judging" + SUFFIX)
def judging(order: str, file: str, how: str) -> None:
    """Reads its wording and its customer outside a step."""
    wording, customer, account = json.loads(Path(file).read_text())
    reply = draft(f"{wording} Is {customer} a fraud?", order)
    cf.wait_for_signal("go")
    details = {
        "recorded": lambda: {"said": f"Dear {customer}: {reply}", "fee": 15, "at": cf.now()},
        "looked up": lambda: {"account": account_of(customer, "EUR")},
        "read": lambda: {"account": account},
    }
    charge(order, details[how](), token="a token")


def judge_in(remote_task, given):
    with remote_task:
        judging.__wrapped__(**given)
