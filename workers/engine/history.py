"""A task's verified past, as the worker that holds it sees it: what each address recorded."""

from collections import Counter
from dataclasses import dataclass, replace
from uuid import UUID

from counterfoil import NotExecuted, Rejected, ResultNotStored, StepFailed, _codec
from counterfoil._protocol import NoteCall, Raise, Request, Return, SleepCall, StepCall
from ledger import clock, reading, tables
from ledger.draft import TaskDraft
from ledger.pure import facts as f
from ledger.pure import fold
from ledger.pure.events import Damaged, Event, Link
from ledger.pure.state import IntentState, State


@dataclass(frozen=True)
class CallShown:
    """A call as replay compares it, and as a person is shown it when two differ."""

    kind: str
    name: str
    arguments: bytes | None

    def matches(self, other: "CallShown") -> bool:
        if (self.kind, self.name) != (other.kind, other.name):
            return False
        ours, theirs = self.arguments or b"{}", other.arguments or b"{}"
        return ours == theirs or _codec.canonical(ours) == _codec.canonical(theirs)


class Diverged(Exception):
    """The code no longer does what the ledger says it did."""

    def __init__(self, address: str, recorded: CallShown, found: CallShown | str) -> None:
        self.address, self.recorded, self.found = address, recorded, found


class History:
    """A `ledger.writer.Source` that is folded from checked events, never from the tables."""

    def __init__(self, task: UUID) -> None:
        self._task = task
        self._state: State | None = None
        self._calls: dict[str, f.CallFacts | f.IntentCreated] = {}
        self._unvisited: dict[str, None] = {}
        self._parts: dict[str, bytes] = {}
        self._latest_parts: dict[str, bytes] = {}
        self.timeouts: Counter[str] = Counter()
        """Steps and hooks that ran out of time, and whose failure is not yet recorded."""
        self.hook_failures: dict[str, f.HookFailed] = {}
        self.notes: dict[str, str] = {}
        self.last_step: int | None = None

    def load(self) -> None:
        """Read and check everything. The tables must agree, which shows that no tail was cut."""
        while True:
            cached = tables.load(self._task, whole=True)
            before = self._state.task.seq if self._state else 0
            state = self.current(refresh=True)
            if state.task.seq <= cached.task.seq or state.task.seq == before:
                break  # Otherwise someone wrote between the two readings.
        tables.compare(state, cached)
        self._unvisited = dict.fromkeys(self._calls)

    def current(self, *, refresh: bool = False) -> State:
        if refresh:
            after = self._state.link if self._state else Link(self._task)
            for event, contents in reading.follow(after):
                self._state = fold.step(self._state, event)
                self._parts.update({c: contents[c] for c in event.facts.parts.values()})
                self._note(event)
        if self._state is None:
            raise Damaged(self._task, 1, "missing", "it is missing")
        return self._state

    def committed(self, draft: TaskDraft) -> None:
        state = self.current()
        state.task = draft.state.task
        state.intents.update(draft.state.changed.intents)
        state.approvals.update(draft.state.changed.approvals)
        self._latest_parts = draft.contents
        for event in draft.events:
            self._note(event)

    def _note(self, event: Event) -> None:
        facts = event.facts
        if isinstance(facts, f.CallFacts | f.IntentCreated):
            self._calls[facts.address] = facts
            self.timeouts.pop(facts.address, None)
        if isinstance(facts, f.IntentCreated | f.IntentRevised | f.EditRefused | f.AttemptStarted):
            self.hook_failures.pop(self.current().intents[facts.intent].address, None)
        elif isinstance(facts, f.HookFailed):
            self.hook_failures[facts.address] = facts
            self.timeouts.pop(facts.address, None)
        elif isinstance(facts, f.NoteRecorded):
            self.notes[facts.address] = facts.parts["text"]
        elif isinstance(facts, f.StepCompleted):
            self.last_step = event.header.seq
        elif isinstance(facts, f.LeaseLost) and facts.address:
            self.timeouts[facts.address] += 1

    def part(self, commitment: str) -> bytes:
        known = self._latest_parts.get(commitment) or self._parts.get(commitment)
        return known or reading.part(self._task, commitment)

    def at(self, address: str) -> f.CallFacts | f.IntentCreated | None:
        """The latest event about the call at this address."""
        return self._calls.get(address)

    def shown(self, address: str) -> CallShown:
        facts = self._calls[address]
        if isinstance(facts, f.TimerStarted):
            return CallShown("timer", facts.name, None)
        kind = "step" if isinstance(facts, f.StepCompleted | f.StepFailed) else "tool"
        name = facts.tool if isinstance(facts, f.IntentCreated) else facts.name
        return CallShown(kind, name, self.part(facts.parts["arguments"]))

    def visit(self, request: Request) -> None:
        """Check that the code asks for what was recorded at this address, if anything was."""
        if isinstance(request, NoteCall) or request.address not in self._calls:
            return
        self._unvisited.pop(request.address, None)
        if isinstance(request, SleepCall):
            asked = CallShown("timer", "sleep", None)
        else:
            kind = "step" if isinstance(request, StepCall) else "tool"
            asked = CallShown(kind, request.name, request.arguments)
        if not (recorded := self.shown(request.address)).matches(asked):
            raise Diverged(request.address, recorded, asked)

    def check_all_visited(self, instead: str) -> None:
        for address in self._unvisited:
            raise Diverged(address, self.shown(address), instead)

    def answer(self, address: str) -> Return | Raise | None:
        """What the call came to, if it has come to anything."""
        if address in self.notes:
            return Return(b"null")
        match facts := self._calls.get(address):
            case f.StepCompleted() | f.CallDeduplicated():
                return self._result(facts.parts["result"], facts.form)
            case f.StepFailed(retry_at=None):
                error = _codec.decode(self.part(facts.parts["error"]))
                message = f"Step {facts.name} failed with {error['type']}: {error['message']}"
                return Raise(StepFailed.code, message, error["type"])
            case f.CallRefused():
                return Raise(facts.code, _codec.decode(self.part(facts.parts["reason"])))
            case f.TimerStarted() if facts.until <= clock.now():
                return Return(b"null")
            case f.IntentCreated():
                return self._ending(self.current().intents[facts.intent])
        return None

    def _result(self, commitment: str, form: f.Form | None) -> Return | Raise:
        content = self.part(commitment)
        if form == "described":
            message = f"The call worked, but its result was not stored. {_codec.decode(content)}"
            return Raise(ResultNotStored.code, message)
        return Return(content, typed_by_person=form == "typed")

    def _ending(self, intent: IntentState) -> Return | Raise | None:
        if intent.status == "succeeded" and intent.result:
            if intent.verification == "owed":
                return None
            answer = self._result(intent.result, intent.form)
            edited = intent.arguments != intent.requested
            return replace(answer, edited=self.part(intent.arguments)) if edited else answer
        if intent.status not in ("failed", "rejected"):
            return None
        reason = _codec.decode(self.part(intent.error)) if intent.error else None
        words = reason["message"] if isinstance(reason, dict) else reason
        if intent.status == "rejected":
            return Raise(Rejected.code, words or "The request for approval expired.")
        return Raise(NotExecuted.code, words or f"No attempt at {intent.tool} had any effect.")
