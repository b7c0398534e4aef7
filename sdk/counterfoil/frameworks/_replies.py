"""Names each model call, so that a replay finds its reply even if the prompt has changed.

A call is named by its agent, what the user last said, the call that it follows, and a count. The
system prompt and the tools are no part of that, so they may change freely. Two cases need a look
at the recorded prompts:

- Calls that run side by side may differ only in their counts, and may come in another order.
- The user's message may come from a template that has been reworded. Then the call has no record,
  just as a new call has none. So it waits until the code can get no further, and only then takes
  the name of the recorded call in its place, which nobody has made again. How much the wording has
  changed does not matter. If several calls wait, each must show by its data which reply is its own.
"""

import itertools
import json
import threading
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, NoReturn

from counterfoil._runtime import calls
from counterfoil._runtime.call_queue import CATCH_UP
from counterfoil._runtime.context import Branch, hashed_name
from counterfoil.frameworks import _runs
from counterfoil.protocol import prompts

Json = dict[str, Any]

_CAME_FIRST = (
    "A new model call came first and was given this reply. If a deploy added that call, put it "
    "under cf.patched(). If the two run side by side, give their agents different names."
)


@dataclass(eq=False)
class ModelCall:
    """What a call is named by."""

    parent_call: str
    agent: str
    user_said: Any
    follows: str | None
    ordinals: tuple[int, ...]
    prompt: Json
    reworded_name: str | None = None
    """The name that it was given while it waited."""

    def name(self, user_said: Any, count: int) -> str:
        parts = [self.parent_call, self.agent, user_said, self.follows, *self.ordinals]
        return f"{_text(parts)}{count}"

    @cached_property
    def summary(self) -> Json:
        return prompts.summary(calls.encode("A guarded model", self.prompt)) or {}


class _Names:
    """The names that one execution has given out. Recorded calls are keyed by hashed name."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.taken: dict[str, ModelCall] = {}
        self.reworded: dict[str, Any] = {}
        """For a user's message, the wording under which its calls were first recorded."""
        self.waiting: dict[ModelCall, None] = {}
        """Calls that have no record, but may be recorded with another message."""
        self.listings: dict[bool, Json] = {}

    def recorded(self, branch: Branch, *, with_prompts: bool) -> Json:
        if with_prompts not in self.listings:
            # Threads may ask at the same time, and each open call needs an address of its own.
            asking = _runs.side_branch(branch, f"model calls {threading.get_ident()}")
            found = _runs.operate(asking, "model_calls", None, {"prompts": with_prompts}) or {}
            self.listings[with_prompts] = {a.split("/")[1]: each for a, each in found.items()}
        return self.listings[with_prompts]

    def take(self, call: ModelCall, user_said: Any, preferred: list[int]) -> str:
        with self.lock:
            if call.reworded_name:  # Another thread has just given it one.
                return call.reworded_name
            self.waiting.pop(call, None)
            names = (
                call.name(user_said, n) for n in itertools.chain(preferred, itertools.count(1))
            )
            name = next(name for name in names if hashed_name(name) not in self.taken)
            self.taken[hashed_name(name)] = call
            return name

    def free(self, call: ModelCall, user_said: Any, recorded: Json) -> dict[int, str]:
        """The recorded calls of this name that nobody has taken, by count."""
        names = (hashed_name(call.name(user_said, count)) for count in itertools.count(1))
        known = itertools.takewhile(lambda name: name in recorded or name in self.taken, names)
        return {n: name for n, name in enumerate(known, 1) if name not in self.taken}


async def name_for(branch: Branch, call: ModelCall, *, is_async: bool) -> str:
    names: _Names = branch.execution.framework_state.setdefault(_Names, _Names())
    _check_not_given_away(branch, names, call)
    try:
        while (name := call.reworded_name or _name_now(branch, names, call)) is None:
            waiting = _runs.side_branch(branch, f"catch up {id(call)}")
            caught_up = _runs.operate(waiting, CATCH_UP, later=is_async)
            if is_async:
                await caught_up
            if branch.execution.scheduler.is_behind():
                _give_out_replies(branch, names, call)
    finally:
        names.waiting.pop(call, None)
    return name


def _name_now(branch: Branch, names: _Names, call: ModelCall) -> str | None:
    """Take a name for the call, or else add it to those that wait."""
    said = names.reworded.get(_text(call.user_said), call.user_said)
    if not branch.execution.scheduler.is_behind():
        _check_not_taken(branch, names, call, said)
        return names.take(call, said, [])
    free = names.free(call, said, names.recorded(branch, with_prompts=False))
    if len(free) == 1 and 1 in free:
        return names.take(call, said, [])
    recorded = names.recorded(branch, with_prompts=True)
    if call.summary.get("whole") not in ((recorded[n] or {}).get("whole") for n in free.values()):
        _check_not_taken(branch, names, call, said)
    if free or not _earlier_wordings(names, call, recorded):
        return names.take(call, said, _best_first(call, free, recorded))
    names.waiting[call] = None
    return None


def _best_first(call: ModelCall, free: dict[int, str], recorded: Json) -> list[int]:
    """Order the counts by how like this prompt theirs are.

    Only calls of one lease are compared. Those of a later one may have had a newer prompt.
    """
    known = {count: recorded[name] for count, name in free.items() if recorded[name]}
    epoch = known[min(known)]["epoch"] if known else None

    def likeness(count: int) -> tuple[bool, bool, float]:
        own, other = call.summary, known[count]
        same_system = _similarity(own["system"], other["system"])
        return own["whole"] == other["whole"], own["history"] == other["history"], same_system

    return sorted((n for n in known if known[n]["epoch"] == epoch), key=likeness, reverse=True)


def _earlier_wordings(names: _Names, call: ModelCall, recorded: Json) -> list[Any]:
    """The recorded messages with which this call would have a reply, in the order of the record."""
    unused = (each["user"] for name, each in recorded.items() if each and name not in names.taken)
    distinct = {_text(said): said for said in unused}.values()
    return [said for said in distinct if names.free(call, said, recorded)]


def _give_out_replies(branch: Branch, names: _Names, call: ModelCall) -> None:
    """Name the calls that wait in the same place as this one, or block the task if none can be."""
    recorded = names.recorded(branch, with_prompts=True)
    with names.lock:
        if call.reworded_name or not (earlier := _earlier_wordings(names, call, recorded)):
            return
        place = call.name(None, 0)
        rivals = [
            c for c in list(names.waiting) if c.name(None, 0) == place and not c.reworded_name
        ]
        messages = list({_text(each.user_said): each.user_said for each in rivals}.values())
        pairs = pair_up(messages, earlier)
        for now, was in pairs:
            names.reworded[_text(now)] = was
            for each in (rival for rival in rivals if rival.user_said == now):
                preferred = _best_first(each, names.free(each, was, recorded), recorded)
                each.reworded_name = names.take(each, was, preferred)
        if pairs:
            return
        unclaimed = next(iter(names.free(call, earlier[0], recorded).values()))
    _block(
        branch,
        unclaimed,
        "Several model calls run side by side with changed messages, and nothing shows which of "
        "them this reply was for. Restore their wording until this task has ended.",
    )


def pair_up(messages: list[Any], recorded: list[Any]) -> list[tuple[Any, Any]]:
    """Pair changed messages with the recorded ones that they replace, where that is clear.

    A template changes, but its data stays. So two belong together if they share a word that no
    other message has. A message that waits alone is simply next in the code's order.
    """
    now, was = _own_words(messages), _own_words(recorded)
    if len(messages) == 1:
        kept = [n for n, words in enumerate(was) if words and words <= now[0]]
        return [(messages[0], recorded[kept[0] if len(kept) == 1 else 0])]
    pairs = [(i, j) for i, one in enumerate(now) for j, other in enumerate(was) if one & other]
    return [
        (messages[i], recorded[j])
        for i, j in pairs
        if sum(i == other_i or j == other_j for other_i, other_j in pairs) == 1
    ]


def _own_words(messages: list[Any]) -> list[set[str]]:
    """For each message, the words that none of the others has."""
    words = [prompts.words(each) for each in messages]
    counts = Counter(word for each in words for word in each)
    return [{word for word in each if counts[word] == 1} for each in words]


def _check_not_given_away(branch: Branch, names: _Names, call: ModelCall) -> None:
    """Block the task if this call's message was taken to have been reworded, and was not."""
    first = hashed_name(call.name(call.user_said, 1))
    if (taker := names.taken.get(first)) is None or taker.user_said == call.user_said:
        return
    if not names.free(call, call.user_said, names.recorded(branch, with_prompts=True)):
        _block(branch, first, _CAME_FIRST)


def _check_not_taken(branch: Branch, names: _Names, call: ModelCall, said: Any) -> None:
    """Block the task if this call's reply has gone to a call with another prompt."""
    first = hashed_name(call.name(said, 1))
    if first not in names.taken or not names.listings.get(False):
        return
    recorded = names.recorded(branch, with_prompts=True)
    for count in itertools.count(1):
        if (taker := names.taken.get(name := hashed_name(call.name(said, count)))) is None:
            return
        whole = (recorded.get(name) or {}).get("whole")
        if whole and call.summary.get("whole") == whole != taker.summary.get("whole"):
            _block(branch, name, _CAME_FIRST)


def _block(branch: Branch, name: str, why: str) -> NoReturn:
    branch.execution.scheduler.cannot_read(f"{branch.execution.continuation}/{name}/1", why)


def _similarity(one: Any, other: Any) -> float:
    return SequenceMatcher(None, _text(one).split(), _text(other).split()).ratio()


def _text(value: Any) -> str:
    return json.dumps(value, default=str, sort_keys=True)
