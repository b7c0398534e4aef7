"""A support agent that refunds a customer once, whatever crashes on the way."""

from decimal import Decimal

import counterfoil as cf
from console.demo import client

SHARE_REFUNDED = {"lost": Decimal("1"), "damaged": Decimal("0.5"), "late": Decimal("0.1")}


@cf.agent
def support(ticket: str) -> dict[str, str | Decimal]:
    order = look_up_order(ticket)
    amount = decide_amount(Decimal(order["total"]), order["problem"])
    try:
        receipt = refund(ticket, order["charge"], amount)
    except cf.Rejected as rejection:
        update_ticket(ticket, "declined")
        return {"declined": rejection.reason}
    update_ticket(ticket, "refunded")
    notify(ticket, f"Sorry that your order was {order['problem']}. We have refunded {amount}.")
    return {"refund": receipt, "amount": amount}


@cf.step
def look_up_order(ticket: str) -> dict[str, str]:
    return client.get("/orders", ticket=ticket)[0]


@cf.step
def decide_amount(total: Decimal, problem: str) -> Decimal:
    """As a step, its answer is recorded: a new rule cannot change an amount already approved."""
    return round(total * SHARE_REFUNDED[problem], 2)


# The key allows one refund for each ticket and charge, however many tasks ask. `settle` is how
# long a request may take to show in the books: give a real provider a minute or more.
@cf.tool(key="{ticket}:{charge}", approval=cf.Approval(when=lambda amount: amount > 100), settle=3)
def refund(ticket: str, charge: str, amount: Decimal) -> str:
    reference = cf.current_call().key
    booked = client.post(
        "/refunds", ticket=ticket, charge=charge, amount=str(amount), reference=reference
    )
    return booked["id"]


@refund.readback
def find_refund() -> cf.Found | cf.Absent:
    """The shop would pay a repeated request again, so after a crash we ask it what happened."""
    found = client.get("/refunds", reference=cf.current_call().key)
    return cf.Found(found[0]["id"]) if found else cf.Absent()


# Setting a status twice does no harm, so a call in doubt is simply sent again.
@cf.tool(idempotent=True, timeout=3600)
def update_ticket(ticket: str, status: str) -> None:
    client.post("/tickets", ticket=ticket, status=status)


# Neither safe to repeat nor read back, so a call in doubt waits for a person.
@cf.tool(key="{ticket}")
def notify(ticket: str, text: str) -> None:
    client.post("/messages", ticket=ticket, text=text)
