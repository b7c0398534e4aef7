"""Agents whose secret is also a case's key, a data subject, or an object with ordinary words."""

from decimal import Decimal
from pathlib import Path

import counterfoil as cf
from tests.system.privacy.leaky_agents import SUFFIX, agent, book


@cf.tool(name="enrol" + SUFFIX)
def enrol(number: str) -> dict:
    book("enrolled", number)
    return {"number": number}


@cf.step(retry=1)
def require(path: str, number: str) -> None:
    if not Path(path).exists():
        raise LookupError(f"There is no form for {number}.")


@agent()
def enrolment(number: str, path: str) -> dict:
    enrolled = enrol(number)
    require(path, number)
    return enrolled


@agent(secret="number")
def admission(number: str, path: str) -> dict:
    cf.case(subjects=number)
    return cf.join(cf.spawn(enrolment, number=number, path=path))


@agent()
def ward(number: str, path: str) -> dict:
    return cf.join(cf.spawn(admission, number=number, path=path))


@agent(secret="number")
def conversation(number: str) -> None:
    book(cf.wait_for_signal("said").value, cf.wait_for_signal("said").value)


@cf.tool(name="charge" + SUFFIX, approval=cf.Approval())
def charge(order: str, amount: Decimal, rate: float, card_on_file: bool) -> None:
    book(order, amount)


@agent(secret="method")
def checkout(method: dict[str, str]) -> dict:
    charge("order-17", Decimal("4938.50"), 0.4938, card_on_file=True)
    return {"order": "order-17", "card": True, "pin": method["pin"]}


@agent(secret="password")
def reorder(password: str) -> None:
    charge("order-17", Decimal(5), 1.0, card_on_file=True)
