"""The campaign's agents. Each pays the lines of an order, and returns what it was told of each."""

import asyncio
import functools
import os
import time
from collections.abc import Callable
from typing import Any

import httpx

import counterfoil as cf
from benchmarks.chaos import terms
from counterfoil import http

Lines = list[tuple[str, str]]
"""Each is a tool's name and a line's."""
Told = dict[str, str | None]
"""For each line its receipt, or None if the agent was told that nothing was paid."""

TIMEOUT = float(os.environ.get("CHAOS_TIMEOUT", terms.TIMEOUT))
# The target closes each connection, so forked children share none. It speaks no TLS.
target = httpx.Client(
    base_url=os.environ["CHAOS_TARGET"],
    timeout=2 * TIMEOUT,
    limits=httpx.Limits(max_connections=None),
    trust_env=False,
    verify=False,
)


def send(tool: str, line: str, amount: int) -> str:
    call = cf.current_call()
    body = {"tool": tool, "line": line, "amount": amount, "key": call.key, "attempt": call.attempt}
    while True:  # The target may ask for it again, having frozen this process just before it sends.
        sender = {"pid": os.getpid(), "clock": time.time()}
        if receipt := http.request("POST", "/pay", client=target, json=body | sender).json():
            return str(receipt)


def find(line: str) -> cf.Found | cf.Absent:
    receipt = target.post("/find", json={"key": cf.current_call().key}).raise_for_status().json()
    return cf.Found(receipt) if receipt else cf.Absent()


def tool(name: str, *, readback: bool = False, **options: Any) -> Any:
    def pay(line: str, amount: int) -> str:
        return send(name, line, amount)

    if name in terms.QUORUM:
        options["approval"] = cf.Approval(quorum=terms.QUORUM[name])
    made = declare(name=name, idempotent=name in terms.HONOURS_KEY, **options)(pay)
    if readback:
        made.readback(find)
    return made


declare = functools.partial(
    cf.tool, timeout=TIMEOUT, settle=terms.SETTLE, retry=cf.Retry(5, delay=0.1)
)
TOOLS: dict[str, Callable[[str, int], Any]] = {
    **{name: tool(name) for name in ("plain", "gated", "gated_twice", *terms.HONOURS_KEY)},
    **{name: tool(name, readback=True) for name in ("readback", "gated_readback")},
    "keyed": tool("keyed", key="{line}", readback=True),
    "undoable": (undoable := tool("undoable")),
}


@undoable.compensate
@declare
def undo(line: str, amount: int) -> str:
    return send("undo", f"{line}/undo", -amount)


@declare
async def awaited(line: str, amount: int) -> str:
    return await asyncio.to_thread(send, "awaited", line, amount)


@declare
def unanswered(line: str, amount: int) -> str:
    send("unanswered", line, amount)
    raise ConnectionResetError("This tool never gets its reply.")


TOOLS["unanswered"] = unanswered
awaited.readback(find)


@cf.step
def quote(line: str) -> int:
    """Another amount each time that it runs, so a result that was not kept would show."""
    return 100 + int.from_bytes(os.urandom(2))


def pay(name: str, line: str) -> str | None:
    try:
        return str(TOOLS[name](line, 100 if name == "keyed" else quote(line)))
    except (cf.Rejected, cf.NotExecuted):
        return None


@cf.agent
def in_turn(lines: Lines) -> Told:
    return {line: pay(name, line) for name, line in lines}


@cf.agent
def side_by_side(lines: Lines) -> Told:
    receipts = cf.parallel(*(functools.partial(pay, name, line) for name, line in lines))
    return {line: receipt for (_, line), receipt in zip(lines, receipts, strict=True)}


@cf.agent
async def gathered(lines: Lines) -> Told:
    async def one(line: str) -> tuple[str, str | None]:
        try:
            return line, await awaited(line, 100)
        except cf.NotExecuted:
            return line, None

    return dict(await asyncio.gather(*(one(line) for _, line in lines)))


@cf.agent
def parent(lines: Lines) -> Told:
    results = cf.join([cf.spawn(in_turn, lines=[line]) for line in lines])
    return {line: receipt for result in results for line, receipt in result.items()}


@cf.agent
def patient(lines: Lines, told: Told | None = None) -> Any:
    """A line, a durable timer and a continuation, in turn."""
    (name, line), *rest = lines
    told = {**(told or {}), line: pay(name, line)}
    if not rest:
        return told
    cf.sleep(1.2)
    return cf.Continue(lines=rest, told=told)
