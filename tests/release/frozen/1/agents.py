"""An agent for each way to wait. Each effect is a line in books.txt, in the current folder."""

import os
import signal
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import counterfoil as cf

BOOKS = Path("books.txt")
FREEZING = "FREEZING" in os.environ
VALUES = {"amount": Decimal("19.90"), "at": datetime(2030, 1, 2, tzinfo=UTC), "mix": (b"\0", {1})}


def write(line: str) -> str:
    with BOOKS.open("a") as books:
        print(line, file=books)
    return line


def write_and_die(line: str) -> str:
    write(line)
    return os.kill(os.getpid(), signal.SIGKILL) if FREEZING else line


def write_and_hang(line: str) -> str:
    write(line)
    return time.sleep(600) if FREEZING else line


pay = cf.tool(name="pay")(write)
held = cf.tool(name="held")(write)
gated = cf.tool(name="gated", approval=cf.Approval(quorum=2))(write)
keyed = cf.tool(name="keyed", key="{line}", approval=cf.Approval())(write)
dying = cf.tool(name="dying")(write_and_die)
hanging = cf.tool(name="hanging", timeout=600)(write_and_hang)
checked = cf.tool(name="checked")(write_and_die)
reserve = cf.tool(name="reserve")(write)
ruled = cf.tool(name="ruled")(write)


@checked.readback
@hanging.readback
def find(line: str):
    return cf.Found(line) if line in BOOKS.read_text().splitlines() else cf.Absent()


@reserve.compensate
@cf.tool(approval=cf.Approval())
def release(line: str) -> str:
    return write(f"undo {line}")


@cf.tool(secret="password", approval=cf.Approval())
def log_in(line: str, password: str) -> str:
    return write(f"{line} with {password}")


@cf.step
def values() -> dict:
    return VALUES


@cf.model
def chat(messages: list[str]) -> str:
    return f"Reply {len(messages)}."


WAYS = {
    "none": lambda line: None,
    "approval": gated,
    "secret": lambda line: log_in(line, "the password"),
    "key": lambda line: keyed("shared"),
    "doubt": dying,
    "readback": checked,
    "rule": ruled,
    "flight": hanging,
    "stop": held,
    "timer": lambda line: cf.sleep(45),
    "signal": lambda line: cf.wait_for_signal("go"),
    "question": lambda line: write(cf.ask("Which line?").value),
    "children": lambda line: cf.join(cf.spawn(case, name="child", way="signal")),
    "turn": lambda line: [cf.publish("lines", {"name": f"turn {n}"}, key="k") for n in (1, 2)],
    "budget": lambda line: [values() for _ in range(20)],
    "undo": lambda line: (reserve(line), cf.wait_for_signal("never")),
}


@cf.agent(budget=cf.Budget(calls=16))
def case(name: str, way: str) -> str:
    cf.case(key=name, title=f"The case of {name}", stage="open", subjects=f"{name}@example.org")
    recorded = values(), chat(["A long message. " * 20, name])
    pay(f"{name} before")
    WAYS[way](name)
    assert recorded == (VALUES, "Reply 2.")
    return pay(f"{name} after")


@cf.agent(subscribe="lines")
def reader(name: str) -> str:
    return case(name, "signal" if name == "turn 1" else "none")


@cf.agent
def counter(left: int) -> str | cf.Continue:
    if left:
        cf.memory.set("left", left)
        return cf.Continue(left=left - 1)
    cf.wait_for_signal("go")
    return pay(f"counter after {cf.memory.get('left')}")


@cf.agent
def ticker(region: str) -> str:
    return region


if __name__ == "__main__":
    client = cf.Client(os.environ["URL"], os.environ["TOKEN"])
    try:
        with client.task("remote", key="remote", wait=False) as task:
            task.result = case("remote", "approval")
    except cf.Pending:
        pass
