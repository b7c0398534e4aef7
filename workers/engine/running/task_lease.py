"""One worker's lease on one task: its fenced writes, its running calls, and how it ends.

All of the engine's work for the agent runs inside `in_control`. An exception there ends the lease,
and the agent sees only `Suspended`. The task is handed back once every running call has reported,
so that no outcome is lost. On leaving `in_control`, the supervisor is given the nearest deadline.

A tool's result may be *held*, to share the next commit (see `held_outcomes`). Every write here
commits it first or with its own events, and so does the end of the lease.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar
from uuid import UUID

from counterfoil import Suspended
from counterfoil.hosting import hide_running_loop
from counterfoil.protocol import Answer, Return
from counterfoil.supervision.deadlines import TIME_TO_UNWIND, Deadlines, Supervision
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.store import database, writer
from ledger.store.database import release_connection
from ledger.store.draft import TaskDraft
from workers.engine.replay.history import History
from workers.engine.running import blocks, held_outcomes, leases
from workers.engine.running.held_outcomes import HeldOutcome

log = logging.getLogger(__name__)

T = TypeVar("T")


class EndLease(Exception):
    """End the lease with the events that `decide` adds."""

    def __init__(self, decide: Callable[[TaskDraft], object]) -> None:
        self.decide = decide


class Release(EndLease):
    """Put the task back in the queue."""

    def __init__(self, why: Literal["paused", "shutdown", "unwinding", "blocking_call"]) -> None:
        super().__init__(lambda draft: draft.add(f.TaskReleased(why=why)))


class _CannotShare(Exception):
    """The decision was not of a kind that may be committed with a held outcome."""


def refuse_transaction() -> None:
    if database.current().in_atomic_block:
        raise RuntimeError("A call was made inside a transaction, so it could not be committed.")


class TaskLease:
    patience = math.inf
    """For how many seconds a write is retried while the database cannot be reached."""

    def __init__(self, history: History, worker: str, epoch: int, supervision: Supervision) -> None:
        self.history, self.worker, self.supervision = history, worker, supervision
        self._deadlines = Deadlines(supervision)
        self.decided_at = 0.0
        self.unwinding = False
        """Whether the task was claimed to undo its effects, and not to run its agent."""
        self._epoch = epoch
        self._ended_by: BaseException | None = None
        self._closed = False
        self._held: HeldOutcome | None = None
        self._early_answers: dict[str, Return] = {}
        """The held outcome's answer, by its address."""
        self._tool_returned_at: float | None = None

    @property
    def has_running_calls(self) -> bool:
        return bool(self._deadlines.running)

    def allow_agent(self, seconds: float) -> None:
        """Give the agent's own code this long to reach its next call."""
        self._deadlines.allow_agent(seconds)

    def began(self, address: str, timeout: float, *, is_attempt: bool) -> None:
        self._deadlines.began(address, timeout, is_attempt=is_attempt)

    def ended(self, address: str) -> float:
        """Stop timing a call, and return how many seconds it ran."""
        return self._deadlines.ended(address)

    @contextmanager
    def in_control(self, *, reporting: bool = False) -> Iterator[None]:
        """Run engine code, with no deadline."""
        if self._ended_by and not reporting:
            raise Suspended
        since = self._deadlines.lift()
        try:
            yield
        except (Exception, Suspended) as error:
            if not isinstance(error, Suspended | EndLease | blocks.Block | writer.Fenced):
                log.error("Task %s met an error in its worker.", self.history.task, exc_info=error)
            self._ended_by = self._ended_by or error
            raise Suspended from None
        finally:
            if self._ended_by and not self.has_running_calls and not self._closed:
                # An async agent's failed check gets here on its loop.
                with hide_running_loop():
                    self._close(self._ended_by)
            release_connection()
            self._deadlines.restore(since)

    def check(self) -> None:
        """Raise `Suspended` if the history shows that this lease has ended."""
        task = self.history.current().task
        if (task.worker, task.epoch) != (self.worker, self._epoch):
            raise Suspended

    def answer(self, address: str) -> Answer | None:
        """The call's answer, whether that is recorded or held."""
        return self._early_answers.get(address) or self.history.answer(address)

    def write(
        self, decide: Callable[[TaskDraft], T], *, may_share: Callable[[T], bool] | None = None
    ) -> T:
        """Append, fenced by the lease.

        A held outcome goes in the same commit if `may_share` accepts what was decided. In any other
        case, or if that commit is refused, it is committed alone, and `decide` runs again after it.
        """
        refuse_transaction()
        if may_share and (held := self._begin_commit()):

            def after_outcome(draft: TaskDraft) -> T:
                held.record(draft)
                if not may_share(result := decide(draft)):
                    raise _CannotShare
                return result

            try:
                result = self._append(after_outcome)
            except database.Unreachable:
                raise  # The commit may have landed, so `decide` must not run again.
            except (Exception, Suspended):
                pass  # A real fault comes again below.
            else:
                self._end_hold()
                return result
        self.flush()
        return self._append(decide)

    def _append(self, decide: Callable[[TaskDraft], T]) -> T:
        def as_holder(draft: TaskDraft) -> T:
            self.check()
            self.decided_at = time.monotonic()
            return decide(draft)

        with self.history.secrets.activated():
            return writer.append(
                self.history, self.worker, as_holder, epoch=self._epoch, patience=self.patience
            )

    def hold(self, address: str, outcome: HeldOutcome) -> bool:
        """Leave a result for the next commit, if that is safe. If not, the caller must write it."""
        box = self.supervision.outcome_box
        if box is None or self._ended_by or self.has_running_calls:
            return False
        answer = held_outcomes.early_answer(self.history, outcome)
        if not (answer and box.put(outcome.to_bytes())):
            return False
        self._held, self._early_answers = outcome, {address: answer}
        return True

    def note_tool_returned(self) -> None:
        self._tool_returned_at = time.monotonic()

    def flush(self) -> None:
        """Commit the held outcome, if there is one."""
        if held := self._begin_commit():
            refuse_transaction()  # It could be rolled back. The supervisor records its copy.
            self.write_outcome(held.intent, held.record)
            self._end_hold()

    def _begin_commit(self) -> HeldOutcome | None:
        if self._tool_returned_at is not None:
            held_outcomes.note_pace(self.history.current().task.agent, self._tool_returned_at)
            self._tool_returned_at = None
        if self._held and self.supervision.outcome_box:
            self.supervision.outcome_box.begin_commit()
        return self._held

    def _end_hold(self) -> None:
        assert self.supervision.outcome_box
        self._held, self._early_answers = None, {}
        self.supervision.outcome_box.empty()

    def write_outcome(self, intent: UUID, record: Callable[[TaskDraft], None]) -> None:
        """Append with no fence, since an attempt's outcome matters even after the lease is lost."""
        try:
            with self.history.secrets.activated():
                writer.append(self.history, self.worker, record, patience=self.patience)
        except Damaged:
            cached = writer.FromTables(self.history.task, intent)
            writer.append(cached, self.worker, record, patience=self.patience)
            raise

    def _close(self, error: BaseException) -> None:
        self._closed = True
        try:
            self.flush()
        except Exception:
            log.exception("Task %s left an outcome to its supervisor.", self.history.task)
        if not isinstance(error, Suspended):
            try:
                source = writer.FromTables(self.history.task)
                writer.append(
                    source, self.worker, lambda d: self._let_go(d, error), patience=self.patience
                )
            except Exception:
                message = "Task %s could not be handed back. Its lease will run out."
                log.exception(message, self.history.task)
        self.allow_agent(TIME_TO_UNWIND)

    def _let_go(self, draft: TaskDraft, error: BaseException) -> None:
        task, draft.secrets = draft.state.task, self.history.secrets
        if task.worker == self.worker:
            if task.unwinding and not self.unwinding:
                error = Release("unwinding")  # What the agent was doing no longer matters.
            if isinstance(error, EndLease):
                error.decide(draft)
            elif isinstance(error, blocks.Block):
                blocks.block(draft, error)
        self._account_for_attempts(draft, error)

    def _account_for_attempts(self, draft: TaskDraft, error: BaseException) -> None:
        """Every running call has reported, so put any attempt that has no outcome in doubt."""
        cause: f.Cause = "worker_silent" if isinstance(error, writer.Fenced) else "worker_failed"
        leases.lose(draft, self.worker, cause, stopped=True)
