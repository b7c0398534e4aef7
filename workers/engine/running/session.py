"""Implements the SDK's `Backend` for one task under one lease. `Backend` documents each method."""

import functools
import time
from collections.abc import Callable, Collection
from datetime import datetime
from typing import NoReturn
from uuid import UUID

from django.conf import settings

from approvals import questions
from counterfoil import protocol as p
from ledger.format import facts as f
from ledger.format.state import TaskState
from ledger.store import clock
from ledger.store.draft import TaskDraft
from workers.engine import drift, operations, steps
from workers.engine.budgets import BudgetMeter
from workers.engine.intents import hooks, outcomes, recovery, tool_calls
from workers.engine.operations import markers
from workers.engine.replay import reuse, wait_times
from workers.engine.replay.matching import Diverged
from workers.engine.running.held_outcomes import LONGEST_CALL, HeldOutcome
from workers.engine.running.task_lease import EndLease, Release, TaskLease, refuse_transaction
from workers.engine.tasks import endings, waits
from workers.names import catalog

LONGEST_NAP = 1.0
"""Up to this many seconds are waited in the process. For a longer wait the task is suspended."""


class Session:
    """`timeout` bounds the agent's own code. With `compensate`, a failure undoes its effects."""

    def __init__(
        self,
        lease: TaskLease,
        *,
        timeout: float,
        compensate: bool = False,
        is_published: Callable[[p.ToolCall], bool] = lambda call: True,
    ) -> None:
        self.task = str(lease.history.task)
        self._lease, self._history = lease, lease.history
        self._timeout, self._compensate = timeout, compensate
        self._is_published = is_published
        self._meter = BudgetMeter()
        self._seen: dict[str, hooks.BeforeState] = {}
        self.parked: dict[str, tuple[f.Wait, int]] = {}
        """By address, what each call waits for, and the task's seq when that was decided."""

    def recall(self, request: p.Request) -> p.Answer | None:
        with self._lease.in_control():
            self._lease.check()
            replay = self._history.replay
            if listed := drift.model_calls(self._history, request):
                return listed
            if drifted := replay.visit(request):
                self._lease.write(functools.partial(drift.note, self._history, drifted, request))
            if reuse.handled_timeout(replay, request):
                self._lease.write(functools.partial(reuse.fire_again, self._history, request))
            answer = self._lease.answer(request.address) or markers.passed_over(replay, request)
            if answer:
                self._lease.allow_agent(self._timeout)
            return answer

    def ask(self, request: p.Request) -> p.Answer | p.Assignment | p.Parked:
        address = request.address
        self.parked.pop(address, None)
        with self._lease.in_control():
            # Nothing new may start until the code has shown that it still makes every old call.
            is_new = address not in self._history.replay.records and not markers.is_marker(request)
            if is_new and self.is_behind():
                return p.Parked(on_replay=True)
            if is_new:
                drift.check_effect(self._history, request)
            if isinstance(request, p.ToolCall) and not self._is_published(request):
                catalog.introduce(self._lease.worker, request.document())
            if isinstance(request, p.StepCall) and (run := steps.first_run(self._history, request)):
                refuse_transaction()
                self._lease.flush()
                self._lease.check()
                self.check_may_go_on(self._history.current().task, new_call=True)
                self._begin(request, run)
                return run
            decide = functools.partial(self._decide, request, self._seen.pop(address, None))
            may_share = _starts_attempt if isinstance(request, p.ToolCall) else None
            while (answer := self._lease.answer(address)) is None:
                move, decided_on = self._lease.write(decide, may_share=may_share)
                if isinstance(move, f.Wait):
                    self.parked[address] = move, decided_on
                    return p.Parked()
                if move and not isinstance(request, p.Operation) and self._begin(request, move):
                    return move
            self._lease.allow_agent(self._timeout)
            return answer

    def _decide(
        self, request: p.Request, seen: hooks.BeforeState | None, draft: TaskDraft
    ) -> tuple[tool_calls.NextAction, int]:
        """The call's next action, and the seq of the last event that the decision saw or added.

        That number must come from the draft. When a commit's reply is lost, the writer reads the
        chain again, so by the time it returns the history may hold later events.
        """
        move = self._next_move(request, seen, draft)
        return move, draft.state.task.seq

    def _next_move(
        self, request: p.Request, seen: hooks.BeforeState | None, draft: TaskDraft
    ) -> tool_calls.NextAction:
        if self._history.answer(request.address):
            return None
        is_new = request.address not in self._history.replay.records
        self.check_may_go_on(draft.state.task, new_call=is_new)
        if is_new and reuse.answer_from_unmatched(draft, self._history, request):
            return None
        if isinstance(request, p.StepCall):
            return steps.begin(draft, self._history, request)
        if isinstance(request, p.ToolCall):
            return tool_calls.begin(draft, self._history, request, seen)
        return operations.perform(draft, self._history, request)

    def check_may_go_on(self, task: TaskState, *, new_call: bool) -> None:
        if task.paused or self._lease.supervision.stopping:
            raise Release("paused" if task.paused else "shutdown")
        if task.unwinding and not self._lease.unwinding:
            raise Release("unwinding")
        if new_call and not task.unwinding:
            self._meter.check(task, self._history.loop, self._history.uncounted)

    def _begin(self, request: p.StepCall | p.ToolCall, work: p.Assignment) -> bool:
        """Start timing the work. Returns False for an attempt that must not be sent after all.

        An attempt is not sent if it was decided more than a lease ago, as after an outage or a
        freeze, because another worker may already have settled it.
        """
        is_attempt = False
        if isinstance(request, p.ToolCall) and isinstance(work, p.Run):
            is_attempt = True
            attempt = self._history.current().intents[UUID(work.key)].attempts[work.attempt - 1]
            age = time.monotonic() - self._lease.decided_at
            if attempt.state != "in_flight" or age >= settings.LEASE_SECONDS:
                late = "The worker heard too late that it could send, and did not."
                self._record_attempt(work, p.NotSent(p.Raised("NotExecuted", late), retryable=True))
                return False
        self._lease.began(request.address, request.timeout, is_attempt=is_attempt)
        return True

    def report(self, request: p.Request, work: p.Assignment, outcome: p.Report) -> None:
        history, write = self._history, self._lease.write
        with self._lease.in_control(reporting=True):
            took = self._lease.ended(request.address)
            self._lease.allow_agent(self._timeout)
            match request, work, outcome:
                case p.StepCall(), p.Run(), p.Returned() | p.Described() | p.Raised():
                    write(lambda d: steps.record(d, history, request, work, outcome, took))
                case p.ToolCall(), p.Run(), p.Returned() | p.Described() | p.Raised() | p.NotSent():
                    if not self._hold(request, work, outcome, took):
                        self._record_attempt(work, outcome, request.secret)
                    self._lease.note_tool_returned()
                case p.ToolCall(), p.Prepare(), p.Prepared():
                    self._seen[request.address] = hooks.BeforeState(work, outcome, clock.now())
                case p.ToolCall(), p.Verify(), p.Verified():
                    write(lambda d: hooks.record(d, d.state.intents[UUID(work.key)], outcome))
                case p.ToolCall(), p.Prepare() | p.Verify(), p.Raised() | p.NotSent():
                    write(lambda d: hooks.fail(d, history, request, work, outcome))
                case _:
                    raise TypeError(f"{type(outcome).__name__} cannot come of {work!r:.20}.")

    def _hold(self, call: p.ToolCall, run: p.Run, outcome: p.Outcome, took: float) -> bool:
        if not isinstance(outcome, p.Returned) or call.secret or took > LONGEST_CALL:
            return False
        held = HeldOutcome(self._history.task, UUID(run.key), outcome.value)
        return self._lease.hold(call.address, held)

    def _record_attempt(self, run: p.Run, outcome: p.Outcome, secret: Collection[str] = ()) -> None:
        id = UUID(run.key)
        self._lease.write_outcome(
            id, lambda d: outcomes.record(d, id, run.attempt, outcome, secret)
        )

    def wait(self, addresses: Collection[str]) -> float:
        with self._lease.in_control():
            self._lease.flush()
            # A guard that waits for a server or a conversation holds up the rest of the replay.
            if self.is_behind() and any("+" in each and each in self.parked for each in addresses):
                addresses = [address for address in addresses if address in self.parked]
            if any(address not in self.parked for address in addresses):
                self._history.replay.check_all_visited("went on without making this call.")
                return 0
            nap = self._lease.write(functools.partial(self._suspend, addresses))
            self._lease.check()
            if not nap:  # A wait may have been ended by an event that the history lacks.
                self._history.current(refresh=True)
                self._lease.check()
            self._lease.allow_agent(nap + self._timeout)
            return nap

    def _suspend(self, addresses: Collection[str], draft: TaskDraft) -> float:
        """Suspend the task, or return how many seconds to sleep before asking again."""
        self.check_may_go_on(draft.state.task, new_call=False)
        parked = [self.parked[address] for address in addresses]
        if any(seq != draft.state.task.seq for _, seq in parked):
            return 0  # After a later event, a call may have something else to wait for.
        awaited = tuple(dict.fromkeys(wait for wait, _ in parked))
        soonest = min(filter(None, (_ends_at(draft, wait) for wait in awaited)), default=None)
        if soonest and (nap := (soonest - draft.at).total_seconds()) <= LONGEST_NAP:
            return max(nap, 0)
        if self._lease.has_running_calls:  # Blocking code keeps them from reporting. Unwind it.
            raise Release("blocking_call")
        waits.suspend(draft, awaited)
        return 0

    def refresh(self) -> None:
        with self._lease.in_control():
            self._lease.flush()
            self._history.current(refresh=True)
            self._lease.check()

    def is_behind(self) -> bool:
        return not self._lease.unwinding and self._history.replay.is_behind()

    def newly_answered(self) -> Collection[str]:
        replay = self._history.replay
        changed, replay.changed = replay.changed, set()
        return changed

    def ready_times(self, requests: Collection[p.Request]) -> dict[str, float]:
        with self._lease.in_control():
            self._lease.flush()
            return wait_times.times(self._history, requests)

    def abandon(self, request: p.Request) -> bool:
        with self._lease.in_control():
            self._history.replay.visit(request)
        return self.withdraw(request.address)

    def withdraw(self, address: str) -> bool:
        id = self._history.call_id(address)

        def decide(draft: TaskDraft) -> None:
            if question := draft.state.questions.get(id):
                questions.close(draft, question, "withdrawn")
            elif (intent := draft.state.intents.get(id)) and intent.is_open:
                if not intent.abandoned:
                    draft.add(f.IntentAbandoned(intent=id))
                recovery.advance(draft, id)

        with self._lease.in_control():
            self._lease.write(decide)
            intent = self._history.current().intents.get(id)
            return bool(intent and intent.attempts)

    def fail(self, error: p.Raised) -> NoReturn:
        def decide(draft: TaskDraft) -> None:
            part = outcomes.error_part(error)
            if not self._compensate:
                endings.end(draft, f.TaskFailed(addresses=error.addresses), error=part)
                return
            draft.add(f.TaskReleased(why="unwinding"))
            endings.wind_up(draft, "failed", error.addresses, error=part)

        with self._lease.in_control():
            instead = f"raised {error.type} before making this call: {error.message}"
            self._history.replay.check_all_visited(instead)
            raise EndLease(decide)

    def cannot_read(self, address: str, why: str) -> NoReturn:
        with self._lease.in_control():
            record = self._history.replay.records.get(address)
            raise Diverged(address, record, f"cannot use its result. {why}")


def _starts_attempt(decided: tuple[tool_calls.NextAction, int]) -> bool:
    """Only a decision to send may share the commit of a held outcome.

    The tables still show the earlier call in flight. That may hold the new call back, as when they
    have the same business key, but it never lets one through.
    """
    return isinstance(decided[0], p.Run)


def _ends_at(draft: TaskDraft, wait: f.Wait) -> datetime | None:
    if wait.kind != "intent" or wait.intent is None:
        return wait.until
    intent = draft.state.intents[wait.intent]
    return intent.due_at if intent.next == "attempt" else None
