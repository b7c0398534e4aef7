"""Indexes the current continuation's calls by address, and checks new calls against them."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from uuid import UUID

from counterfoil import (
    ChangesRequested,
    NotExecuted,
    Rejected,
    ResultNotStored,
    StepFailed,
    Unanswered,
    codec,
)
from counterfoil.protocol import Answer, Operation, Raise, Request, Return, StepCall
from ledger.format import facts as f
from ledger.format import packing
from ledger.format.events import Event
from ledger.format.records import replace as replace_facts
from ledger.format.state import IntentState, State, TaskState
from workers.engine.replay.near_duplicates import NearDuplicates
from workers.engine.replay.recorded_calls import CallSignature, RecordedCall, split_address
from workers.engine.replay.unmatched import UnmatchedCalls

_MARKERS = (
    f.NoteRecorded
    | f.PatchChecked
    | f.CaseChanged
    | f.CallsLost
    | f.ValueValidated
    | f.ConversationRecorded
    | f.ConversationJoined
    | f.ConversationLeft
)
_CALLS = f.CallFacts | f.IntentCreated
_CAUSES = f.StepCompleted | f.CallInherited | f.TaskCreated | f.TaskContinued
_STEPS = f.StepCompleted | f.StepFailed
_STAND_INS = f.CallRefused | f.CallInherited
_TOOLS = f.IntentCreated | f.CallDeduplicated
LOSE_SIGHT = "lose_sight"


class Diverged(Exception):
    """The code no longer does what the ledger says. `found` is its call, or what it did instead."""

    def __init__(self, address: str, recorded: RecordedCall | None, found: Request | str) -> None:
        self.address, self.recorded, self.found = address, recorded, found


class Replay:
    """`part` reads a stored value. `visited` is passed in so that it survives a reload."""

    def __init__(self, part: Callable[[str], bytes], visited: set[str]) -> None:
        self._part, self._visited = part, visited
        self.records: dict[str, RecordedCall] = {}
        self.unmatched = UnmatchedCalls(part)
        self.near_duplicates = NearDuplicates(part, self.unmatched)
        self.markers: dict[str, _MARKERS] = {}
        self._marker_seq: dict[str, int] = {}
        self._of_intent: dict[UUID, RecordedCall] = {}
        self.unvisited: dict[str, None] = {}
        """The recorded addresses that the code has yet to reach again, in order."""
        self.changed: set[str] = set()
        """The addresses that have had events since the session last asked."""
        self.timeouts: Counter[str] = Counter()
        """Steps and hooks that ran out of time, and whose failure is not yet recorded."""
        self.hook_failures: dict[str, f.HookFailed] = {}
        self.let_through: set[str] = set()
        """Calls that blocked the task as near duplicates. A person resumed it, so they may go."""
        self.retried: tuple[str, ...] = ()
        """The addresses of the calls that the latest retry makes again."""
        self.drifts: dict[int, f.PromptChanged] = {}
        """The changes of prompts that were noted, by the epoch of the lease that noted each."""
        self.outside_change: tuple[int, str] | None = None
        """The seq and the address of a prompt's change that no person has been asked about, and
        whose new text is not in the code."""
        self.held_effect: str | None = None
        """The effect that blocked the task after such a change. If it is resumed, that may go."""
        self.last_cause: int | None = None

    def note(self, event: Event, state: State) -> None:
        facts, seq = event.facts, event.header.seq
        if isinstance(facts, f.CallReused):
            self._note_reuse(facts, seq)
        elif isinstance(facts, _CALLS):
            self._note_call(facts, seq, state.task)
        if isinstance(facts, _CAUSES):
            self.last_cause = seq
        elif isinstance(facts, f.IntentFacts):
            self._note_intent(facts, seq)
        elif isinstance(facts, f.HookFailed):
            self.hook_failures[facts.address] = facts
            self.timeouts.pop(facts.address, None)
        elif isinstance(facts, f.PromptChanged):
            self.drifts[state.task.epoch] = facts
            if facts.from_outside:
                self.outside_change = self.outside_change or (seq, facts.address)
        elif isinstance(facts, f.ConversationJoined) and facts.behind:
            pass  # The call has no answer until the task's turn comes.
        elif isinstance(facts, _MARKERS) and facts.address:
            self.markers[facts.address], self._marker_seq[facts.address] = facts, seq
            if isinstance(facts, f.CallsLost):
                for record in (self.records[address] for address in facts.calls):
                    record.lost_at = seq
                    if record.starts_tasks:
                        self.unmatched.add(record)
        elif isinstance(facts, f.LeaseLost) and facts.address:
            self.timeouts[facts.address] += 1
        elif isinstance(facts, f.TaskBlocked) and facts.why == "would_repeat" and facts.address:
            self.let_through.add(facts.address)
        elif isinstance(facts, f.TaskBlocked) and facts.why == "prompt_changed":
            self.outside_change, self.held_effect = None, facts.address
        elif isinstance(facts, f.TaskRetried):
            self._note_retry(facts, state)

    def _note_call(self, facts: f.CallFacts | f.IntentCreated, seq: int, task: TaskState) -> None:
        address, arguments = facts.address, facts.parts.get("arguments")
        self.timeouts.pop(address, None)
        self.changed.add(address)
        record = self.records.get(address)
        if arguments and not (record and record.arguments == arguments):
            name = facts.tool if isinstance(facts, f.IntentCreated) else facts.name
            call = RecordedCall(
                address, _kind(facts), name, arguments, seq, facts, seq, task.retries
            )
            call.epoch = task.epoch
            self._place(call)
        elif record:
            record.facts, record.order = facts, seq

    def _place(self, record: RecordedCall) -> None:
        self.records[record.address] = record
        self.unmatched.note(record)
        if isinstance(record.facts, f.IntentCreated):
            self._of_intent[record.facts.intent] = record
        is_required = "+" not in record.address and not _is_optional(record.facts)
        if is_required and record.address not in self._visited:
            self.unvisited[record.address] = None

    def _note_reuse(self, facts: f.CallReused, seq: int) -> None:
        first = self.unmatched.take(facts.first_seq, facts.address)
        moved = replace(first, address=facts.address, began=seq, order=seq, lost_at=None)
        if isinstance(moved.facts, f.CallInherited):
            moved.facts = replace_facts(moved.facts, optional=False)
        self._place(moved)

    def _note_intent(self, facts: f.IntentFacts, seq: int) -> None:
        if (record := self._of_intent.get(facts.intent)) is None:
            return  # It belongs to an earlier continuation, or to another task.
        self.changed.add(record.address)
        if isinstance(facts, f.IntentCreated | f.IntentRevised | f.EditRefused | f.AttemptStarted):
            self.hook_failures.pop(record.address, None)
        elif "settles" in facts.TRAITS or isinstance(facts, f.IntentVerified):
            record.order = seq
            record.returned = getattr(facts, "why", None) == "changes"

    def _note_retry(self, facts: f.TaskRetried, state: State) -> None:
        kept, moved = self.split(facts.seq, facts.addresses, state)
        retried = [self.records[address] for address in facts.addresses]
        for record in self.records.values():
            if record.lost_at and (record.lost_at >= facts.seq or record.address not in kept):
                record.lost_at = None
                self.unmatched.unused.pop(record.began, None)
        self.unmatched.add_after_retry(moved, retried)
        self.retried = facts.addresses
        effects = [record for record in moved if self._acted(record, state)]
        self.near_duplicates.add(effects, retried)
        self.records = kept
        self.markers = {
            address: marker
            for address, marker in self.markers.items()
            # A task that failed lost its places in conversations, and must queue again.
            if (self._marker_seq[address] < facts.seq and type(marker) is not f.ConversationJoined)
            or isinstance(marker, f.PatchChecked | f.ValueValidated)
        }
        self.unvisited = {address: None for address in self.unvisited if address in kept}
        self.timeouts.clear()
        self.hook_failures.clear()
        self.let_through.clear()
        self.held_effect = None

    def split(
        self, seq: int, again: Collection[str], state: State
    ) -> tuple[dict[str, RecordedCall], list[RecordedCall]]:
        """For a retry from event `seq`: the calls that keep their addresses, and the unmatched.

        Any other call is dropped, and is made afresh if the code comes to it.
        """
        kept, moved = {}, []
        holders = {r.effect: r for r in sorted(self.records.values(), key=lambda r: r.began)}
        for address, record in self.records.items():
            if address in again or "/undo-" in address:
                continue
            if not self.is_settled(record, state):
                # A wait that had begun goes on. A timeout around the failed call starts again.
                if record.began < seq and "+" not in address:
                    kept[address] = record
            elif record.order < seq:
                kept[address] = record
            elif self._can_move(record, state, holders):
                moved.append(record)
        return kept, moved

    def _can_move(
        self, record: RecordedCall, state: State, holders: dict[UUID | None, RecordedCall]
    ) -> bool:
        if "+" in record.address:  # A timeout that the code handled is like any handled error.
            return record.is_timeout
        if record.lost_at and record.starts_tasks:
            return record.began in self.unmatched.unused
        # The code never saw the answer of a step that `wait_for` had given up on.
        timeout = self.records.get(f"{record.address}+timeout.1")
        fired_first = timeout and self.is_settled(timeout, state) and timeout.order < record.order
        if record.kind == "step" and fired_first:
            return False
        # If a later call took the result of an unseen one, only the later call is kept.
        was_taken = record.lost_at and record.effect and holders[record.effect] is not record
        return not (was_taken or self.was_withdrawn(record, state))

    def is_settled(self, record: RecordedCall, state: State) -> bool:
        facts = record.facts
        if isinstance(facts, f.IntentCreated):
            return not state.intents[facts.intent].is_open
        if isinstance(facts, f.StepFailed):
            return facts.retry_at is None
        return isinstance(facts, f.Answered | f.CallInherited | f.CallRefused | f.QuestionClosed)

    def was_withdrawn(self, record: RecordedCall, state: State) -> bool:
        """Whether the code stopped waiting for the call, which therefore has no answer to keep."""
        facts = record.facts
        if isinstance(facts, f.IntentCreated):
            return state.intents[facts.intent].settled_as == "withdrawn"
        return isinstance(facts, f.QuestionClosed) and facts.why == "withdrawn"

    def _acted(self, record: RecordedCall, state: State) -> bool:
        facts = record.facts
        if isinstance(facts, f.IntentCreated):
            return state.intents[facts.intent].may_have_happened
        if isinstance(facts, f.CallInherited) and record.kind == "tool":
            return facts.code in (None, ResultNotStored.code)
        return isinstance(facts, f.CallDeduplicated) or record.starts_tasks

    def newly_lost(self, request: Operation) -> list[RecordedCall]:
        """The calls that this request reports as unseen, except those already recorded as such."""
        records = map(self.records.get, codec.plain(request.options)["calls"])
        return [record for record in records if record and record.lost_at is None]

    def at(self, address: str) -> f.CallFacts | f.IntentCreated | None:
        return record.facts if (record := self.records.get(address)) else None

    def visit(self, request: Request) -> RecordedCall | None:
        """Check that the code asks for what was recorded at this address, if anything was.

        Returns the record if it is of this model call with another prompt. See `engine.drift`.
        """
        address, record, drifted = request.address, self.records.get(request.address), None
        must_check = record and (address not in self._visited or _is_optional(record.facts))
        if record and must_check and not record.matches(request, self._part(record.arguments)):
            if _is_optional(record.facts) and not _would_repeat(record, request):
                del self.records[address]
            elif _is_same_model(record, request):
                drifted = record
            else:
                raise Diverged(address, record, request)
        if isinstance(request, Operation) and request.name == LOSE_SIGHT:
            # Each run may list other calls here. It has an answer once all of them are recorded.
            self.markers.pop(address, None)
            if not self.newly_lost(request):
                self.markers[address] = f.CallsLost(address=address, calls=())
                self._marker_seq.setdefault(address, 0)
        self._visited.add(address)
        self.unvisited.pop(address, None)
        return drifted

    def required(self) -> list[str]:
        """The addresses that the code must reach again before anything new may start."""
        return [a for a, r in self.records.items() if "+" not in a and not _is_optional(r.facts)]

    def assume(self, unvisited: str | None) -> None:
        """Set which call a remote process has yet to reach. Its replay runs in that process."""
        self._visited.clear()
        self.unvisited = {unvisited: None} if unvisited and unvisited in self.records else {}

    def check_all_visited(self, instead: str) -> None:
        for address in self.unvisited:
            raise Diverged(address, self.records[address], instead)

    def is_behind(self) -> bool:
        """Whether the code has yet to reach some call that it once made."""
        return bool(self.unvisited)

    def has_passed(self, marker: str) -> bool:
        """Whether the call after this side address is recorded, so that the address is past."""
        branch, made = split_address(marker)
        following = self.records.get(f"{branch}/{made + 1}")
        return following is not None and not _is_optional(following.facts)

    def answer(self, address: str, state: State) -> Answer | None:
        """The recorded result or error of a call, or None if it has none yet."""
        if marker := self.markers.get(address):
            if isinstance(marker, f.ValueValidated):
                parts = {name: self._part(marker.parts[name]) for name in ("values", "about")}
                return Return(packing.joined(parts))
            if isinstance(marker, f.ConversationRecorded):
                return Return(packing.joined({"value": self._part(marker.parts["value"])}))
            if isinstance(marker, f.CallsLost):
                return Return(b"null")
            value = marker.active if isinstance(marker, f.PatchChecked) else address
            return Return(codec.encode(value))
        if (record := self.records.get(address)) is None:
            return None
        order = record.order
        match facts := record.facts:
            case f.Answered():
                form = getattr(facts, "form", "value")
                return self._result(facts.parts.get("result"), form, order, state)
            case f.IntentCreated():
                intent = state.intents[facts.intent]
                unchecked = intent.status == "succeeded" and intent.verification == "owed"
                return None if unchecked else self.ending(intent, state)
            case f.CallInherited():
                edited = self._part(facts.parts["sent"]) if "sent" in facts.parts else None
                if facts.code is None:
                    return Return(self._part(facts.parts["result"]), facts.typed, edited, order)
                error = codec.decode(self._part(facts.parts["error"]))
                return Raise(facts.code, error["message"], error["type"], edited, order)
            case f.StepFailed(retry_at=None):
                error = codec.decode(self._part(facts.parts["error"]))
                message = f"Step {facts.name} failed with {error['type']}: {error['message']}"
                return Raise(StepFailed.code, message, error["type"], order=order)
            case f.CallRefused():
                reason = codec.decode(self._part(facts.parts["reason"]))
                return Raise(facts.code, reason, order=order)
            case f.QuestionClosed():
                message = f"Nobody answered before the question was {facts.why}."
                return Raise(Unanswered.code, message, order=order)
        return None

    def _result(self, commitment: str | None, form: str | None, order: int, state: State) -> Answer:
        content = self._part(commitment) if commitment else b"null"
        if form == "described":
            message = f"The call worked, but its result was not stored. {codec.decode(content)}"
            kind = ResultNotStored.__name__ if state.task.format > 1 else ""
            return Raise(ResultNotStored.code, message, kind, order=order)
        return Return(content, typed_by_person=form == "typed", order=order)

    def ending(self, intent: IntentState, state: State) -> Answer | None:
        """The result or error of a tool call, whether or not it has been verified yet."""
        if intent.is_open:
            return None
        record = self._of_intent[intent.id]
        answer: Answer
        if intent.settled_as == "succeeded":
            answer = self._result(intent.result, intent.form, record.order, state)
        else:
            answer = Raise(*self._refusal(intent, record.returned), order=record.order)
        edited = intent.arguments != intent.requested
        return replace(answer, edited=self._part(intent.arguments)) if edited else answer

    def _refusal(self, intent: IntentState, returned: bool) -> tuple[str, str, str]:
        """The error's code and message, and the name of any exception that the tool raised."""
        reason = codec.decode(self._part(intent.error)) if intent.error else None
        raised = reason if isinstance(reason, dict) else {"message": reason}
        words, kind = raised["message"], raised.get("type") or ""
        if intent.settled_as == "rejected":
            code = ChangesRequested.code if returned else Rejected.code
            return code, words or "The request for approval expired.", ""
        if intent.settled_as == "withdrawn":
            words, kind = f"The call of {intent.tool} was cancelled, and had no effect.", ""
        return NotExecuted.code, words or f"No attempt at {intent.tool} had any effect.", kind


def _kind(facts: f.CallFacts | f.IntentCreated) -> f.CallKind:
    if isinstance(facts, _STEPS):
        return "step"
    if isinstance(facts, _STAND_INS):
        return facts.kind
    return "tool" if isinstance(facts, _TOOLS) else "operation"


def _is_optional(facts: f.Facts) -> bool:
    """Under format 1 a retry was a fork, and inherited the calls after the failure as optional."""
    return isinstance(facts, f.CallInherited) and facts.optional


def _is_same_model(record: RecordedCall, request: Request) -> bool:
    is_model = isinstance(request, StepCall) and request.model
    return is_model and record.may_be_model_call and record.name == request.name


def _would_repeat(record: RecordedCall, request: Request) -> bool:
    """Whether an optional call had an effect that this request, with other arguments, repeats."""
    facts, asked = record.facts, CallSignature.of(request)
    worked = isinstance(facts, f.CallInherited) and facts.code in (None, ResultNotStored.code)
    acts = record.kind == "tool" or record.starts_tasks
    return worked and acts and (record.kind, record.name) == (asked.kind, asked.name)
