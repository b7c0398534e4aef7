"""The tools and steps that programs call, and the agents that run programs as tasks.

A few agents serve all programs, since publishing thousands would take longer than running them.
A worker runs one task at a time, and says with `serve` which run the task belongs to.
"""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import counterfoil as cf
from benchmarks.programs import shapes
from benchmarks.programs.target import Account, Target

HOUR = 3600

holding_up: set[str] = set()
"""The slow steps that may not end yet."""
_target: Target
_account: Account


def serve(target: Target, account: Account) -> None:
    global _target, _account
    _target, _account = target, account


def agent_name(is_async: bool, compensates: bool) -> str:
    return ("async" if is_async else "sync") + ("_compensating" if compensates else "")


@functools.lru_cache(maxsize=4096)
def compiled(source: str) -> CodeType:
    return compile(source, "<program>", "exec")


def _act(name: str) -> str:
    _target.cross(_account)
    if name in _account.down:
        raise cf.NotExecuted(f"{name} is down.")
    receipt = _target.act(_account, name, cf.current_call().key)
    _target.cross(_account)
    return receipt


@cf.tool(name="undo")
def _undo(name: str, result: str) -> str:
    _target.cross(_account)
    _target.write("entry", _account.run, True, name, result, cf.current_call().key)
    _target.cross(_account)
    return result


def _export(name: str) -> Any:
    _act(name)
    return object()


def _check(name: str) -> None:
    _target.cross(_account)
    if name in _account.down:
        raise ConnectionError(f"{name} is down.")


@cf.step(retry=1)
async def slow(name: str) -> None:
    while name in holding_up:
        await asyncio.sleep(0.005)


@contextlib.contextmanager
def held_up(name: str) -> Iterator[None]:
    holding_up.add(name)
    try:
        yield
    finally:
        holding_up.discard(name)


def _define(is_async: bool) -> None:
    def declare(decorator: Any, title: str, body: Callable[[str], Any], **options: Any) -> Any:
        def plain(name: str) -> Any:
            return body(name)

        async def awaited(name: str) -> Any:
            return body(name)

        title += "_async" if is_async else ""
        return decorator(name=title, **options)(awaited if is_async else plain)

    def spawn(function: Callable[..., Any]) -> cf.Child:
        return cf.spawn(agent_name(is_async, False), function=function.__name__, seen=[])

    names = {
        "pay": declare(cf.tool, "pay", _act),
        "reserve": declare(cf.tool, "reserve", _act),
        "book": declare(cf.tool, "book", _act, key=lambda name: f"{_account.run} {name}"),
        "send": declare(cf.tool, "send", _act, approval=cf.Approval()),
        "export": declare(cf.tool, "export", _export),
        "check": declare(cf.step, "check", _check, retry=1),
        "members": declare(cf.step, "members", shapes.members_of),
    }
    for tool in shapes.UNDOABLE:
        names[tool].compensate(_undo)
    names |= {"cf": cf, "asyncio": asyncio, "HOUR": HOUR}
    names |= {"spawn": spawn, "slow": slow, "held_up": held_up}

    def plain(function: str, seen: list[str]) -> Any:
        exec(compiled(_account.source), program := dict(names))
        return program[function](seen)

    async def awaited(function: str, seen: list[str]) -> Any:
        return await plain(function, seen)

    for compensates in (False, True):
        define = cf.agent(name=agent_name(is_async, compensates), compensate_on_failure=compensates)
        define(awaited if is_async else plain)


_define(is_async=False)
_define(is_async=True)
AGENTS = [agent_name(*kind) for kind in itertools.product((False, True), repeat=2)]
