"""A worker and a watchdog in one thread. The worker can die at any boundary.

A boundary is the moment before a commit, or the one between recording an attempt and making it.
A death anywhere else leaves the ledger as one of those does, with less of the agent's code run.
"""

import contextlib
import functools
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar, cast
from uuid import UUID

from approvals.stops import emergency
from counterfoil import Suspended
from counterfoil.hosting import CrashPlan
from counterfoil.protocol import Assignment, Backend, Report, Request, Run
from counterfoil.supervision.deadlines import Supervision
from ledger.format import facts as f
from ledger.store import clock, writer
from ledger.store.draft import TaskDraft
from ledger.store.queries.leases import next_readback
from workers.engine.intents import readbacks
from workers.engine.replay.history import History
from workers.engine.running import leases, task_runner
from workers.engine.running.session import Session
from workers.engine.running.task_lease import TaskLease
from workers.watchdog import duties

T = TypeVar("T")

WATCHDOG = "watchdog:test"


class Worker:
    def __init__(
        self, agents: task_runner.Agents, tools: task_runner.Tools, plan: CrashPlan
    ) -> None:
        self._agents, self._tools, self._plan = agents, tools, plan
        self._restarts = count(1)
        self.outcomes: dict[tuple[str, int], Report] = {}
        """The real outcome of each attempt, by intent and number, even if it was not recorded."""

    def drain(self) -> None:
        while self._read_back() or self._run_task() or _run_watchdog():
            pass

    def _run_task(self) -> bool:
        name = f"worker:test.{next(self._restarts)}"
        claimed = leases.Claimer(name, self._agents).claim((), lambda task: None)
        if claimed is None:
            return False
        task, epoch = claimed.id, claimed.epoch
        lease = _CrashingLease(task, name, epoch, self._plan)
        task_runner.run(
            lease,
            self._agents,
            self._tools,
            lambda s: cast(Backend, _OutcomeRecorder(s, self.outcomes)),
        )
        if lease.dead:
            _append(task, None, lambda d: leases.lose(d, name, "worker_died", stopped=True))
        return True

    def _read_back(self) -> bool:
        if (due := next_readback(self._agents, (), clock.now())) is None:
            return False
        task, id = due
        if asked := _append(task, id, lambda draft: readbacks.begin(draft, id)):
            found = readbacks.ask(asked, self._tools)
            if self._plan.dies_at(f"before recording the readback of {asked.intent.tool}"):
                _append(task, id, lambda d: readbacks.abandon(d, id, "worker_died"))
            else:
                at = asked.asked_at
                _append(task, id, lambda d: readbacks.record(d, id, asked.attempt, at, found))
        return True


def _append(task: UUID, intent: UUID | None, decide: Callable[[TaskDraft], T]) -> T:
    return writer.append(writer.FromTables(task, intent), "worker:test", decide)


def _run_watchdog() -> bool:
    """Do the watchdog's duties, and return whether any added an event."""
    emergency.trip_all_due(WATCHDOG)
    before, names = duties.look()
    for duty in (duty for duty in duties.DUTIES if duty.name in names):
        for task, intent, detail in duty.candidates([]):
            act = functools.partial(duty.act, intent, detail)
            writer.append(writer.FromTables(task, intent), WATCHDOG, act)
    return bool(names) and duties.look()[0] != before


class _CrashingLease(TaskLease):
    """A lease whose worker can die. It then writes nothing, even while the code unwinds."""

    def __init__(self, task: UUID, worker: str, epoch: int, plan: CrashPlan) -> None:
        super().__init__(History(task), worker, epoch, Supervision())
        self._plan = plan
        self.dead = False
        self._attempt_at: str | None = None  # The tool whose attempt this commit starts.

    def _append(self, decide: Callable[[TaskDraft], T]) -> T:
        self._attempt_at = None
        result = super()._append(functools.partial(self._before_commit, decide))
        if self._attempt_at:
            self._boundary(f"after recording an attempt at {self._attempt_at}, before making it")
        return result

    def write_outcome(self, intent: UUID, record: Callable[[TaskDraft], None]) -> None:
        super().write_outcome(intent, functools.partial(self._before_commit, record))

    def _close(self, error: BaseException) -> None:
        with contextlib.suppress(Suspended):
            super()._close(error)

    def _let_go(self, draft: TaskDraft, error: BaseException) -> None:
        let_go = super()._let_go
        self._before_commit(lambda draft: let_go(draft, error), draft)

    def _before_commit(self, decide: Callable[[TaskDraft], T], draft: TaskDraft) -> T:
        if self.dead:
            raise Suspended
        result = decide(draft)
        started = [e.facts for e in draft.events if isinstance(e.facts, f.AttemptStarted)]
        self._attempt_at = draft.state.intents[started[0].intent].tool if started else None
        if draft.events:
            self._boundary(f"before recording {_describe(draft)}")
        return result

    def _boundary(self, boundary: str) -> None:
        if self._plan.dies_at(f"in {self.history.current().task.agent}, {boundary}"):
            self.dead = True
            raise Suspended


def _describe(draft: TaskDraft) -> str:
    event = draft.events[0]
    facts = event.facts
    if isinstance(facts, f.IntentFacts):
        return f"{event.header.type} of {draft.state.intents[facts.intent].tool}"
    return event.header.type + (f" of {facts.name}" if isinstance(facts, f.CallFacts) else "")


class _OutcomeRecorder:
    """Wraps the agent's session, to keep the outcomes that a crash would lose."""

    def __init__(self, session: Session, outcomes: dict[tuple[str, int], Report]) -> None:
        self._session, self._outcomes = session, outcomes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def report(self, request: Request, work: Assignment, outcome: Report) -> None:
        if isinstance(work, Run):
            self._outcomes[work.key, work.attempt] = outcome
        self._session.report(request, work, outcome)
