"""A support agent that refunds a customer once, whatever crashes on the way."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

import counterfoil as cf
from console.demo import cases, client, scripted

SHARE_REFUNDED = {"lost": Decimal("1"), "damaged": Decimal("0.5"), "late": Decimal("0.1")}
NEEDS_APPROVAL_ABOVE = 100


@cf.agent
def support(ticket: str) -> dict[str, str | Decimal]:
    cases.take_key(ticket)
    order = look_up_order(ticket)
    customer = order.get("customer")  # An erasure or a legal hold finds the task by this subject.
    problem = order["problem"]
    if problem not in SHARE_REFUNDED:
        cf.case(title=f"Ticket {ticket}: find out what went wrong", subjects=customer)
        question = f"Ticket {ticket} says only: My order is no good. What went wrong with it?"
        problem = cf.ask(question, Literal["lost", "damaged", "late"]).value
    cf.case(title=f"Ticket {ticket}: refund a {problem} order", subjects=customer)
    amount = decide_amount(Decimal(order["total"]), problem)
    cf.note(f"The order was {problem}, for which we refund {SHARE_REFUNDED[problem]:.0%} of it.")
    while True:
        try:
            receipt = refund(ticket, order["charge"], amount)
            break
        except cf.ChangesRequested as sent_back:
            proposed = cf.last_call().arguments["amount"]
            amount = reconsider(proposed, Decimal(order["total"]), sent_back.comment)
        except cf.Rejected as rejection:
            update_ticket(ticket, "declined")
            return {"declined": rejection.reason}
    amount = cf.last_call().arguments["amount"]  # An approver may have changed it.
    update_ticket(ticket, "refunded")
    notify(ticket, f"Sorry that your order was {problem}. We have refunded {amount}.")
    return {"refund": receipt, "amount": amount}


def reconsider(amount: Decimal, total: Decimal, comment: str) -> Decimal:
    """Return the amount to propose next, after an approver has sent the refund back."""
    wanted = read_amount(comment, amount)
    if wanted and wanted <= total:
        cf.note(f"Changed from {amount} to answer this comment: {comment}")
        return wanted
    if amount > NEEDS_APPROVAL_ABOVE:
        advice = 'Write "Refund 120" or "Refund half".'
        cf.note(f"The scripted model found no amount up to {total} in the comment. {advice}")
        return amount
    # The same amount would now be paid with no approval, although someone objected to it.
    question = f"A refund of {amount} was sent back: “{comment}” How much should be refunded?"
    return Decimal(cf.ask(question, Annotated[Decimal, Field(gt=0, le=total)]).value)


@cf.model
def read_amount(comment: str, proposed: Decimal) -> Decimal | None:
    return scripted.amount_in(comment, proposed)  # Call your own model here.


@cf.step
def look_up_order(ticket: str) -> dict[str, str]:
    return client.get("/orders", ticket=ticket)[0]


@cf.step
def decide_amount(total: Decimal, problem: str) -> Decimal:
    """As a step, its answer is recorded: a new rule cannot change an amount already approved."""
    return round(total * SHARE_REFUNDED[problem], 2)


# The key allows one refund for each ticket and charge, however many tasks ask. `settle` is how
# long a request may take to show in the books: give a real provider a minute or more.
@cf.tool(
    key="{ticket}:{charge}",
    approval=cf.Approval(when=lambda amount: amount > NEEDS_APPROVAL_ABOVE),
    settle=3,
)
def refund(ticket: str, charge: str, amount: Annotated[Decimal, Field(gt=0)]) -> str:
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


@refund.describe
def describe_refund(ticket: str, amount: Decimal) -> str:
    return f"Refund {amount} for ticket {ticket}"


@refund.before
def look_at_charge(ticket: str, charge: str) -> dict[str, Decimal]:
    """Approvers see this. If someone refunds the charge by hand meanwhile, they are asked again."""
    paid = [Decimal(entry["amount"]) for entry in client.get("/refunds", charge=charge)]
    total = Decimal(client.get("/orders", ticket=ticket)[0]["total"])
    return {"order_total": total, "already_refunded": sum(paid, Decimal("0.00"))}


@refund.check_edit
def fits_the_order(
    ticket: str, charge: str, amount: Decimal, before: dict[str, Decimal]
) -> bool | str:
    """The hint on `amount` keeps an edit above zero, and this keeps it within the order."""
    total, left = before["order_total"], before["order_total"] - before["already_refunded"]
    if charge != client.get("/orders", ticket=ticket)[0]["charge"]:
        return f"Ticket {ticket} was not paid with the charge {charge}."
    if amount > left:
        return f"At most {left} can be refunded on this order of {total}, and {amount} is more."
    return amount == round(amount, 2) or "Give the amount in whole cents, such as 120.50."


@refund.verify
def is_booked_once(amount: Decimal) -> bool:
    booked = client.get("/refunds", reference=cf.current_call().key)
    return [Decimal(entry["amount"]) for entry in booked] == [amount]


# Setting a status twice does no harm, so a call in doubt is simply sent again.
@cf.tool(idempotent=True, timeout=3600)
def update_ticket(ticket: str, status: str) -> None:
    client.post("/tickets", ticket=ticket, status=status)


# Neither safe to repeat nor read back, so a call in doubt waits for a person.
@cf.tool(key="{ticket}")
def notify(ticket: str, text: str) -> None:
    client.post("/messages", ticket=ticket, text=text)
