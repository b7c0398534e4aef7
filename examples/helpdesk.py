"""A case that a helpdesk knows only by its ticket number, and that a person takes over."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import counterfoil as cf
from examples.mail import send_mail


@dataclass
class Resolution:
    reply: str
    goodwill: Decimal = Decimal(0)


@cf.agent
def ticket(customer: str) -> int:
    replies = 0
    while message := cf.wait_for_signal("message", timeout=timedelta(days=7)):
        cf.case(title=message.value, stage="with us", due=timedelta(hours=4), subjects=customer)
        answer = cf.ask(
            f"The customer writes: {message.value}",
            Resolution,
            to="support",
            escalate_after=timedelta(hours=4),
            escalate_to="leads",
        )
        send_mail(customer, f"{answer.value.reply} (Credit: {answer.value.goodwill})")
        cf.case(stage="with the customer")
        replies += 1
    cf.case(stage="closed")
    return replies
