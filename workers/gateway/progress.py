"""How far a gateway call has got, read from its task's checked events and from no table."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from counterfoil import ResultNotStored, codec
from counterfoil.protocol import Answer, Raise, Return
from ledger.errors import Conflict
from ledger.format import events, fold
from ledger.format import facts as f
from ledger.format.events import ChainEnd, Damaged, Event
from ledger.format.state import IntentState, State
from ledger.store import keyfile, reading
from workers.engine.replay.matching import Replay

ADDRESS = "0/0/1"
"""The address of the one call that a gateway task makes."""
QUICK = timedelta(seconds=2)
"""A call that ends within this is taken to have been answered, unless an event says otherwise."""

Stage = Literal["running", "waiting", "in_doubt", "done", "not_done"]
"""A call that is `waiting` has not been sent, and a person must act before it can be."""

_BATCH = 500


@dataclass
class Progress:
    state: State
    events: list[Event]
    replay: Replay = field(repr=False)

    @classmethod
    def of(cls, task: UUID) -> "Progress":
        state, found, keys = None, [], keyfile.keys()
        replay, link = Replay(lambda part: reading.part(task, part), set()), ChainEnd(task)
        while True:
            rows = reading.stored_events(task, link.seq, _BATCH)
            for row in rows:
                found.append(event := events.read_next(keys, link, row))
                state = fold.step(state, event)
                replay.note(event, state)
                link = state.link
            if state is None:
                raise Damaged(task, 1, "missing", "it is missing")
            if len(rows) < _BATCH:
                return cls(state, found, replay)

    @property
    def task(self) -> UUID:
        return self.state.task.id

    @property
    def is_effect(self) -> bool:
        called = self.events[1].facts
        return not isinstance(called, f.GatewayCalled) or called.effect

    @property
    def intent(self) -> IntentState | None:
        return max(self.state.intents.values(), key=lambda intent: intent.seq, default=None)

    @property
    def had_key(self) -> bool:
        """Whether it got the result of another call that had its business key."""
        return isinstance(self.replay.at(ADDRESS), f.CallDeduplicated)

    @property
    def stage(self) -> Stage:
        task, intent = self.state.task, self.intent
        if intent and intent.is_open:
            if intent.status == "in_doubt" and self.is_effect:
                return "in_doubt"
            if intent.next == "person":
                return "not_done"  # It is a read, and nothing depends on what became of it.
            if intent.status == "awaiting_approval":
                return "waiting"
            if intent.status == "in_flight":
                return "running"
        elif self.had_key or (intent and intent.result):
            return "done"
        elif self.replay.at(ADDRESS) or task.ended:
            return "not_done"
        is_held = task.status in ("paused", "blocked") or task.waiting_for in ("stop", "key")
        return "waiting" if is_held else "running"

    @property
    def is_settled(self) -> bool:
        return self.stage in ("done", "not_done")

    @property
    def settled_at(self) -> datetime:
        record = self.replay.records.get(ADDRESS)
        return self.events[record.order - 1].header.at if record else self.state.task.status_at

    @property
    def was_rejected_by_a_person(self) -> bool:
        rejections = (e.facts for e in self.events if isinstance(e.facts, f.IntentRejected))
        return any(rejection.why in ("vote", "changes") for rejection in rejections)

    @property
    def answers(self) -> list[f.GatewayAnswer]:
        return [e.facts.answer for e in self.events if isinstance(e.facts, f.GatewayAnswered)]

    @property
    def told_at(self) -> datetime | None:
        """When the caller was first given the outcome, if it has been."""
        if not self.is_settled:
            return None
        was_put_off = not {"pending", "in_doubt", "lost"}.isdisjoint(self.answers)
        if not was_put_off and self.settled_at <= self.state.task.created_at + QUICK:
            return self.settled_at
        for event in self.events:
            facts = event.facts
            if isinstance(facts, f.GatewayAnswered) and facts.answer in ("outcome", "repeat"):
                return event.header.at
        return None

    def outcome(self) -> Answer:
        """The result or the error of a settled call."""
        task, intent = self.state.task, self.intent
        try:
            is_late = intent is not None and intent.settled_as != "succeeded"
            if intent and intent.result and is_late and intent.form == "value":
                # It succeeded after a person had said that it did not happen.
                return Return(reading.part(task.id, intent.result))
            if answer := self.replay.answer(ADDRESS, self.state):
                return answer
        except Conflict:
            code = ResultNotStored.code if self.stage == "done" else "erased"
            return Raise(code, "Its record has been erased.")
        why = f"Its task is {task.ended}." if task.ended else "The server gave no answer."
        return Raise("not_executed", why)

    def last_error(self) -> str | None:
        """What the upstream, or the worker, said when the call was last put in doubt."""
        for event in reversed(self.events):
            if isinstance(event.facts, f.AttemptDoubted):
                part = event.facts.parts.get("error")
                return codec.decode(reading.part(self.task, part))["message"] if part else None
        return None
