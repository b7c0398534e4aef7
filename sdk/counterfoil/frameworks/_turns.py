"""Records a model's turns, and gives them and their tool calls addresses that are stable on replay.

Frameworks start threads and tasks in no fixed order, so each call gets a named branch. A turn is
named by `_replies`. A tool call is named by its turn, its tool and its place in the reply. Neither
name contains an id that a model made up, so a fork that asks the model again still matches the
effects that it inherited.
"""

import asyncio
import secrets
import threading
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from counterfoil._definitions.step import Model
from counterfoil._errors import MisplacedCall
from counterfoil._results import token_counts
from counterfoil._runtime.context import Branch, current_branch, inside, place
from counterfoil._runtime.loop import running, serving
from counterfoil._variables import setting
from counterfoil.frameworks import _replies, _runs
from counterfoil.frameworks._conversations import run_now

Json = dict[str, Any]

UNGUARDED = "stray"
"""The agent's name for a model call that has no guard. It is hashed into recorded addresses."""

is_sending: ContextVar[bool] = ContextVar("counterfoil_is_sending", default=False)
"""True inside a model call that is being recorded, so that a nested wrapper does not record it."""


@dataclass
class RequestedCall:
    """A tool call that a recorded reply asked for."""

    turn: str
    name: str
    branch: Branch
    raw_arguments: Any
    recorded_by: Any
    """The guard that recorded the reply."""
    is_old: bool
    """Counterfoil 0.1 recorded the reply, so the call may be recorded without a validation step."""
    offered: Sequence[str]
    """The names of the tools that the model was offered."""
    running: bool = False
    ended: list[tuple[Json, Any]] = field(default_factory=list)
    """Pairs of arguments and result, for a framework that makes the same call twice."""
    validated: list[Json] = field(default_factory=list)
    """Each set of arguments that has been through a validation step."""


@dataclass
class RecordedReply:
    native: Any


class _TurnState:
    """What one execution of the task's code has seen of its models."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.ids: set[str] = set()
        self.requested: dict[str, RequestedCall] = {}


def _state(branch: Branch) -> _TurnState:
    state: _TurnState = branch.execution.framework_state.setdefault(_TurnState, _TurnState())
    return state


def message(role: str, content: Any, calls: Iterable[tuple[Any, str, Any]] = ()) -> Json:
    """Use the chat-completions form, which the console shows. A call is (id, name, arguments)."""
    wanted = [{"id": id, "name": name, "arguments": given} for id, name, given in calls]
    return {"role": role, "content": content} | ({"tool_calls": wanted} if wanted else {})


def result(id: str, content: Any) -> Json:
    return {"role": "tool", "content": content, "tool_call_id": id}


def reply(said: Json, usage: object, model: object, native: Any) -> Json:
    """Build a model step's result. The framework's own reply is rebuilt from `native`."""
    used = token_counts.as_json(usage, model)
    return {"message": said, **used, "native": native, "at": datetime.now(UTC).isoformat()}


def all_requested(branch: Branch) -> dict[str, RequestedCall]:
    """Return the tool calls that the recorded replies have asked for so far, by id."""
    return _state(branch).requested


def requested(id: str | None, tool: str) -> RequestedCall:
    if found := _state(current_branch(f"Tool {tool}")).requested.get(id or ""):
        return found
    raise MisplacedCall(
        f"No recorded reply asked for this call of {tool}, so it could not be found again after a "
        "crash, and it did not run. Guard the model as well as its tools."
    )


class ModelTurn:
    """One call of a model. `messages` must hold nothing that differs on replay."""

    def __init__(
        self,
        guard: object,
        define: Callable[[Callable[..., Any]], Model[..., Any]],
        agent: str,
        messages: Sequence[Json],
        tools: Iterable[str],
    ) -> None:
        self._define, self._tools = define, sorted(tools)
        self._prompt = {"messages": list(messages), "tools": self._tools}
        self._guard, self._parent = guard, current_branch("A guarded model")
        self._state = state = _state(self._parent)
        ids = [call["id"] for said in messages for call in said.get("tool_calls", ())]
        user_said = next((m["content"] for m in reversed(messages) if m["role"] == "user"), None)
        ordinals = _runs.ordinals(self._parent)
        with state.lock:
            state.ids.update(ids)
            follows = state.requested[ids[-1]].turn if ids and ids[-1] in state.requested else None
        self._call = _replies.ModelCall(
            _runs.parent_call.get(), agent, user_said, follows, ordinals, self._prompt
        )

    async def _find_branch(self, *, is_async: bool) -> None:
        name = await _replies.name_for(self._parent, self._call, is_async=is_async)
        self._branch = self._parent.named(name)

    def unique_id(self, id: str | None) -> str:
        """Replace a tool call's id if it is missing or repeated, as it is with some providers."""
        with self._state.lock:
            if not id or id in self._state.ids:
                id = secrets.token_hex(5)[:9]  # The one length that every provider takes.
            self._state.ids.add(id)
        return id

    def take(self, send: Callable[[], Json]) -> Any:
        """Return the reply's native form: from the ledger if it is there, or else from `send`."""
        with setting(is_sending, True):
            bound_send = bind_context(send)
        run_now(self._find_branch(is_async=False))
        with inside(self._branch):
            step = self._define(lambda messages, tools: bound_send())
            return self._register_reply(step(**self._prompt))

    async def take_async(self, send: Callable[[], Any]) -> Any:
        async def ask(messages: object, tools: object) -> Any:
            return await bound_send()

        with setting(is_sending, True):
            bound_send = bind_context_async(send)
        await self._find_branch(is_async=True)
        with inside(self._branch):
            return self._register_reply(await self._define(ask)(**self._prompt))

    async def stream(self, send: Callable[[Callable[[Any], None]], Any]) -> AsyncGenerator[Any]:
        """Yield the events that `send` passes to its argument, and then the `RecordedReply`.

        On replay `send` does not run, so that is all that comes.
        """
        events: asyncio.Queue[Any] = asyncio.Queue()
        with inside(_runs.side_branch(self._parent, "stream")):  # The task must move no other.
            call = asyncio.create_task(self.take_async(lambda: send(events.put_nowait)))
        call.add_done_callback(events.put_nowait)
        try:
            while (event := await events.get()) is not call:
                yield event
            yield RecordedReply(await call)
        finally:
            call.cancel()

    def _register_reply(self, reply: Json) -> Any:
        turn, seen = self._branch.name, Counter[str]()
        is_old, offered = "at" not in reply, self._tools
        _runs.note_reply(self._parent, None if is_old else datetime.fromisoformat(reply["at"]))
        for call in reply["message"].get("tool_calls", ()):
            seen[call["name"]] += 1
            branch = self._parent.named(f"{turn}/{call['name']}/{seen[call['name']]}")
            branch.reply, branch.note = self._branch.reply, None
            with self._state.lock:
                self._state.ids.add(call["id"])
                self._state.requested[call["id"]] = RequestedCall(
                    turn, call["name"], branch, call["arguments"], self._guard, is_old, offered
                )
        return reply["native"]


def _with_our_place(theirs: Context) -> Context:
    merged = theirs.copy()
    merged.run(place.set, place.get())
    merged.run(serving.set, serving.get())
    return merged


def bind_context(function: Callable[..., Any]) -> Callable[..., Any]:
    """Bind the caller's context variables, where frameworks keep their run, for another thread."""
    theirs = copy_context()
    return lambda *args: _with_our_place(theirs).run(function, *args)


def bind_context_async(function: Callable[..., Any]) -> Callable[..., Any]:
    theirs = copy_context()

    async def run(*args: Any) -> Any:
        loop = running()
        assert loop
        return await loop.create_task(function(*args), context=_with_our_place(theirs))

    return run
