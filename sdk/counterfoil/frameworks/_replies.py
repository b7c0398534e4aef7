"""Names each model call, so that a replay finds its reply even if the prompt has changed.

A call is named by its agent, what the user last said, the call that it follows, and a count. The
system prompt and the tools are no part of that, so they may change freely. Two cases need a look
at the recorded prompts:

- Calls that run side by side may differ only in their counts, and may come in another order.
- The user's message may come from a template that has been reworded. Then the call has no record,
  just as a new call has none. So it waits until the code can get no further, and only then takes
  the name of the most similar call that nobody has made again.
"""

import itertools
import json
import re
import threading
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from counterfoil._runtime import calls
from counterfoil._runtime.call_queue import CATCH_UP
from counterfoil._runtime.context import Branch, hashed_name
from counterfoil.frameworks import _runs
from counterfoil.protocol import prompts

Json = dict[str, Any]


@dataclass(eq=False)
class ModelCall:
    """What a call is named by."""

    parent_call: str
    agent: str
    user_said: Any
    follows: str | None
    ordinals: tuple[int, ...]
    prompt: Json

    def name(self, user_said: Any, count: int) -> str:
        parts = [self.parent_call, self.agent, user_said, self.follows, *self.ordinals]
        return f"{_text(parts)}{count}"

    @cached_property
    def summary(self) -> Json:
        return prompts.summary(calls.encode("A guarded model", self.prompt)) or {}


class _Names:
    """The names that one execution has given out. Recorded calls are keyed by hashed name."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.taken: dict[str, ModelCall] = {}
        self.reworded: dict[str, Any] = {}
        """For a user's message, the wording under which its calls were first recorded."""
        self.waiting: dict[ModelCall, list[Any]] = {}
        """Calls that have no record, each with the recorded messages that it may have replaced."""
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
    while True:
        said = names.reworded.get(_text(call.user_said), call.user_said)
        if not branch.execution.scheduler.is_behind():
            _check_not_taken(branch, names, call, said)
            return names.take(call, said, [])
        free = names.free(call, said, names.recorded(branch, with_prompts=False))
        if len(free) == 1 and 1 in free:
            return names.take(call, said, [])
        recorded = names.recorded(branch, with_prompts=True)
        if call.summary.get("whole") not in (
            (recorded[n] or {}).get("whole") for n in free.values()
        ):
            _check_not_taken(branch, names, call, said)
        if free or not (earlier := _earlier_wordings(names, call, recorded)):
            return names.take(call, said, _best_first(call, free, recorded))
        names.waiting[call] = earlier
        try:
            waiting = _runs.side_branch(branch, f"catch up {id(call)}")
            caught_up = _runs.operate(waiting, CATCH_UP, later=is_async)
            if is_async:
                await caught_up
            if branch.execution.scheduler.is_behind():
                _reword_if_closest(names, call, recorded)
        finally:
            names.waiting.pop(call, None)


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
    """The recorded messages, like this call's, with which it would have a reply."""
    unused = (each["user"] for name, each in recorded.items() if each and name not in names.taken)
    return [
        said
        for said in {_text(said): said for said in unused}.values()
        if names.free(call, said, recorded) and is_rewording(call.user_said, said)
    ]


def _reword_if_closest(names: _Names, call: ModelCall, recorded: Json) -> None:
    """Of all the calls that wait, only the one with the closest match takes it."""
    pairs = [
        (_similarity(each.user_said, said), each is call, said)
        for each, wordings in list(names.waiting.items())
        for said in wordings
        if names.free(each, said, recorded)
    ]
    _, is_ours, said = max(pairs, key=lambda pair: pair[:2], default=(0, False, None))
    if is_ours:
        names.reworded[_text(call.user_said)] = said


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
            branch.execution.scheduler.cannot_read(
                f"{branch.execution.continuation}/{name}/1",
                "A new model call came first and was given this reply. If a deploy added that "
                "call, put it under cf.patched(). If the two run side by side, give their agents "
                "different names.",
            )


def is_rewording(one: Any, other: Any) -> bool:
    """Whether two messages may come from two versions of a template, filled with the same data.

    However a template changes, its data stays. That is either most of the shorter message, or has
    the same numbers and ids. Other data in one template cannot be told from an edit, so the server
    also checks the effects that follow, in `workers.engine.drift`.
    """
    shorter, longer = sorted((set(_words(one)), set(_words(other))), key=len)
    ids = {word for word in shorter if any(map(str.isdigit, word))}
    return 2 * len(shorter & longer) >= len(shorter) or (bool(ids) and ids <= longer)


def _similarity(one: Any, other: Any) -> float:
    return SequenceMatcher(None, _words(one), _words(other)).ratio()


def _words(said: Any) -> list[str]:
    """Each character of a script that has no spaces, such as Chinese, counts as a word."""
    text = said if isinstance(said, str) else json.dumps(said, default=str, ensure_ascii=False)
    return re.findall(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\w", text.casefold())


def _text(value: Any) -> str:
    return json.dumps(value, default=str, sort_keys=True)
