"""A program that follows the first release's manual. It is run with that release's SDK.

Its arguments are an agent's name and one of `WAYS`. Each effect is a line in books.txt.
"""

import asyncio
import os
import signal
import sys
from decimal import Decimal
from pathlib import Path

import counterfoil as cf

BOOKS = Path("books.txt")
agent, way = sys.argv[1:]


def write(line: str) -> str:
    with BOOKS.open("a") as books:
        print(line, file=books)
    return line


pay = cf.tool(name=f"pay_{agent}")(write)
keyed = cf.tool(name=f"keyed_{agent}", key="{line}")(write)
gated = cf.tool(name=f"gated_{agent}", approval=cf.Approval())(write)


@cf.tool(name=f"dying_{agent}")
def dying(line: str) -> str:
    write(line)
    return os.kill(os.getpid(), signal.SIGKILL)


@dying.readback
def find(line: str):
    return cf.Found(line) if line in BOOKS.read_text().splitlines() else cf.Absent()


@cf.tool(name=f"refused_{agent}", secret="pin")
def refused(pin: str) -> str:
    raise cf.NotExecuted("The card was declined.")


@cf.tool(name=f"later_{agent}")
async def pay_async(line: str) -> str:
    return write(line)


@cf.step
def price() -> Decimal:
    return Decimal("19.90")


@cf.model
def chat(messages: list[str]) -> str:
    return f"Reply {len(messages)}."


def many_kinds_of_call():
    cf.case(title="A case", stage="open", subjects="reader@example.org")
    cf.memory.set("price", price())
    cf.sleep(0.1)
    try:
        refused("4321")
    except cf.NotExecuted:
        return [str(cf.memory.get("price")), chat(["Hello."]), keyed("once"), keyed("once")]


async def both():
    return await asyncio.gather(pay_async("left"), pay_async("right"))


WAYS = {
    "calls": many_kinds_of_call,
    "together": lambda: asyncio.run(both()),
    "approval": lambda: gated("approved"),
    "crash": lambda: dying("found"),
    "signal": lambda: cf.wait_for_signal("go").value,
}

assert "sdk.zip" in cf.__file__
client = cf.Client(os.environ["URL"], os.environ["TOKEN"])
with client.task(agent, key=way) as task:
    pay("before")
    task.result = WAYS[way]()
    pay("after")
