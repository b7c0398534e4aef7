"""Two agents after a deploy, each of which still finishes the tasks of its earlier code."""

import counterfoil as cf
from examples.mail import send_mail


@cf.agent
def onboarding(customer: str = "customer@example.org") -> None:
    if cf.patched("terms-first"):
        send_mail(customer, "Our terms")
    send_mail(customer, "Welcome")
    cf.wait_for_signal("signed")


@cf.agent(version=2)
def savings(cents: int = 0) -> int | cf.Continue:
    deposit = cf.wait_for_signal("deposit").value
    return cf.Continue(cents=cents + deposit) if deposit else cents


@savings.migrate
def count_in_cents(state: dict, version: int) -> dict:
    return {"cents": state.get("euros", 0) * 100}
