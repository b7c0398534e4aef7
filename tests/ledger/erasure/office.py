"""Small agents that hand a customer's data around, or share a cap or a memory key."""

import contextlib
from pathlib import Path

import counterfoil as cf
from tests.support import crew
from tests.support.crew import agent, tool


def _refund(order: str, customer: str, amount: int) -> None:
    crew._pay(order, str(amount))


refund = tool("refund", _refund)


@agent()
def refunding(order: str, customer: str, amount: int) -> str:
    cf.case(subjects=customer)
    try:
        refund(order, customer, amount)
    except cf.Rejected:
        return "denied"
    return "paid"


@agent()
def takings(key: str) -> int:
    cf.memory.set(key, total := cf.memory.get(key, 0) + 100)
    return total


@agent()
def locking(key: str) -> bool:
    return cf.memory.compare_and_set(key, None, "mine")


@agent()
def setting(key: str, value: int | None) -> None:
    cf.memory.set(key, value)


@agent()
def digest(customer: str = "everybody") -> None:
    cf.case(subjects=customer)


@agent()
def regional(region: str) -> None:
    cf.case(subjects=region[::-1])


@agent()
def echo(data: str) -> str:
    return data


@agent()
def labelled_parent(customer: str) -> None:
    cf.case(subjects=customer, labels="vip")
    cf.join(cf.spawn(echo, data=customer))


@agent()
def profile(number: str, short: bool = False) -> dict | str:
    cf.case(subjects=f"{number}@example.org")
    return "flu" if short else {"diagnosis": f"ailment of {number}", "ward": "general medicine"}


@agent()
def overview(number: str, depth: int, short: bool = False) -> object:
    if depth:
        return cf.join(cf.spawn(overview, number=number, depth=depth - 1, short=short))
    return cf.join(cf.spawn(profile, number=number, short=short))


@agent()
def round_of_wards(order: str, numbers: list[str]) -> None:
    for number in numbers:
        found = cf.join(cf.spawn(profile, number=number))
        cf.note(f"Next is the {found['ward']} ward")
        crew.pay(order, f"Letter about {found['diagnosis']}.")
        cf.join(cf.spawn(echo, data=found["diagnosis"]))
        cf.memory.set(number, found["diagnosis"])


@agent()
def recalling(key: str) -> object:
    return [cf.memory.get(key)]


@agent()
def handing_down(customers: list[str]) -> str:
    for customer in customers:
        cf.join(cf.spawn(digest, customer=customer))
    return "all done"


@agent()
def failing(order: str, what: str) -> None:
    crew.pay(order, what)
    raise ValueError("It broke.")


@agent()
def middle(order: str, what: str) -> None:
    cf.join(cf.spawn(failing, order=order, what=what))


@agent()
def patient_parent(order: str, what: str) -> str:
    with contextlib.suppress(cf.ChildFailed):
        cf.join(cf.spawn(middle, order=order, what=what))
    cf.wait_for_signal("go")
    try:
        return crew.pay(order, what)
    except cf.KeyConflict as conflict:
        return str(conflict)


@cf.step(retry=1)
def require(path: str) -> None:
    Path(path).stat()


@agent()
def second_try(number: str, path: str) -> object:
    try:
        require(path)
    finally:
        found = cf.join(cf.spawn(profile, number=number))
    return found


hourly = tool("pay_hourly", rate=cf.Rate(1, per=3600))


@agent()
def paying_hourly(order: str) -> None:
    hourly(order, "once")


@agent()
def verdict_on(customer: str) -> dict:
    cf.case(subjects=customer)
    return {"status": "approved"}


@agent()
def all_verdicts(customers: list[str]) -> None:
    for customer in customers:
        status = cf.join(cf.spawn(verdict_on, customer=customer))["status"]
        cf.note(f"The claim of {customer} was {status} today")


@agent()
def errand(order: str, what: str) -> str:
    (crew.reserve if what == "undoable" else crew.pay)(order, what)
    if what == "failing":
        raise ValueError("It broke.")
    return what


@agent()
def dispatcher(order: str) -> None:
    """Runs for ever: an errand and a continuation for each signal."""
    with contextlib.suppress(cf.ChildFailed):
        cf.join(cf.spawn(errand, order=order, what=cf.wait_for_signal("errand").value))
    cf.wait_for_signal("continue")
    return cf.Continue(order=order)


@agent()
def collector(order: str, child: cf.Child | None = None) -> object:
    """Starts an errand, and joins it only in the next continuation."""
    if child is None:
        child = cf.spawn(errand, order=order, what="plain")
        cf.wait_for_signal("continue")
        return cf.Continue(order=order, child=child)
    cf.wait_for_signal("collect")
    return cf.join(child)
