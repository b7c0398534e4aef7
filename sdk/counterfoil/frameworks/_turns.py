"""Records a model's turns, and gives them and their tool calls addresses that replay finds again.

Frameworks start threads and tasks in no fixed order, so each call gets a named branch. A turn is
named by its agent, what the user last said and the turn that it follows. A tool call is named by
its turn, its tool and its place in the reply. Neither name holds an id that a model minted, so a
fork that asks the model again still meets the effects that it inherited.
"""

import json
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from counterfoil._definitions.step import Model
from counterfoil._errors import MisplacedCall
from counterfoil._results import token_counts
from counterfoil._runtime.context import Branch, current_branch, inside, place
from counterfoil._runtime.loop import running, serving
from counterfoil.frameworks import _runs

Json = dict[str, Any]

is_sending: ContextVar[bool] = ContextVar("counterfoil_is_sending", default=False)
"""True inside a call that is being recorded, where a model that wraps another passes it on."""


@dataclass
class Asked:
    """A tool call that a recorded reply asked for."""

    turn: str
    name: str
    branch: Branch
    arguments: Any
    """As the model gave them."""
    guard: Any
    """The one that recorded the reply."""
    is_old: bool
    """Counterfoil 0.1 recorded the reply, and so perhaps the call, with no step of validation."""
    running: bool = False
    ended: list[tuple[Json, Any]] = field(default_factory=list)
    """Arguments, and what came of them, for a framework that makes one call twice."""
    validated: list[Json] = field(default_factory=list)
    """Each set of arguments that has been through a step of validation."""


class _Book:
    """What one pass through an agent has seen of its models."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.turns: Counter[str] = Counter()
        self.ids: set[str] = set()
        self.asked: dict[str, Asked] = {}


def _book(branch: Branch) -> _Book:
    book: _Book = branch.execution.framework_state.setdefault(_Book, _Book())
    return book


def message(role: str, content: Any, calls: Iterable[tuple[Any, str, Any]] = ()) -> Json:
    """In the form of chat completions, which the console shows. A call is (id, name, arguments)."""
    wanted = [{"id": id, "name": name, "arguments": given} for id, name, given in calls]
    return {"role": role, "content": content} | ({"tool_calls": wanted} if wanted else {})


def result(id: str, content: Any) -> Json:
    return {"role": "tool", "content": content, "tool_call_id": id}


def reply(said: Json, usage: object, model: object, native: Any) -> Json:
    """`native` is what the framework's own reply is rebuilt from. `model` is its name, if known."""
    used = token_counts.as_json(usage, model)
    return {"message": said, **used, "native": native, "at": datetime.now(UTC).isoformat()}


def all_asked(branch: Branch) -> dict[str, Asked]:
    """The tool calls that this pass's replies asked for, by their ids."""
    return _book(branch).asked


def asked(id: str | None, tool: str) -> Asked:
    if found := _book(current_branch(f"Tool {tool}")).asked.get(id or ""):
        return found
    raise MisplacedCall(
        f"No recorded reply asked for this call of {tool}, so it could not be found again after a "
        "crash, and it did not run. Guard the model as well as its tools."
    )


class Turn:
    """One call of a model. `messages` must hold nothing that differs on replay."""

    def __init__(
        self,
        guard: object,
        define: Callable[[Callable[..., Any]], Model[..., Any]],
        agent: str,
        messages: Sequence[Json],
        tools: Iterable[str],
    ) -> None:
        self._define, self._prompt = define, {"messages": list(messages), "tools": sorted(tools)}
        self._guard = guard
        self._parent = current_branch("A guarded model")
        self._book = book = _book(self._parent)
        ids = [call["id"] for said in messages for call in said.get("tool_calls", ())]
        heard = next((m["content"] for m in reversed(messages) if m["role"] == "user"), None)
        twins = _runs.twins(self._parent)
        with book.lock:
            book.ids.update(ids)
            follows = book.asked[ids[-1]].turn if ids and ids[-1] in book.asked else None
            parts = [_runs.within.get(), agent, heard, follows, *twins]
            name = json.dumps(parts, default=str, sort_keys=True)
            book.turns[name] += 1
            self._branch = self._parent.named(f"{name}{book.turns[name]}")

    def unique(self, id: str | None) -> str:
        """Some providers number their calls afresh in each reply. Others give them no id."""
        with self._book.lock:
            if not id or id in self._book.ids:
                id = secrets.token_hex(5)[:9]  # The one length that every provider takes.
            self._book.ids.add(id)
        return id

    def take(self, send: Callable[[], Json]) -> Any:
        """The native form of the reply, from the ledger if it has one."""

        def marked() -> Json:
            is_sending.set(True)  # This runs in a copy of the context.
            return send()

        carry = carrying(marked)
        with inside(self._branch):
            return self._heard(self._define(lambda messages, tools: carry())(**self._prompt))

    async def take_async(self, send: Callable[[], Any]) -> Any:
        async def marked() -> Any:
            is_sending.set(True)
            return await send()

        carry = carrying_async(marked)

        async def ask(messages: object, tools: object) -> Any:
            return await carry()

        with inside(self._branch):
            return self._heard(await self._define(ask)(**self._prompt))

    def _heard(self, reply: Json) -> Any:
        turn, seen = self._branch.name, Counter[str]()
        is_old = "at" not in reply
        _runs.heard(self._parent, None if is_old else datetime.fromisoformat(reply["at"]))
        for call in reply["message"].get("tool_calls", ()):
            seen[call["name"]] += 1
            branch = self._parent.named(f"{turn}/{call['name']}/{seen[call['name']]}")
            branch.reply, branch.note = self._branch.reply, None
            with self._book.lock:
                self._book.ids.add(call["id"])
                self._book.asked[call["id"]] = Asked(
                    turn, call["name"], branch, call["arguments"], self._guard, is_old
                )
        return reply["native"]


def _carrier() -> Callable[[], Any]:
    """Frameworks keep their run in context variables, which the thread doing the work may lack."""
    theirs = copy_context()

    def context() -> Any:
        both = theirs.copy()
        both.run(place.set, place.get())
        both.run(serving.set, serving.get())
        return both

    return context


def carrying(function: Callable[..., Any]) -> Callable[..., Any]:
    context = _carrier()
    return lambda *args: context().run(function, *args)


def carrying_async(function: Callable[..., Any]) -> Callable[..., Any]:
    context = _carrier()

    async def run(*args: Any) -> Any:
        loop = running()
        assert loop
        return await loop.create_task(function(*args), context=context())

    return run
