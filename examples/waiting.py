"""Timers, recorded time and chance, and signals. No wait holds a process."""

from datetime import timedelta

import counterfoil as cf
from examples.mail import send_mail


@cf.agent
def trial(customer: str = "customer@example.org") -> str:
    ends = cf.now() + timedelta(days=14)
    cf.sleep(timedelta(days=11, minutes=cf.random().randrange(60)))
    send_mail(customer, f"Your trial ends on {ends:%d %B}")
    if upgrade := cf.wait_for_signal("upgraded", timeout=timedelta(days=3)):
        return f"Upgraded to {upgrade.value}"
    return "Lapsed"


@cf.agent
def checkout(task: str, plan: str) -> bool:
    """Another task can send the signal, as the API and the console can."""
    return cf.signal(task, "upgraded", plan)
