"""Keeps a replayed run of AutoGen's from adding itself to its own saved state again.

The application loads and saves the state itself. If it does that in plain code, and the task is
replayed after the save, the state that it loads already has the turn. So each `save_state` records
what had been loaded, and a mark of what was saved. A replay that loads a state with that mark gets
the earlier one, and its `save_state` gives the newer one back unchanged.
"""

import json
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.teams import BaseGroupChat

from counterfoil._runtime.context import Branch, hashed_name
from counterfoil._variables import setting
from counterfoil.frameworks import _runs
from counterfoil.frameworks._conversations import ConversationTurn, Json
from counterfoil.frameworks._patches import wraps_method, wraps_overrides

_TRANSCRIPTS = ("messages", "message_thread")
_is_nested: ContextVar[bool] = ContextVar("counterfoil_is_nested", default=False)
"""True while a team loads or saves the states of its members."""


class _State:
    """What one execution knows of the state of an agent or a team."""

    def __init__(self, branch: Branch, name: str) -> None:
        self.execution, self.saves = branch.execution, 0
        self.turn = ConversationTurn(branch, "autogen", name, writes=True)
        self.loaded: Json | None = None
        self.stored: Json | None = None
        """The state that the application's store has, if that is ahead of the replay."""


def _state_of(owner: Any) -> _State | None:
    if (branch := _runs.agent_code()) is None or _is_nested.get():
        return None
    state: _State | None = vars(owner).get("_counterfoil_state")
    if state is None or state.execution is not branch.execution:
        state = vars(owner)["_counterfoil_state"] = _State(branch, owner.name)
    return state


async def _load(load: Any, owner: Any, state: Any) -> None:
    if (known := _state_of(owner)) is None:
        await load(owner, state)
        return
    known.loaded, known.stored = state, None
    saved = known.turn.recall("saved", known.saves + 1)
    if saved and _has(state, saved["marks"]):
        known.loaded, known.stored = saved["loaded"], state
    if known.loaded is not None:
        with setting(_is_nested, True):
            await load(owner, known.loaded)


async def _save(save: Any, owner: Any) -> Any:
    if (known := _state_of(owner)) is None:
        return await save(owner)
    with setting(_is_nested, True):
        state = await save(owner)
    known.saves += 1
    saved = known.turn.recall("saved", known.saves)
    if saved and known.stored and _has(known.stored, saved["marks"]):
        return known.stored
    marks = {path: [len(items), _digest(items)] for path, items in _transcripts(state) if items}
    if saved is None:
        known.turn.record({"loaded": known.loaded, "marks": marks}, "saved", known.saves)
    return state


def _has(state: Any, marks: Json) -> bool:
    """Whether each transcript in the state begins as the saved one did."""
    found = dict(_transcripts(state))
    return bool(marks) and all(
        _digest(found.get(path, [])[:length]) == digest for path, (length, digest) in marks.items()
    )


def _transcripts(state: Any, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    for name, value in state.items() if isinstance(state, dict) else ():
        if name in _TRANSCRIPTS and isinstance(value, list):
            yield f"{path}/{name}", value
        else:
            yield from _transcripts(value, f"{path}/{name}")


def _digest(messages: list[Any]) -> str:
    """Use only what a message says, since a store may write its time in another form."""
    said = [each.get("content") if isinstance(each, dict) else each for each in messages]
    return hashed_name(json.dumps(said, sort_keys=True, default=str))


def install() -> None:
    wraps_overrides(BaseChatAgent, "load_state")(_load)
    wraps_overrides(BaseChatAgent, "save_state")(_save)
    wraps_method(BaseGroupChat, "load_state")(_load)
    wraps_method(BaseGroupChat, "save_state")(_save)
