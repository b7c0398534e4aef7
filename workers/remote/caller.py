"""Who sent a request, and the engine's lease and session, rebuilt for the length of that request.

A worker keeps these objects for as long as it has a task. Any web process may get a remote task's
next request, so here they are rebuilt from the ledger, with a cache of histories to make it cheap.
"""

import functools
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from counterfoil import Suspended, codec
from counterfoil.protocol import Assignment, StepCall, ToolCall
from counterfoil.protocol.messages import HolderRequest, RunnerState
from counterfoil.supervision.deadlines import Supervision
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, not_found
from ledger.store import keyfile, row_checks, writer
from ledger.store.draft import TaskDraft
from ledger.store.queries import brief_tasks
from ledger.store.queries.brief_tasks import BriefTask
from ledger.store.queries.leases import held_by
from workers.engine.replay.history import History
from workers.engine.running import blocks, leases
from workers.engine.running.session import Session
from workers.engine.running.task_lease import EndLease, TaskLease
from workers.remote import runner_identity

CACHE_SIZE = 512
CACHE_SECONDS = 120.0


def worker_name(actor: Actor, holder: UUID, runner: UUID | None) -> str:
    """A holder's name in the ledger. It is a keyed hash, which does not reveal the holder."""
    own = keyfile.keys().mac("holder", codec.encode([actor.id, holder]))
    if runner is None:
        return f"remote:{own[:8].hex()}"
    return f"{runner_identity.process_id(actor, runner)}.{own[:8].hex()}"


@dataclass(frozen=True)
class Caller:
    actor: Actor
    task: UUID
    body: HolderRequest

    @functools.cached_property
    def worker(self) -> str:
        runner = self.body.runner
        return worker_name(self.actor, self.body.holder, runner.id if runner else None)

    def authorize(self) -> BriefTask:
        if self.body.runner:
            return self._authorize_runner()
        row = self.actor.get_brief(self.task)
        self.actor.require(May.REPORT, row.agent)
        if not row.remote:
            raise Conflict("not_remote", f"Task {row.id} runs on workers, and only there.")
        return row

    def _authorize_runner(self) -> BriefTask:
        """A runner that has lost an agent may still finish and report what it had begun."""
        row = brief_tasks.get(self.task)
        recorded = row_checks.ownerships([self.task]).get(self.task)
        if row and recorded and not recorded.remote and self.actor.may(May.REPORT, recorded.agent):
            if runner_identity.served(self.actor, [recorded.agent]):
                return row
            was_served = runner_identity.once_served(self.actor, recorded.agent)
            if was_served and (self.task, self.worker) in held_by(self.worker):
                return row
        raise not_found("task", self.task)

    def encode(self, stored: bytes | None) -> Any:
        """Write a stored value for a reply, in the encoding that the caller asked for."""
        if stored is None:
            return None
        return codec.plain(stored) if self.body.encoding == "json" else stored.decode()


class _RunnerSupervision(Supervision):
    def __init__(self, runner: RunnerState | None) -> None:
        self._runner = runner

    @property
    def stopping(self) -> bool:
        return bool(self._runner and self._runner.stopping)


class RemoteLease(TaskLease):
    """The server cannot see the client's work, so it never assumes that the work has stopped."""

    patience = 3
    step_seconds = 0.0
    """How long the client says that the step which it is reporting ran."""

    def __init__(self, history: History, caller: Caller, row: BriefTask) -> None:
        runner = caller.body.runner
        super().__init__(history, caller.worker, row.epoch, _RunnerSupervision(runner))
        self.expires_at: datetime = row.lease_until or row.last_at
        self.continuation = runner.continuation if runner else None
        """One holder runs many continuations, so a late request could name a call of another."""
        self._is_busy = bool(runner and runner.busy)

    @property
    def has_running_calls(self) -> bool:
        return self._is_busy

    def check(self) -> None:
        super().check()
        if self.continuation not in (None, self.history.current().task.continuation):
            raise Suspended

    def ended(self, address: str) -> float:
        return self.step_seconds

    @contextmanager
    def in_control(self, *, reporting: bool = False) -> Iterator[None]:
        """An unexpected error goes to the client, which keeps its lease and tries again."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, EndLease | blocks.Block | writer.Fenced):
                raise
            if self.has_running_calls and not isinstance(error, writer.Fenced):
                raise Suspended from None  # The runner asks again once those calls have reported.
            cause, source = error, writer.FromTables(self.history.task)
            writer.append(source, self.worker, lambda draft: self._let_go(draft, cause))
            raise Suspended from None

    def _account_for_attempts(self, draft: TaskDraft, error: BaseException) -> None:
        if isinstance(error, writer.Fenced):
            leases.lose(draft, self.worker, "worker_silent", stopped=False)


class RemoteSession(Session):
    def __init__(self, lease: RemoteLease, *, compensate: bool = False) -> None:
        super().__init__(lease, timeout=math.inf, compensate=compensate)

    def _begin(self, request: StepCall | ToolCall, work: Assignment) -> bool:
        """The client checks for itself that it is not too late to start, with `DoRun.within`."""
        return True


@dataclass
class _CachedHistory:
    lock: threading.Lock = field(default_factory=threading.Lock)
    history: History | None = None
    is_whole: bool = False
    """Otherwise it may start at the snapshot of a continuation."""
    used_at: float = 0.0


_cache: OrderedDict[UUID, _CachedHistory] = OrderedDict()
_cache_lock = threading.Lock()


def _cache_entry(task: UUID) -> _CachedHistory:
    now = time.monotonic()
    with _cache_lock:
        while _cache and (
            len(_cache) > CACHE_SIZE or next(iter(_cache.values())).used_at < now - CACHE_SECONDS
        ):
            _cache.popitem(last=False)
        entry = _cache.setdefault(task, _CachedHistory())
        _cache.move_to_end(task)
        entry.used_at = now
        return entry


@contextmanager
def open_task(
    caller: Caller, row: BriefTask | None = None, *, reload: bool = False
) -> Iterator[RemoteLease]:
    """Authorize the caller and load the task's history. Raise `Suspended` if it must stop.

    The caller may not hold the lease that this yields. `lease.check()` tests that. `row` is what
    `caller.authorize()` returned, if it was called and nothing has been written since.
    """
    row, entry = row or caller.authorize(), _cache_entry(caller.task)
    with entry.lock:
        # It is put back only if the request ends normally. An error may leave it half updated.
        cached, entry.history = None if reload else entry.history, None
        # Only a runner's task has continuations, and only undoing needs what came before them.
        needs_whole = not caller.body.runner or row.unwinding is not None
        if needs_whole and not entry.is_whole:
            cached = None
        entry.is_whole = needs_whole
        if cached:
            task = cached.current().task
            may_be_erased = row.ended and task.seq != row.seq
            # After a failover, the cache may have events that the database has lost.
            has_lost_events = task.seq >= row.seq and task.head != row.head
            if may_be_erased or has_lost_events:
                cached = None
        history = cached or History(caller.task)
        lease = RemoteLease(history, caller, row)
        with lease.in_control():
            if cached is None:
                history.load(whole=needs_whole)
            elif history.current().task.seq != row.seq:
                history.current(refresh=True)
        history.replay.assume(caller.body.unvisited)
        history.reaches = lambda agent: caller.actor.may(May.REPORT, agent)
        try:
            yield lease
        except Suspended:
            entry.history = history
            raise
        entry.history = history
