"""One run of a task under one lease: the SDK's backend for hosted agents.

Nothing that goes wrong in here reaches the agent as an error that it could retry around. The
agent is unwound with `Suspended`, and from then on every call raises that again.
"""

import functools
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, Protocol, TypeVar, cast
from uuid import UUID

from django import db
from django.conf import settings

from counterfoil import Suspended
from counterfoil._definitions import Agent
from counterfoil._protocol import (
    Described,
    Directive,
    NoteCall,
    NotSent,
    Outcome,
    Prepare,
    Prepared,
    Raised,
    Report,
    Request,
    Returned,
    Run,
    StepCall,
    ToolCall,
    Verified,
    Verify,
    Work,
)
from ledger import clock, writer
from ledger.draft import TaskDraft
from ledger.pure import facts as f
from ledger.pure.events import Damaged
from workers.engine import blocks, business_keys, hooks, leases, outcomes, steps, tool_calls
from workers.engine.history import Diverged, History

log = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_NAP = 1.0
"""A shorter wait is spent in the process. A longer one is a durable timer."""
TIME_TO_UNWIND = 5.0


class Watch(Protocol):
    """The session's line to whatever can end its process."""

    @property
    def stopping(self) -> bool: ...

    def allow(self, seconds: float, step: str | None = None) -> None:
        """User code is about to run, and must be ended if it takes longer."""


class Session:
    def __init__(self, task: UUID, worker: str, epoch: int, watch: Watch) -> None:
        self.task = str(task)
        self._id, self._worker, self._epoch, self._watch = task, worker, epoch, watch
        self._history = History(task)
        self._agent_timeout = math.inf
        self._decided_at = self._run_began = 0.0
        self._over = False

    def run(self, agents: dict[str, Agent[..., Any]]) -> None:
        try:
            with self._in_control():
                self._history.load()
                task = self._history.current().task
                stored_input = self._history.part(task.input)
            agent = agents[task.agent]
            self._agent_timeout = agent.timeout
            self._watch.allow(agent.timeout)
            ending = agent.run(self, stored_input)
            with self._in_control():
                self._finish(ending)
        except Suspended:
            pass

    def ask(self, request: Request) -> Directive:
        with self._in_control():
            self._history.visit(request)
            return self._drive(request)

    def report(self, request: StepCall | ToolCall, work: Work, outcome: Report) -> Directive:
        with self._in_control():
            if isinstance(work, Prepare) and isinstance(outcome, Prepared):
                return self._drive(request, hooks.Sight(work, outcome, clock.now()))
            self._record(request, work, outcome)
            if self._history.current().task.worker != self._worker:
                raise Suspended
            return self._drive(request)

    def _record(self, request: StepCall | ToolCall, work: Work, outcome: Report) -> None:
        history, took = self._history, time.monotonic() - self._run_began
        match request, work, outcome:
            case StepCall(), Run(), Returned() | Described() | Raised():
                self._write(lambda d: steps.record(d, history, request, work, outcome, took))
            case ToolCall(), Run(), Returned() | Described() | Raised() | NotSent():
                self._record_attempt(work, outcome)
            case ToolCall(), Verify(), Verified():
                self._write(lambda d: hooks.record(d, d.state.intents[UUID(work.key)], outcome))
            case ToolCall(), Prepare() | Verify(), Raised() | NotSent():
                self._write(lambda d: hooks.fail(d, history, request, work, outcome))
            case _:
                raise TypeError(f"{type(outcome).__name__} cannot come of {type(work).__name__}.")

    def cannot_read(self, address: str, why: str) -> NoReturn:
        with self._in_control():
            raise Diverged(address, self._history.shown(address), f"cannot use its result. {why}")

    @contextmanager
    def _in_control(self) -> Iterator[None]:
        """Our own work has no deadline: a worker that holds an outcome must live to record it."""
        if self._over:
            raise Suspended
        self._watch.allow(math.inf)
        try:
            yield
        except (Exception, Suspended) as error:
            self._over = True
            try:
                self._let_go(error)
            except Exception:
                log.exception(
                    "Task %s could not be handed back. Its lease will run out.", self.task
                )
            self._watch.allow(TIME_TO_UNWIND)
            raise Suspended from None

    def _drive(self, request: Request, seen: hooks.Sight | None = None) -> Directive:
        while (answer := self._history.answer(request.address)) is None:
            try:
                move = self._write(functools.partial(self._decide, request, seen))
            except db.IntegrityError as error:
                if business_keys.lost_race(error):
                    continue
                raise
            if self._history.current().task.worker is None and not isinstance(move, Run):
                raise Suspended
            if isinstance(move, float):
                time.sleep(move)
            elif move and isinstance(request, StepCall | ToolCall):
                attempt = isinstance(request, ToolCall) and isinstance(move, Run)
                if attempt and not self._may_send(cast(Run, move)):
                    continue
                self._run_began = time.monotonic()
                self._watch.allow(request.timeout, None if attempt else request.address)
                return move
        self._watch.allow(self._agent_timeout)
        return answer

    def _decide(
        self, request: Request, seen: hooks.Sight | None, draft: TaskDraft
    ) -> Work | float | None:
        """Leave to run, seconds to nap, or None to look at the history again."""
        if self._history.answer(request.address):
            return None
        if draft.state.task.paused or self._watch.stopping:
            draft.add(f.TaskReleased(why="paused" if draft.state.task.paused else "shutdown"))
            return None
        move: tool_calls.Move
        if isinstance(request, StepCall):
            move = steps.begin(draft, self._history, request)
        elif isinstance(request, ToolCall):
            move = tool_calls.begin(draft, self._history, request, seen)
        elif isinstance(request, NoteCall):
            draft.add(f.NoteRecorded(address=request.address), text=request.text)
            return None
        else:
            move = steps.sleep(draft, self._history, request)
        if not isinstance(move, f.Wait):
            return move
        intent = (
            draft.state.intents.get(move.intent) if move.intent and move.kind == "intent" else None
        )
        until = intent.due_at if intent and intent.next == "attempt" else move.until
        if until and (nap := (until - draft.at).total_seconds()) <= LONGEST_NAP:
            return max(nap, 0.0)
        draft.add(f.TaskSuspended(waits=(move,)))
        return None

    def _may_send(self, run: Run) -> bool:
        """Leave to send lapses if it is heard of late, as after an outage or a freeze."""
        attempt = self._history.current().intents[UUID(run.key)].attempts[run.attempt - 1]
        age = time.monotonic() - self._decided_at
        if attempt.state == "in_flight" and age < settings.LEASE_SECONDS:
            return True
        late = Raised("NotExecuted", "The worker heard too late that it could send, and did not.")
        self._record_attempt(run, NotSent(late, retryable=True))
        return False

    def _write(self, decide: Callable[[TaskDraft], T]) -> T:
        """Append as the holder of the lease, however long the database is away."""

        def as_holder(draft: TaskDraft) -> T:
            task = draft.state.task
            if (task.worker, task.epoch) != (self._worker, self._epoch):
                raise Suspended
            self._decided_at = time.monotonic()
            return decide(draft)

        if db.connection.in_atomic_block:
            raise RuntimeError(
                "A call was made inside a transaction, so it could not be committed."
            )
        return writer.append(
            self._history, self._worker, as_holder, epoch=self._epoch, patience=math.inf
        )

    def _record_attempt(self, run: Run, outcome: Outcome) -> None:
        """Unfenced: what happened at the target is wanted even after the lease is lost."""
        intent = UUID(run.key)

        def record(draft: TaskDraft) -> None:
            outcomes.record(draft, intent, run.attempt, outcome)

        try:
            writer.append(self._history, self._worker, record, patience=math.inf)
        except Damaged:
            cached = writer.FromTables(self._id, intent)
            writer.append(cached, self._worker, record, patience=math.inf)
            raise

    def _finish(self, ending: Returned | Described | Raised) -> None:
        if isinstance(ending, Described):
            ending = Raised("UnstorableValue", f"The agent's result: {ending.description}")
        if isinstance(ending, Returned):
            self._history.check_all_visited("returned without making this call.")
            self._write(lambda draft: draft.add(f.TaskCompleted(), result=ending.value))
        else:
            instead = f"raised {ending.type} before making this call: {ending.message}"
            self._history.check_all_visited(instead)
            error = outcomes.error_part(ending)
            self._write(lambda draft: draft.add(f.TaskFailed(), error=error))

    def _let_go(self, error: BaseException) -> None:
        if isinstance(error, Suspended):
            return
        if not isinstance(error, Diverged | Damaged | writer.Fenced):
            log.error("Task %s met an error in its worker.", self.task, exc_info=error)

        def decide(draft: TaskDraft) -> None:
            held = draft.state.task.worker == self._worker
            if isinstance(error, Diverged | Damaged) and held:
                blocks.block(draft, error)
            silent = isinstance(error, writer.Fenced)
            leases.lose(
                draft, self._worker, "worker_silent" if silent else "worker_failed", stopped=True
            )

        writer.append(writer.FromTables(self._id), self._worker, decide, patience=math.inf)
