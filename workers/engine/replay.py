"""What each address of the current continuation recorded, and whether the code still agrees."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from counterfoil import (
    ChangesRequested,
    NotExecuted,
    Rejected,
    ResultNotStored,
    StepFailed,
    Unanswered,
    _codec,
)
from counterfoil._protocol import Answer, Operation, Raise, Request, Return, StepCall
from ledger.pure import facts as f
from ledger.pure.events import Event
from ledger.pure.state import IntentState, State

_SETTLING = f.IntentSucceeded | f.IntentFailed | f.IntentRejected | f.IntentWithdrawn
_ACTING = ("spawn", "publish", "signal")
"""The operations that set other tasks going, and so may have effects through them."""


@dataclass(frozen=True)
class CallShown:
    """A call as replay compares it, and as a person is shown it when two differ."""

    kind: f.CallKind
    name: str
    arguments: bytes

    @classmethod
    def of(cls, request: Request) -> "CallShown":
        kind: f.CallKind = "step" if isinstance(request, StepCall) else "tool"
        kind = "operation" if isinstance(request, Operation) else kind
        return cls(kind, request.name, request.arguments)

    def matches(self, other: "CallShown") -> bool:
        if (self.kind, self.name) != (other.kind, other.name):
            return False
        ours, theirs = self.arguments, other.arguments
        return ours == theirs or _codec.canonical(ours) == _codec.canonical(theirs)

    def __str__(self) -> str:
        return f"cf.{self.name}" if self.kind == "operation" else f"{self.kind} {self.name}"


@dataclass(slots=True)
class Record:
    kind: f.CallKind
    name: str
    arguments: str
    began: int
    facts: f.CallFacts | f.IntentCreated
    """Those of the latest event about the call, or of the one that made its intent."""
    order: int
    """The event that gave it its answer, once it has one."""
    returned: bool = False


class Diverged(Exception):
    """The code no longer does what the ledger says it did."""

    def __init__(self, address: str, recorded: Record | None, found: Request | str) -> None:
        self.address, self.recorded, self.found = address, recorded, found


class Replay:
    """`part` gives a value by its commitment. `visited` outlives a second reading of the events."""

    def __init__(self, part: Callable[[str], bytes], visited: set[str]) -> None:
        self._part, self._visited = part, visited
        self.records: dict[str, Record] = {}
        self.asides: dict[str, f.NoteRecorded | f.PatchChecked | f.CaseChanged] = {}
        self.unvisited: dict[str, None] = {}
        self.timeouts: Counter[str] = Counter()
        """Steps and hooks that ran out of time, and whose failure is not yet recorded."""
        self.hook_failures: dict[str, f.HookFailed] = {}
        self.last_cause: int | None = None

    def note(self, event: Event, state: State) -> None:
        facts, seq = event.facts, event.header.seq
        if isinstance(facts, f.CallFacts | f.IntentCreated):
            self._note_call(facts, seq)
        if isinstance(facts, f.StepCompleted | f.CallInherited | f.TaskCreated | f.TaskContinued):
            self.last_cause = seq
        elif isinstance(facts, f.IntentFacts):
            self._note_intent(facts, state.intents[facts.intent].address, seq)
        elif isinstance(facts, f.HookFailed):
            self.hook_failures[facts.address] = facts
            self.timeouts.pop(facts.address, None)
        elif isinstance(facts, f.NoteRecorded | f.PatchChecked | f.CaseChanged) and facts.address:
            self.asides[facts.address] = facts
        elif isinstance(facts, f.LeaseLost) and facts.address:
            self.timeouts[facts.address] += 1

    def _note_call(self, facts: f.CallFacts | f.IntentCreated, seq: int) -> None:
        address, arguments = facts.address, facts.parts.get("arguments")
        self.timeouts.pop(address, None)
        record = self.records.get(address)
        if arguments and not (record and record.arguments == arguments):
            name = facts.tool if isinstance(facts, f.IntentCreated) else facts.name
            self.records[address] = Record(_kind(facts), name, arguments, seq, facts, seq)
            if address not in self._visited and not _is_optional(facts):
                self.unvisited[address] = None
        elif record:
            record.facts, record.order = facts, seq

    def _note_intent(self, facts: f.IntentFacts, address: str, seq: int) -> None:
        if isinstance(facts, f.IntentCreated | f.IntentRevised | f.EditRefused | f.AttemptStarted):
            self.hook_failures.pop(address, None)
        elif isinstance(facts, _SETTLING | f.IntentVerified) and address in self.records:
            self.records[address].order = seq
            self.records[address].returned = getattr(facts, "why", None) == "changes"

    def at(self, address: str) -> f.CallFacts | f.IntentCreated | None:
        return record.facts if (record := self.records.get(address)) else None

    def visit(self, request: Request) -> None:
        """Check that the code asks for what was recorded at this address, if anything was."""
        address, record = request.address, self.records.get(request.address)
        if record and (address not in self._visited or _is_optional(record.facts)):
            recorded = CallShown(record.kind, record.name, self._part(record.arguments))
            if not recorded.matches(CallShown.of(request)):
                if not _is_optional(record.facts) or _would_repeat(record, request):
                    raise Diverged(address, record, request)
                del self.records[address]
        self._visited.add(address)
        self.unvisited.pop(address, None)

    def required(self) -> list[str]:
        """The addresses that the code must reach again before anything new may start."""
        return [a for a, r in self.records.items() if "+" not in a and not _is_optional(r.facts)]

    def assume(self, unvisited: str | None) -> None:
        """Take a remote process's word for whether it has yet to reach a call, and which."""
        self._visited.clear()
        self.unvisited = {unvisited: None} if unvisited and unvisited in self.records else {}

    def check_all_visited(self, instead: str) -> None:
        for address in self.unvisited:
            if "+" not in address:
                raise Diverged(address, self.records[address], instead)

    def is_behind(self) -> bool:
        """Whether the code has yet to reach some call that it once made."""
        return any("+" not in address for address in self.unvisited)

    def has_passed(self, aside: str) -> bool:
        """Whether the branch once made its next call with no such aside before it."""
        branch, _, made = aside.partition("+")[0].rpartition("/")
        following = self.records.get(f"{branch}/{int(made) + 1}")
        return following is not None and not _is_optional(following.facts)

    def answer(self, address: str, state: State) -> Answer | None:
        """What the call came to, if it has come to anything."""
        if aside := self.asides.get(address):
            value = aside.active if isinstance(aside, f.PatchChecked) else address
            return Return(_codec.encode(value))
        if (record := self.records.get(address)) is None:
            return None
        match facts := record.facts:
            case f.Answered():
                form = getattr(facts, "form", "value")
                return self._result(facts.parts.get("result"), form, record.order)
            case f.IntentCreated():
                intent = state.intents[facts.intent]
                unchecked = intent.status == "succeeded" and intent.verification == "owed"
                return None if unchecked else self.ending(intent)
            case f.CallInherited():
                return self._inherited(facts, record.order)
        return self._error(facts, record.order)

    def _error(self, facts: f.CallFacts, order: int) -> Raise | None:
        match facts:
            case f.StepFailed(retry_at=None):
                error = _codec.decode(self._part(facts.parts["error"]))
                message = f"Step {facts.name} failed with {error['type']}: {error['message']}"
                return Raise(StepFailed.code, message, error["type"], order=order)
            case f.CallRefused():
                reason = _codec.decode(self._part(facts.parts["reason"]))
                return Raise(facts.code, reason, order=order)
            case f.QuestionClosed():
                message = f"Nobody answered before the question was {facts.why}."
                return Raise(Unanswered.code, message, order=order)
        return None

    def _result(self, commitment: str | None, form: str | None, order: int) -> Answer:
        content = self._part(commitment) if commitment else b"null"
        if form == "described":
            message = f"The call worked, but its result was not stored. {_codec.decode(content)}"
            return Raise(ResultNotStored.code, message, order=order)
        return Return(content, typed_by_person=form == "typed", order=order)

    def _inherited(self, facts: f.CallInherited, order: int) -> Answer:
        edited = self._part(facts.parts["sent"]) if "sent" in facts.parts else None
        if facts.code is None:
            return Return(self._part(facts.parts["result"]), facts.typed, edited, order)
        error = _codec.decode(self._part(facts.parts["error"]))
        return Raise(facts.code, error["message"], error["type"], edited, order)

    def ending(self, intent: IntentState) -> Answer | None:
        """What a tool call came to, whether or not it has been verified yet."""
        if intent.is_open:
            return None
        record = self.records[intent.address]
        answer: Answer
        if intent.status == "succeeded":
            answer = self._result(intent.result, intent.form, record.order)
        else:
            answer = Raise(*self._refusal(intent, record.returned), order=record.order)
        edited = intent.arguments != intent.requested
        return replace(answer, edited=self._part(intent.arguments)) if edited else answer

    def _refusal(self, intent: IntentState, returned: bool) -> tuple[str, str]:
        reason = _codec.decode(self._part(intent.error)) if intent.error else None
        words = reason["message"] if isinstance(reason, dict) else reason
        if intent.status == "rejected":
            code = ChangesRequested.code if returned else Rejected.code
            return code, words or "The request for approval expired."
        if intent.status == "withdrawn":
            return NotExecuted.code, f"The call of {intent.tool} was cancelled, and had no effect."
        return NotExecuted.code, words or f"No attempt at {intent.tool} had any effect."


def _kind(facts: f.CallFacts | f.IntentCreated) -> f.CallKind:
    if isinstance(facts, f.CallRefused | f.CallInherited):
        return facts.kind
    if isinstance(facts, f.IntentCreated | f.CallDeduplicated):
        return "tool"
    return "step" if isinstance(facts, f.StepCompleted | f.StepFailed) else "operation"


def _is_optional(facts: f.Facts) -> bool:
    return isinstance(facts, f.CallInherited) and facts.optional


def _would_repeat(record: Record, request: Request) -> bool:
    """A retry's source had this effect here. With other arguments it would still be a second."""
    facts, asked = record.facts, CallShown.of(request)
    worked = isinstance(facts, f.CallInherited) and facts.code in (None, ResultNotStored.code)
    acts = asked.kind == "tool" or (asked.kind == "operation" and asked.name in _ACTING)
    return worked and acts and (record.kind, record.name) == (asked.kind, asked.name)
