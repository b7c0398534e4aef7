"""Agents that hand a secret or a payload to everything that will take one."""

import asyncio
import dataclasses
import gc
import logging
import os
import threading
import warnings
from pathlib import Path

import httpx
from pydantic import BaseModel, SecretStr

import counterfoil as cf

SUFFIX = os.environ["TEST_SUFFIX"]


def agent(**options):
    return lambda function: cf.agent(name=function.__name__ + SUFFIX, **options)(function)


def book(*values):
    with Path(os.environ["TEST_BOOKS"]).open("a") as books:
        print(*values, file=books)


@dataclasses.dataclass
class Parcel:
    code: str
    label: str = "visible"


@cf.tool(name="send" + SUFFIX)
def send(parcel: Parcel) -> tuple[str, str]:
    book(parcel.code)
    return "sent", parcel.code


@cf.step(retry=1)
def fetch(code: str) -> None:
    request = httpx.Request("GET", "http://127.0.0.1/login", params={"code": code})
    httpx.Response(403, request=request).raise_for_status()


@agent()
def child(code: str) -> str:
    return send(Parcel(code))[1]


@agent()
def listener(key: str) -> list[str]:
    book(*(both := [cf.wait_for_signal("code").value, cf.memory.get(key)]))
    return both


@agent(secret="secret")
def spreader(secret: str, listener: str, key: str, kept: str = "") -> dict:
    if not kept:
        return cf.Continue(secret="", listener=listener, key=key, kept=secret)
    cf.note(f"The code is {kept}.")
    cf.case(key=kept, title=f"Code {kept}", stage=kept, labels=[kept], subjects=kept)
    cf.case(stage="later")
    cf.memory.set(key, kept)
    cf.signal(listener, "code", kept)
    logging.getLogger("shop").warning("Using %s.", kept)
    try:
        fetch(kept)
    except cf.StepFailed:
        book(joined := cf.join(cf.spawn(child, code=kept)))
    cf.wait_for_signal("go")
    book(joined)
    return {"code": joined, "by_name": {kept: 1}}


class Payment(BaseModel):
    payee: str
    token: SecretStr


@cf.tool(name="pay" + SUFFIX, approval=cf.Approval())
def pay(payee: str, headers: dict[str, str]) -> None:
    book(payee, headers)


@agent()
def payer(payment: Payment) -> None:
    pay(payment.payee, {"token": payment.token.get_secret_value(), "mode": "fast"})


def _fail(name: str) -> None:
    raise LookupError(f"No record for {name}")


class _Fragile:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        _fail(self.name)


async def _find(name: str) -> None:
    _fail(name)


@cf.step(retry=1)
def make_noise(name: str) -> None:
    async def with_a_callback():
        asyncio.get_running_loop().call_soon(_fail, name)
        await asyncio.wait([asyncio.create_task(_find(name))])

    for target, arguments in ((_fail, [name]), (asyncio.run, [with_a_callback()])):
        (thread := threading.Thread(target=target, args=arguments, name=name)).start()
        thread.join()
    _Fragile(name)
    warnings.warn(f"{name} looks odd", stacklevel=1)
    try:
        raise OSError(2, name)
    except OSError as error:
        logging.getLogger("library").exception("It failed: %r", error)


@agent()
def noisy(name: str) -> None:
    make_noise(name)
    gc.collect()
