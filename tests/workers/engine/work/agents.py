"""Agents that fail part of the way through, in the shapes that people write."""

import asyncio
import contextlib

import httpx

import counterfoil as cf
from tests.support.crew import (
    _pay,
    agent,
    careful,
    look,
    look_later,
    pay,
    pay_later,
    reserve,
    script,
    tool,
)
from tests.support.shop import SUFFIX

charge = tool("charge")


@agent()
def batch(order: str, shape: str, names: str = "abcd") -> None:
    """Pays each name. It goes on after an error, and raises what it collected at the end."""
    errors = []
    for name in names:
        reference = cf.uuid() if shape == "id first" else None
        try:
            (charge if shape == "tool fails" else look)(order, f"check {name}")
        except cf.Error as error:
            errors.append(error)
            if shape == "id first":
                pay(order, f"alert {name}")
            continue
        reference = cf.uuid() if shape == "id after" else reference
        pay(order, "tick" if shape == "same call" else f"{name} {reference or ''}".strip())
    if errors:
        raise ExceptionGroup("Some were not paid.", errors) if shape == "group" else errors[0]


@agent()
async def batch_at_once(order: str) -> None:
    """Looks everyone up first, and then pays those that it found."""
    found = await asyncio.gather(
        *(look_later(order, f"check {n}") for n in "abcd"), return_exceptions=True
    )
    errors = [one for one in found if isinstance(one, Exception)]
    await asyncio.gather(
        *(pay_later(order, n) for n, one in zip("abcd", found, strict=True) if one not in errors)
    )
    if errors:
        raise errors[0]


@agent()
def batch_with_fallback(order: str) -> None:
    errors = []
    for name in "ab":
        try:
            look(order, f"check {name}")
        except cf.StepFailed as error:
            errors.append(error)
            continue
        try:
            charge(order, f"card {name}")
        except cf.NotExecuted:
            pay(order, f"bank {name}")
    if errors:
        raise errors[0]


@agent()
def running_total(order: str) -> None:
    errors, total = [], 0
    for name in "abc":
        try:
            look(order, f"check {name}")
        except cf.StepFailed as error:
            errors.append(error)
            continue
        total += 10
        pay(order, f"{name} {total}")
    if errors:
        raise errors[0]


@agent()
def wages(order: str, shape: str, names: str = "abc") -> object:
    """Two of the amounts are equal. Each item does more after the call that may fail."""
    errors, total = [], 0
    for name in names:
        amount = {"a": 10, "b": 10, "c": 20}[name]
        try:
            if shape in ("look first", "signal"):
                look(order, f"check {name}")
            if shape == "signal":
                amount = cf.wait_for_signal("amount").value
            charge(order, f"{name} {total + amount}")
        except cf.Error as error:
            errors.append(error)
            continue
        if shape == "running total":
            total += amount
        if shape == "receipt":
            pay(order, f"receipt {name} {cf.uuid()}")
        while shape == "memory":
            before = cf.memory.get(order)
            if cf.memory.compare_and_set(order, before, (before or "") + name):
                break
    if errors:
        raise errors[0]
    return cf.memory.get(order)


@agent()
def best_rate(order: str) -> None:
    """It tries one source after another, which is no batch, and only then pays everyone."""
    errors = []
    for source in ("first", "second"):
        try:
            look(order, source)
            break
        except cf.StepFailed as error:
            errors.append(error)
    for name in "ab":
        pay(order, f"{name} {source}")
    if errors:
        raise errors[0]


@agent(subscribe="in-turn" + SUFFIX)
def in_turn(order: str, steps: list[list]) -> list:
    return script(order, steps)


@agent()
def publishing(order: str, messages: list[list]) -> None:
    for steps in messages:
        cf.publish("in-turn" + SUFFIX, {"order": order, "steps": steps}, key=order)


@agent()
def forgiving(order: str, steps: list[list]) -> None:
    cf.join([cf.spawn(careful, order=order, steps=steps)], return_errors=True)


@agent()
def other_way(order: str, then: str) -> None:
    try:
        charge(order, "card")
    except cf.NotExecuted:
        if then != "wrap":
            pay(order, "bank")
        if then == "step":
            look(order, "x")
        else:
            raise RuntimeError("It went wrong.")  # noqa: B904


@agent()
def alerting(order: str) -> None:
    try:
        look(order, "x")
    except cf.StepFailed:
        tell(order)
        raise
    finally:
        pay(order, "summary")
    pay(order, "work")


tell = tool("tell", lambda order: _pay(order, "alert"))


@agent()
def keyed(order: str) -> list:
    cf.case(key=order)
    pay(order, cf.task_id())
    cf.wait_for_signal("start")
    look(order, "x")
    return [cf.wait_for_signal("message").value for _ in range(2)]


@agent()
def family(order: str, children: list[list], again: bool = False) -> object:
    started = [cf.spawn(script, order=order, steps=steps) for steps in children]
    try:
        return cf.join(started)
    except cf.ChildFailed:
        if not again:
            raise
        return cf.join([cf.spawn(script, order=order, steps=steps) for steps in children])


@agent()
def handing_over(order: str, steps: list[list]) -> None:
    """It ends at once, and leaves its child running."""
    cf.spawn(script, order=order, steps=steps)


@agent()
def grandparent(order: str, steps: list[list]) -> None:
    cf.join(cf.spawn(handing_over, order=order, steps=steps))
    cf.wait_for_signal("never")


def _pay_and_answer(order: str, what: str) -> httpx.Response:
    _pay(order, what)
    return httpx.Response(200)


unstorable = tool("unstorable", _pay_and_answer)


@agent()
def persistent(order: str, by_name: bool, left: int = 2) -> object:
    with contextlib.suppress(cf.ResultNotStored if by_name else Exception):
        unstorable(order, "card")
        return "paid"
    if not by_name:
        pay(order, "bank")
    return cf.Continue(order=order, by_name=by_name, left=left - 1) if left else "gave up"


async def _pay_then_wait(order: str, what: str) -> None:
    await pay_later(order, what)
    await cf.wait_for_signal("never")


@agent()
async def paying(order: str) -> str:
    return await pay_later(order, "x")


@agent()
async def impatient(order: str, then: str) -> object:
    """A timeout cuts it short after it has paid, and the fallback pays again in some way."""
    if then == "child":
        _, [late] = await asyncio.wait([asyncio.create_task(_pay_then_wait(order, "x"))], timeout=2)
        late.cancel()
        return await cf.join(cf.spawn(paying, order=order))
    if then != "continued":
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(_pay_then_wait(order, "x"), 2)
        return cf.Continue(order=order, then="continued")
    await cf.wait_for_signal("go")
    return [await pay_later(order, "x"), await pay_later(order, "x")]


@agent()
async def gathering_again(order: str) -> list:
    """The first gather's other member runs on, and pays after the second gather has."""

    async def member(wait: str) -> str:
        await look_later(order, wait)
        return await pay_later(order, "x")

    first = asyncio.ensure_future(member("slow"))
    with contextlib.suppress(cf.StepFailed):
        await asyncio.gather(first, look_later(order, "x"))
    again = await member("quick")
    return [again, await first, await pay_later(order, "x")]


async def pay_by_card_or_bank(order: str) -> None:
    errors = []
    for name in "ab":
        try:
            await look_later(order, f"check {name}")
        except cf.StepFailed as error:
            errors.append(error)
            continue
        try:
            async with asyncio.timeout(2 if name == "b" else 600):
                await look_later(order, f"authorise {name}")
                await pay_later(order, f"card {name}")
        except TimeoutError:
            await pay_later(order, f"bank {name}")
    if errors:
        raise errors[0]


agent()(pay_by_card_or_bank)


@cf.step
async def quick() -> None:
    pass


@agent()
async def answered_too_late(order: str, gathered: bool) -> None:
    """`wait_for` sets its timeout after the step is made, and the step answers after it fires."""
    try:
        await look_later(order, "check")
    finally:
        calls = [quick()] if gathered else []
        calls.append(look_later(order, "slow"))
        try:
            await asyncio.wait_for(asyncio.gather(*calls) if gathered else calls[0], 1)
        except TimeoutError:
            await pay_later(order, "x")
    await pay_later(order, "x")


@agent()
def card_or_bank(order: str, waits: bool) -> None:
    try:
        if waits and not cf.wait_for_signal("card", timeout=0.1):
            raise TimeoutError
        charge(order, "card")
    except (cf.NotExecuted, TimeoutError):
        pay(order, "bank")
    reserve(order, "seat")


@agent(compensate_on_failure=True)
def booking(order: str, waits: bool) -> None:
    cf.join(cf.spawn(card_or_bank, order=order, waits=waits))
    look(order, "x")


@agent()
def covering(order: str) -> None:
    """A second child does what the first failed to do, and the error is raised all the same."""
    try:
        cf.join(cf.spawn(script, order=order, steps=[["look", "x"], ["pay", "x"]]))
    except cf.ChildFailed:
        cf.join(cf.spawn(script, order=order, steps=[["pay", "x"]]))
        raise


@agent()
def announcing(order: str, to: str = "", then_look: bool = False) -> None:
    """Orders two equal payments, by message or by signal, and later a third."""

    def send() -> None:
        if to:
            cf.signal(to, "pay", "x")
        else:
            cf.publish("in-turn" + SUFFIX, {"order": order, "steps": [["pay", "x"]]})

    send()
    send()
    look(order, "x") if then_look else cf.wait_for_signal("go")
    send()


@agent()
def paying_on_signal(order: str) -> None:
    while (what := cf.wait_for_signal("pay").value) != "stop":
        pay(order, what)


@agent()
def replacing(order: str, to: str = "") -> None:
    for _ in range(2):
        with contextlib.suppress(cf.ChildFailed):
            cf.join(cf.spawn(announcing, order=order, to=to, then_look=True))
            break


@agent()
def listening(order: str) -> int:
    """Each child says that it is ready, the second as the first did."""
    for _ in range(2):
        child = cf.spawn(announcing, order=order, to=cf.task_id(), then_look=True)
        heard = [cf.wait_for_signal("pay"), cf.wait_for_signal("pay")]
        cf.join([child], return_errors=True)
    return len(heard)
