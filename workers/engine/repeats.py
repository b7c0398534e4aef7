"""Counts the calls in a row that brought an agent nothing new."""

from collections import deque
from collections.abc import Mapping
from datetime import timedelta

from ledger.format import facts as f
from ledger.format.events import Event

REMEMBERED = 32
"""A loop round up to this many different calls is noticed."""

_PATIENT = timedelta(seconds=1)
_NEWS = f.QuestionAnswered | f.TaskResumed | f.TaskRetried | f.ChildrenJoined
_NEITHER = f.ValueRecorded | f.CallInherited | f.QuestionAsked | f.ChildrenAwaited


class LoopDetector:
    def __init__(self) -> None:
        self.count = 0
        self.name = ""
        """The call that was last repeated."""
        self._recent: deque[int] = deque(maxlen=REMEMBERED)

    def note(self, event: Event, stored: Mapping[str, bytes]) -> None:
        facts = event.facts
        if isinstance(facts, f.TimerStarted | f.SignalAwaited):
            if facts.until is None or facts.until - event.header.at >= _PATIENT:
                self.count = 0  # Polling with a pause between is waiting, not looping.
        elif isinstance(facts, f.SignalsTaken):
            self.count = 0 if facts.ids else self.count
        elif isinstance(facts, _NEWS):
            self.count = 0
        elif isinstance(facts, f.CallFacts | f.IntentCreated) and not isinstance(facts, _NEITHER):
            self._note_call(facts, stored)

    def _note_call(self, facts: f.CallFacts | f.IntentCreated, stored: Mapping[str, bytes]) -> None:
        is_timer = "+" in facts.address  # asyncio's own, which may tick beside a long call.
        if is_timer or "arguments" not in facts.parts or getattr(facts, "retry_at", None):
            return
        name = facts.tool if isinstance(facts, f.IntentCreated) else facts.name
        mark = hash((name, *(stored.get(facts.parts.get(n, "")) for n in ("arguments", "result"))))
        if mark in self._recent:
            self.count, self.name = self.count + 1, name
            return
        self._recent.append(mark)
        if not isinstance(facts, f.ModelReplied):  # A model in a rut still words it anew.
            self.count = 0
