"""The network pattern: nobody is in charge. Agents react to topics, and share a memory."""

import counterfoil as cf
from examples.mail import send_mail


@cf.agent
def till(customer: str = "customer@example.org", amount: int = 60) -> int:
    return cf.publish("sale.made", {"customer": customer, "amount": amount}, key=customer)


@cf.agent(subscribe="sale.made")
def receipts(customer: str, amount: int) -> None:
    send_mail(customer, f"Your receipt for {amount}")


@cf.agent(subscribe="sale.made")
def takings(customer: str, amount: int) -> None:
    while True:
        before = cf.memory.get("takings")
        after = (before or 0) + amount
        if cf.memory.compare_and_set("takings", before, after):
            break
    if after - amount < 100 <= after:
        cf.publish("target.reached", {"total": after})


@cf.agent(subscribe="target.reached")
def herald(total: int) -> None:
    send_mail("staff@example.org", f"We have taken {total}")
