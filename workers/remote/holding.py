"""A remote process's hold on a task, rebuilt for the length of one request."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from counterfoil import Suspended, codec
from counterfoil.protocol import StepCall, ToolCall, Work
from ledger.access.actors import Actor, May
from ledger.errors import Conflict
from ledger.models import Task
from ledger.store import keyfile, writer
from ledger.store.draft import TaskDraft
from workers.engine.replay.history import History
from workers.engine.running import blocks, leases
from workers.engine.running.session import Session
from workers.engine.running.task_lease import EndLease, TaskLease, Unsupervised

MOST_KEPT = 512
KEPT_FOR = 120.0


@dataclass(frozen=True)
class Caller:
    """`holder` is random, and known only to the process that made it up for one claim.

    `unvisited` is a recorded call that its code has yet to make again, if there is one. `code`
    is the fingerprint of that code, which a claim may give.
    """

    actor: Actor
    task: UUID
    holder: UUID
    unvisited: str | None = None
    code: str | None = None

    @property
    def worker(self) -> str:
        """What the ledger calls it. Nobody can act as it by reading that."""
        named = codec.encode([self.actor.id, self.holder])
        return f"remote:{keyfile.keys().mac('holder', named)[:8].hex()}"

    def checked(self) -> Task:
        row = self.actor.get(Task, self.task)
        self.actor.require(May.REPORT, row.agent)
        if not row.remote:
            raise Conflict("not_remote", f"Task {row.id} runs on workers, and only there.")
        return row


class RemoteHold(TaskLease):
    """What the client has running is not known here, so it is never taken to have stopped."""

    patience = 3
    took = 0.0
    lease_until: datetime

    def ended(self, address: str) -> float:
        return self.took

    @contextmanager
    def in_control(self, *, reporting: bool = False) -> Iterator[None]:
        """Any other error goes to the client, which keeps its lease and tries again."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, EndLease | blocks.Block | writer.Fenced):
                raise
            cause, source = error, writer.FromTables(self.history.task)
            writer.append(source, self.worker, lambda draft: self._let_go(draft, cause))
            raise Suspended from None

    def _account_for_attempts(self, draft: TaskDraft, error: BaseException) -> None:
        if isinstance(error, writer.Fenced):
            leases.lose(draft, self.worker, "worker_silent", stopped=False)


class RemoteSession(Session):
    def __init__(self, hold: RemoteHold, *, compensate: bool = False) -> None:
        super().__init__(hold, timeout=math.inf, compensate=compensate)

    def _begin(self, request: StepCall | ToolCall, work: Work) -> bool:
        """The client is told how long its leave lasts, and checks that itself."""
        return True


@dataclass
class _Kept:
    lock: threading.Lock = field(default_factory=threading.Lock)
    history: History | None = None
    used_at: float = 0.0


_kept: OrderedDict[UUID, _Kept] = OrderedDict()
_keeping = threading.Lock()


def _keep(task: UUID) -> _Kept:
    """Histories are kept a while, so that a request need not read the whole chain."""
    now = time.monotonic()
    with _keeping:
        while _kept and (
            len(_kept) > MOST_KEPT or next(iter(_kept.values())).used_at < now - KEPT_FOR
        ):
            _kept.popitem(last=False)
        kept = _kept.setdefault(task, _Kept())
        _kept.move_to_end(task)
        kept.used_at = now
        return kept


@contextmanager
def holding(caller: Caller, *, afresh: bool = False) -> Iterator[RemoteHold]:
    """Raises `Suspended` when the caller must stop. It need not have the lease to get this far."""
    row, kept = caller.checked(), _keep(caller.task)
    with kept.lock:
        known, kept.history = kept.history, None  # It is put back only if it can be trusted.
        if afresh or (known and row.ended and known.current().task.seq != row.seq):
            known = None  # What has ended can be erased.
        if known and (ours := known.current().task).seq >= row.seq and ours.head != row.head:
            known = None  # After a failover, it may have events that the database lacks.
        history = known or History(caller.task)
        hold = RemoteHold(history, caller.worker, row.epoch, Unsupervised())
        hold.lease_until = row.lease_until or row.last_at
        with hold.in_control():
            if known is None:
                history.load(whole=True)
            elif history.current().task.seq != row.seq:
                history.current(refresh=True)
        history.replay.assume(caller.unvisited)
        history.reaches = lambda agent: caller.actor.may(May.REPORT, agent)
        try:
            yield hold
        except Suspended:
            kept.history = history
            raise
        kept.history = history
