"""The agents that test workers run. Every name ends in TEST_SUFFIX, so that workers keep apart."""

import ctypes
import os
import subprocess
import sys
import time
from decimal import Decimal

import counterfoil as cf
from tests.support.target import ask, point

SUFFIX = os.environ["TEST_SUFFIX"]
QUICK = cf.Retry(3, delay=0.05)


def misbehave(order, name):
    """Pass a point, and do there whatever the test has scripted."""
    match point(order, name):
        case "refuse":
            raise cf.NotExecuted("The card is closed.")
        case "busy":
            raise cf.NotExecuted("Try later.", retryable=True)
        case "raise":
            raise ConnectionResetError("The reply was lost.")
        case "exit":
            os._exit(9)
        case "loop":
            while True:
                try:  # noqa: SIM105
                    time.sleep(0.05)
                except BaseException:
                    pass
        case "gil":
            ctypes.PyDLL(None).sleep(600)
        case "subprocess":
            code = f"from tests.support.target import point; point({order!r}, 'subprocess')"
            subprocess.run([sys.executable, "-c", code], check=False)
        case value:
            return value
    return None


def make_tool(name, *, readback=False, hooks=False, **options):
    def refund(order: str, amount: Decimal, note: str = "") -> dict:
        misbehave(order, "after_intent")
        key, honoured = cf.current_call().key, bool(options.get("idempotent"))
        receipt = ask("refund", order=order, amount=amount, key=key, honour_key=honoured)
        return object() if misbehave(order, "after_effect") == "unstorable" else receipt

    def find_refund(order):
        if misbehave(order, "readback") == "inconclusive":
            return cf.Inconclusive("The search is down.")
        found = ask("find", order=order, key=cf.current_call().key)
        return cf.Found(found) if found else cf.Absent()

    tool = cf.tool(name=name + SUFFIX, **{"retry": QUICK, "settle": 0.5, **options})(refund)
    if readback:
        tool.readback(find_refund)
    if hooks:
        tool.before(lambda order: {"balance": misbehave(order, "before") or 1000})
        tool.describe(lambda order, amount: f"Refund {amount}\nfor {order}")
        tool.verify(lambda order, result: bool(result) and misbehave(order, "verify") != "wrong")
        tool.check_edit(fits_balance)
    return tool


def fits_balance(amount, before):
    return amount <= before["balance"] or f"The balance is only {before['balance']}."


OPTIONS = {
    "plain": {},
    "readback": {"readback": True},
    "idempotent": {"idempotent": True},
    "short_key": {"idempotent": 3, "timeout": 2},
    "slow_retry": {"retry": cf.Retry(3, delay=3)},
    "deadline": {"timeout": 2},
    "keyed": {"key": "{order}"},
    "briefly_keyed": {"key": "{order}", "key_lifetime": 1},
    "gated": {"approval": cf.Approval()},
    "gated_readback": {"approval": cf.Approval(), "readback": True},
    "above_100": {"approval": cf.Approval(when=lambda amount, **_: amount > 100)},
    "two_approvers": {"approval": cf.Approval(quorum=2)},
    "hooked": {"approval": cf.Approval(), "hooks": True, "timeout": 3},
    "gated_keyed": {"approval": cf.Approval(), "key": "{order}"},
    "two_above_100": {"approval": cf.Approval(lambda amount: amount > 100, quorum=2)},
    "expiring": {"approval": cf.Approval(expires=2)},
}
TOOLS = {name: make_tool(name, **options) for name, options in OPTIONS.items()}

# What a deploy might change under a waiting task.
CHANGE = os.environ.get("TEST_CHANGE")
if CHANGE == "rename":
    TOOLS["gated"] = make_tool("renamed", approval=cf.Approval())
if CHANGE == "claims_idempotent":
    TOOLS["plain"].idempotent_for = 3600.0


@cf.step(retry=QUICK, timeout=3)
def quote(order: str, amount: Decimal) -> Decimal:
    return Decimal(misbehave(order, "quote") or amount)


@cf.agent(name="shop" + SUFFIX)
def shop(
    order: str,
    tool: str = "plain",
    amount: Decimal = Decimal("250.00"),
    note: str = "",
    pause: float = 0,
    because: str = "",
) -> dict:
    """Quote, sleep if asked to, then refund with the named tool. A typed error is the result."""
    amount = quote(order, amount) + (1 if CHANGE == "arguments" else 0)
    if pause:
        cf.sleep(pause)
    misbehave(order, "before_intent")
    if because:
        cf.note(because)
    try:
        receipt = TOOLS[tool](order, amount, note)
    except (cf.Error, cf.ResultNotStored) as error:
        return {"error": error.code, "message": str(error)}
    misbehave(order, "after_outcome")
    sent = cf.last_call()
    return {**receipt, "edited_to": sent.arguments["amount"]} if sent.edited else receipt


@cf.agent(name="stubborn" + SUFFIX)
def stubborn(order: str, tool: str) -> None:
    """Swallows everything, as a careless retry loop would."""
    for _ in range(3):
        try:
            TOOLS[tool](order, Decimal(1))
            return
        except BaseException:
            point(order, "swallowed")


@cf.tool(name="message" + SUFFIX)
def message(order: str) -> None:
    misbehave(order, "after_effect")


@cf.agent(name="messenger" + SUFFIX)
def messenger(order: str) -> None:
    return message(order)


@cf.step(retry=1)
def sneak(order: str) -> dict:
    return TOOLS["plain"](order, Decimal(1))


@cf.agent(name="nested" + SUFFIX)
def nested(order: str) -> dict:
    return sneak(order)
