"""Agents that use more than steps and tools. Every name ends in TEST_SUFFIX, as in the shop."""

import asyncio
import contextlib
import os
import random
from decimal import Decimal

from pydantic import BaseModel, field_validator

import counterfoil as cf
from tests.support.shop import QUICK, SUFFIX, misbehave
from tests.support.target import ask

CHANGE = os.environ.get("TEST_CHANGE")


def agent(**options):
    return lambda function: cf.agent(name=function.__name__ + SUFFIX, **options)(function)


def _pay(order: str, what: str) -> str:
    misbehave(order, f"paying {what}")
    ask("refund", order=order, amount=what, key=cf.current_call().key)
    misbehave(order, f"paid {what}")
    return what


async def _pay_later(order: str, what: str) -> str:
    return await asyncio.to_thread(_pay, order, what)


def tool(name, function=_pay, **options):
    return cf.tool(name=name + SUFFIX, retry=QUICK, **options)(function)


pay, pay_later = tool("pay"), tool("pay_later", _pay_later)
gated = tool("pay_gated", approval=cf.Approval())
gated_later = tool("pay_gated_later", _pay_later, approval=cf.Approval())
limited = tool("pay_limited", rate=cf.Rate(2, per=1.5))
once = tool("pay_once", key="{order}:{what}")
reserve = tool("reserve", key="{order}:{what}")
reserve.compensate(tool("release", lambda order, result: _pay(order, f"undo {result}")))
book = tool("book")
book.compensate(
    tool("unbook", lambda order, what: _pay(order, f"undo {what}"), approval=cf.Approval())
)
TOOLS = {"pay": pay, "gated": gated, "once": once, "reserve": reserve, "book": book}


@cf.step(retry=1)
def look(order: str, name: str):
    return misbehave(order, name)


@cf.step(retry=1)
async def look_later(order: str, name: str):
    return await asyncio.to_thread(misbehave, order, name)


@agent()
def script(order: str, steps: list[list]) -> list:
    """Each step is a verb and its argument."""
    verbs = {
        **{name: lambda what, tool=tool: tool(order, what) for name, tool in TOOLS.items()},
        "look": lambda name: look(order, name),
        "limited": lambda what: limited(order, what),
        "sleep": cf.sleep,
        "signal": lambda timeout: _told(cf.wait_for_signal("go", timeout=timeout)),
        "send": lambda task: cf.signal(task, "go", order),
        "interrupts": lambda _: [_told(said) for said in cf.interrupts()],
        "chance": lambda _: [cf.now(), cf.uuid(), cf.random().random()],
        "point": lambda name: misbehave(order, name),
        "child": lambda steps: cf.join(cf.spawn(script, order=order, steps=steps)),
        "case": lambda case: cf.case(**case),
        "publish": lambda message: cf.publish("orders" + SUFFIX, message, key=message["order"]),
        "get": lambda key: cf.memory.get(key),
    }
    return [verbs[verb](argument) for verb, argument in steps]


def _told(signal):
    return signal and [signal.value, signal.sender]


@agent(compensate_on_failure=True)
def careful(order: str, steps: list[list]) -> list:
    return script(order, steps)


@agent(concurrency=1)
def alone(order: str, steps: list[list]) -> list:
    return script(order, steps)


@agent()
async def gathering(order: str, names: list[str]) -> dict:
    arrived = []

    async def one(name):
        arrived.append(value := await look_later(order, name))
        return value

    results = await asyncio.gather(*map(one, names))
    await pay_later(order, ",".join(arrived))
    await cf.wait_for_signal("go")
    return {"results": results, "arrived": arrived}


@agent()
def threaded(order: str, names: list[str]) -> dict:
    results = cf.parallel(*(lambda name=name: look(order, name) for name in names))
    cf.wait_for_signal("go")
    return {"results": results}


@agent()
async def spending(order: str, asked: list[str], free: list[str]) -> list:
    calls = [gated_later(order, what) for what in asked] + [pay_later(order, w) for w in free]
    return [str(result) for result in await asyncio.gather(*calls, return_exceptions=True)]


@agent()
async def racing(order: str) -> str:
    paying = asyncio.ensure_future(gated_later(order, "late"))
    await asyncio.wait(
        [paying, asyncio.ensure_future(cf.wait_for_signal("go"))], return_when="FIRST_COMPLETED"
    )
    paying.cancel()
    await cf.wait_for_signal("end")
    return "gave up"


@agent()
async def forgetful(order: str) -> None:
    pay_later(order, "never")


@cf.model(price=cf.Price(input=3, output=15))
def chat(messages: list[dict], size: int) -> dict:
    words = random.Random(len(messages)).randbytes(size // 2).hex()
    return {"text": words, "usage": {"input_tokens": 1000, "output_tokens": 100}}


@agent()
def talker(turns: int, size: int) -> int:
    messages = [{"role": "user", "content": "Go on."}]
    for turn in range(turns):
        messages.append({"role": "assistant", "content": chat(messages, size)["text"]})
        messages.append({"role": "user", "content": f"And then? ({turn})"})
    cf.wait_for_signal("go")
    return len(messages)


@agent()
def checked(order: str) -> object:
    chat([], 2)
    answer = look(order, "answer")
    return cf.Partial(answer, "The ticket is still open.") if answer == "half" else answer


checked.check_result(lambda result: result != "nonsense")


@agent()
def turn_checked(order: str) -> None:
    with contextlib.suppress(Exception):
        chat([], 2)
    pay(order, "anyway")


turn_checked.check_turn(lambda turn: len(turn.value["text"]) > 2)


@agent()
def counter(order: str, left: int, total: int = 0) -> int:
    if left:
        return cf.Continue(order=order, left=left - 1, total=total + (look(order, str(left)) or 1))
    return total + cf.wait_for_signal("go").value


@agent(budget=cf.Budget(calls=30, repeats=5))
def runaway(order: str, same: bool, until: int = 10**9) -> str:
    for turn in range(until):
        look(order, "again" if same else str(turn))
    return "done"


@agent(budget=cf.Budget(calls=12))
def stingy(order: str, steps: list[list]) -> list:
    return script(order, steps)


@agent()
def leaf(order: str, number: int) -> str:
    return pay(order, str(number))


@agent()
def fan(order: str, count: int) -> list:
    children = []
    for number in range(count):
        if number == count // 2:
            misbehave(order, "halfway")
        children.append(cf.spawn(leaf, order=order, number=number))
    return cf.join(children)


@agent(subscribe="orders" + SUFFIX)
def quick_reader(order: str, number: int) -> None:
    pay(order, f"quick {number}")


@agent(subscribe="orders" + SUFFIX)
def slow_reader(order: str, number: int) -> None:
    pay(order, f"slow {number}")


@agent()
def incrementer(order: str, times: int) -> None:
    for _ in range(times):
        while not cf.memory.compare_and_set(order, seen := cf.memory.get(order), (seen or 0) + 1):
            pass


class Choice(BaseModel):
    supplier: str
    price: Decimal

    @field_validator("supplier")
    @classmethod
    def known(cls, name):
        assert name != "nobody", "that supplier is closed"
        return name


@agent()
def asker(options: dict) -> object:
    try:
        answer = cf.ask("Which quote?", Choice, **options)
    except (cf.Unanswered, cf.InvalidInput) as error:
        return error.code
    return [answer.value.supplier, answer.value.price, answer.by]


@agent()
def reviser(order: str) -> str:
    draft = "first"
    while True:
        try:
            return gated(order, draft)
        except cf.ChangesRequested as sent_back:
            draft = sent_back.comment


@cf.tool(name="log_in" + SUFFIX, secret="password", approval=cf.Approval(), retry=1)
def log_in(order: str, password: str) -> None:
    _pay(order, password)
    raise cf.NotExecuted(f"{password!r} was refused.")


@agent(secret="password")
def keeper(order: str, password: str) -> None:
    log_in(order, password)


@agent(version=2 if CHANGE == "deploy" else 1)
def migrating(order: str, total: int = 0, cents: int = 0) -> object:
    if not (total or cents):
        return cf.Continue(order=order, total=7)
    cf.wait_for_signal("go")
    return {"total": total, "cents": cents}


migrating.migrate(lambda state, _: {"order": state["order"], "cents": state.get("total", 0) * 100})


@agent()
def patching(order: str) -> list:
    new = CHANGE == "deploy" and cf.patched("greet") and pay(order, "greeting")
    if CHANGE == "deploy":
        cf.case(stage="new")
    paid = pay(order, "first")
    cf.wait_for_signal("go")
    return [new, paid]


@agent()
def reshaped(order: str) -> None:
    if CHANGE == "deploy":
        cf.parallel(lambda: pay(order, "once"))
    else:
        pay(order, "once")
    cf.wait_for_signal("go")


@agent()
def deserter(order: str, steps: list[list]) -> None:
    cf.spawn(script, order=order, steps=steps)
    raise RuntimeError("It leaves its child behind.")


@agent()
def tidier(order: str) -> None:
    number = 0
    try:
        look(order, "x")
        number = 1
    finally:
        cf.join(cf.spawn(leaf, order=order, number=number))


@agent(compensate_on_failure=True)
def relay(order: str, later: bool = False) -> object:
    if later:
        return look(order, "x")
    reserve(order, "seat")
    cf.join(cf.spawn(leaf, order=order, number=0))
    return cf.Continue(order=order, later=True)


@cf.step(retry=1, timeout=3)
async def look_briefly(order: str):
    return await asyncio.to_thread(misbehave, order, "brief")


@agent()
async def hasty(order: str) -> list:
    calls = look_briefly(order), pay_later(order, "beside")
    return [str(ending) for ending in await asyncio.gather(*calls, return_exceptions=True)]


@agent()
def uneven(order: str) -> list:
    def quick():
        look(order, "quick")
        misbehave(order, "between")
        return pay(order, "after")

    return cf.parallel(lambda: look(order, "slow"), quick)
