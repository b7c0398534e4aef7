"""Three agents buy parts. Inventory tells ordering through a topic, and quotes are its children.

That a manager and then finance must approve an order is in policy.toml.
"""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import Field

import counterfoil as cf
from console.demo import cases, client, scripted

SUPPLIERS = ("north", "south", "west")


@cf.agent
def inventory(
    requisition: str,
    part: str,
    quantity: Annotated[int, Field(gt=0)],
    requested_by: str | None = None,
) -> dict[str, int]:
    cases.take_key(requisition)
    title = f"{requisition}: check the stock of {part}"
    cf.case(title=title, labels="procurement", subjects=requested_by)
    short = max(quantity - count_in_stock(part), 0)
    if short:  # The key makes a repeated requisition wait until the first has ended.
        need = {"requisition": requisition, "part": part, "quantity": short}
        if requested_by:
            need["requested_by"] = requested_by
        cf.publish("parts.needed", need, key=requisition)
    return {"short": short}


@cf.agent
def supplier_quote(supplier: str, part: str, quantity: int) -> Decimal:
    """A quote is about no person, so it has no subject. It is erased with its parent."""
    cf.case(title=f"Quote from {supplier} for {quantity} {part}", labels="procurement")
    return unit_price(supplier, part) * quantity


@cf.agent(subscribe="parts.needed", compensate_on_failure=True)
def ordering(
    requisition: str, part: str, quantity: int, requested_by: str | None = None
) -> dict[str, str]:
    title = f"{requisition}: {quantity} {part}"
    cf.case(
        key=requisition, title=title, stage="quoting", labels="procurement", subjects=requested_by
    )
    if earlier := earlier_purchase(requisition, part):
        cf.case(stage="ordered")
        return {"already_ordered": earlier}
    quotes = get_quotes(part, quantity)

    cf.case(stage="choosing a quote", due=timedelta(days=1))
    offers = ", ".join(f"{supplier} {total}" for supplier, total in quotes.items())
    choice = cf.ask(
        f"Who should supply {quantity} {part}? The quotes are: {offers}.",
        {"title": "Supplier", "type": "string", "enum": list(quotes)},
        to="buyers",
        escalate_after=timedelta(hours=4),
        escalate_to="managers",
    )

    cf.case(stage="awaiting approval", due=timedelta(days=2))
    supplier, why = choice.value, f"{choice.by} chose {choice.value}, from these quotes: {offers}."
    while True:
        reserve_parts(requisition, part, quantity, supplier)
        cf.note(why)
        try:
            purchase = order_parts(requisition, part, quantity, supplier, quotes[supplier])
        except cf.ChangesRequested as sent_back:
            last = cf.last_call().arguments  # With any edit that an approver made to it.
            if last["quantity"] != quantity:
                quantity = last["quantity"]
                quotes = get_quotes(part, quantity)
            supplier = choose_again(sent_back.comment, last["supplier"], quotes)
            why = f"The scripted model chose {supplier} after this comment: {sent_back.comment}"
        else:
            cf.case(stage="ordered")
            return {"ordered": purchase}


def get_quotes(part: str, quantity: int) -> dict[str, Decimal]:
    asked = [cf.spawn(supplier_quote, supplier=s, part=part, quantity=quantity) for s in SUPPLIERS]
    return dict(zip(SUPPLIERS, cf.join(asked), strict=True))


@cf.model
def choose_again(comment: str, last: str, quotes: dict[str, Decimal]) -> str:
    return scripted.next_supplier(comment, last, quotes)  # Call your own model here.


@cf.step
def count_in_stock(part: str) -> int:
    return int(client.get("/stock", part=part)[0]["count"])


@cf.step
def unit_price(supplier: str, part: str) -> Decimal:
    return Decimal(client.get("/prices", supplier=supplier, part=part)[0]["price"])


@cf.step
def earlier_purchase(requisition: str, part: str) -> str | None:
    found = client.get("/purchases", item=f"{requisition}/{part}")
    return found[0]["id"] if found else None


# An item has one reservation, which a repeat only writes again.
@cf.tool(idempotent=True)
def reserve_parts(requisition: str, part: str, quantity: int, supplier: str) -> None:
    item = f"{requisition}/{part}"
    client.post("/reservations", item=item, supplier=supplier, held=str(quantity))


@reserve_parts.compensate
@cf.tool(idempotent=True)
def release_parts(requisition: str, part: str, supplier: str) -> None:
    client.post("/reservations", item=f"{requisition}/{part}", supplier=supplier, held="0")


# The key is what stops a second order. `earlier_purchase` only spares people the questions.
@cf.tool(key="{requisition}:{part}", approval=cf.Approval(), settle=3)
def order_parts(
    requisition: str,
    part: str,
    quantity: Annotated[int, Field(gt=0)],
    supplier: str,
    total: Annotated[Decimal, Field(gt=0)],
) -> str:
    item, reference = f"{requisition}/{part}", cf.current_call().key
    fields = {"supplier": supplier, "quantity": str(quantity), "total": str(total)}
    return client.post("/purchases", item=item, reference=reference, **fields)["id"]


@order_parts.readback
def find_purchase() -> cf.Found | cf.Absent:
    found = client.get("/purchases", reference=cf.current_call().key)
    return cf.Found(found[0]["id"]) if found else cf.Absent()


@order_parts.check_edit
def is_known_supplier(supplier: str) -> bool | str:
    return supplier in SUPPLIERS or f"The suppliers are {', '.join(SUPPLIERS)}."


@order_parts.describe
def describe_order(part: str, quantity: int, supplier: str, total: Decimal) -> str:
    return f"Order {quantity} {part} from {supplier} for {total}"
