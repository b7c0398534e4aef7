"""The one way that events are written.

A caller gives a function that *decides*: it reads the task's state and adds events to a draft. The
draft is committed by one statement (see `statement`), normally with no lock held in between. If
that fails, `_persist` decides again on newer state. So the function may run several times, and must
have no effect outside its draft. There are four cases to handle.

Conflicts. Another writer moved the chain, a guard changed, the draft grew too old, or another task
won a unique index. Nothing was written, so the loop tries again. After two misses it locks the
task's row while it decides, so that a slow writer, such as a kill, cannot lose to a fast one for
ever.

Fencing. A worker passes the epoch of its lease, and the statement writes only while that lease is
live. The statement does not say why it missed. But if the next read shows that the chain has not
moved, then it was no conflict: the lease has ended (`Fenced`), or with no lease, the stored chain
is damaged.

Lost replies. If the connection drops during a commit, the draft may or may not be stored, and
writing it again could record a thing twice. It is kept in `unsure`. Each later round looks for its
last header in the chain, and if that is there, returns the draft's own result. Inside the caller's
transaction an outage is raised instead, since the whole transaction is lost.

Durability. Only the reply to a commit proves that a synchronous standby has it (see `durability`).
So when a draft is found by reading, or the decision finds nothing to add, the writer waits for one
more commit before the caller may act on the answer.
"""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar
from uuid import UUID

from django import db

from ledger.format.events import SYSTEM, ChainEnd, Damaged
from ledger.format.facts import Facts, types_with
from ledger.format.state import State
from ledger.store import durability, guards, statement, tables
from ledger.store.database import (
    Unreachable,
    after_commit,
    brief_transaction,
    current,
    query,
    reconnect,
)
from ledger.store.draft import Draft, FirstDraft, Outdated, TaskDraft

log = logging.getLogger(__name__)

T = TypeVar("T")
D = TypeVar("D", bound=Draft)

_RACED_FOR = ("one_holder_per_key", "one_writer_per_version", "one_signal_per_receipt")
"""Unique indexes that settle races between tasks. The loser decides again."""

_LOGGED = frozenset(types_with("logged", "ends_task"))
_ENDINGS = frozenset(types_with("ends_task"))
_NO_LOCK = contextlib.nullcontext()

on_ready: list[Callable[[str], None]] = []
"""Called with an agent's name after a commit that leaves work for it."""
on_end: list[Callable[[UUID], None]] = []
"""Called with a task's id after the commit that ends it."""


class Fenced(Exception):
    """The worker's lease has run out or passed to another."""


class StateSource(Protocol):
    """Where a writer gets the state that it decides on."""

    def current(self, *, refresh: bool) -> State: ...
    def committed(self, draft: TaskDraft) -> None: ...


@dataclass(frozen=True)
class FromTables:
    task: UUID
    intent: UUID | None = None
    seen: State | None = None
    """All that the decision needs, if the caller has just read it."""

    def current(self, *, refresh: bool) -> State:
        if self.seen and not refresh:
            return self.seen
        return tables.load(self.task, self.intent)

    def committed(self, draft: TaskDraft) -> None:
        pass


def append(
    source: StateSource,
    actor: str,
    decide: Callable[[TaskDraft], T],
    *,
    epoch: int | None = None,
    patience: float = 3,
) -> T:
    """Commit what `decide` adds, and return what it returns. If it raises, nothing is written.

    With `epoch`, write only under a live lease of that epoch. `patience` is how many seconds to
    keep trying while the database cannot be reached.
    """

    def compose(refresh: bool) -> tuple[TaskDraft, T]:
        draft = TaskDraft(source.current(refresh=refresh), actor)
        return draft, decide(draft)

    draft, result, had_reply = _persist(compose, epoch, patience)
    if not had_reply:
        source.current(refresh=True)
    elif draft.events:
        source.committed(draft)
    _announce(draft)
    return result


def create(
    task: UUID, actor: str, agent: str, begin: Callable[[TaskDraft], object], *, wake: bool = True
) -> bool:
    """Start a task's chain with what `begin` adds. False if a task with this id exists.

    Without `wake`, it is for the caller to tell a worker.
    """

    def compose(refresh: bool) -> tuple[Draft, bool]:
        if refresh and query("SELECT 1 FROM ledger_task WHERE id = %(task)s", {"task": task}):
            return Draft(ChainEnd(task), actor), False
        draft = FirstDraft(task, actor, agent)
        begin(draft)
        return draft, True

    draft, created, _ = _persist(compose, None, 3)
    _announce(draft, wake=wake)
    return created


def lock_system_chain() -> ChainEnd:
    """Keep others from appending until the transaction ends. Call this before deciding."""
    return ChainEnd(SYSTEM, *query("SELECT seq, head FROM ledger_log FOR UPDATE")[0])


def record(actor: str, facts: Facts, **parts: bytes | None) -> None:
    """Add an event to the system chain, inside the caller's transaction if there is one."""

    def compose(refresh: bool) -> tuple[Draft, None]:
        draft = Draft(lock_system_chain(), actor)
        draft.add(facts, ref=None, **parts)
        return draft, None

    _persist(compose, None, 3)


def _persist(
    compose: Callable[[bool], tuple[D, T]], epoch: int | None, patience: float
) -> tuple[D, T, bool]:
    """Returns the committed draft, its result, and whether the commit's own reply was received."""
    give_up = time.monotonic() + patience
    unsure: list[tuple[D, T]] = []
    refused: Draft | None = None
    refresh, conflicts = False, 0
    while True:
        try:
            with _task_locked(refused.after.chain) if refused and conflicts > 1 else _NO_LOCK:
                # Read first, then look for a lost reply. If it commits later, this draft conflicts.
                try:
                    draft, result = compose(refresh)
                except Exception:
                    if landed := _find_committed(unsure):  # Our own write may be why it failed.
                        return (*landed, False)
                    raise
                if landed := _find_committed(unsure):
                    return (*landed, False)
                if not draft.events:
                    if guards.were_outdated(draft):
                        continue
                    # The caller may report what it read as done, so that must be durable. A worker
                    # need not wait, since it commits an attempt before it causes any effect.
                    if epoch is None:
                        durability.confirm()
                    return draft, result, True
                if refused and refused.after == draft.after:  # Nobody else wrote: no conflict.
                    chain = draft.after.chain
                    if epoch is not None:
                        raise Fenced(f"The lease on task {chain} has ended.")
                    raise Damaged(chain, draft.after.seq + 1, "missing", "it is missing")
                unsure.append((draft, result))
                written, stale = _commit(draft, epoch)
            if written:
                return draft, result, True
            unsure.pop()
            refused, conflicts = None if stale else draft, conflicts + 1
        except Outdated:
            unsure.pop()
            refused = None
        except db.IntegrityError as error:
            if current().in_atomic_block or not any(name in str(error) for name in _RACED_FOR):
                raise
            unsure.pop()
            refused = None
        except Unreachable:
            if current().in_atomic_block or time.monotonic() > give_up:
                raise
            reconnect()
            time.sleep(0.1)
        refresh = True


@contextlib.contextmanager
def _task_locked(task: UUID) -> Iterator[None]:
    with brief_transaction():
        query("SELECT FROM ledger_task WHERE id = %(task)s FOR NO KEY UPDATE", {"task": task})
        yield


def _find_committed(unsure: list[tuple[D, T]]) -> tuple[D, T] | None:
    """The draft whose reply was lost, if it was committed. It is durable once this returns."""
    sql = "SELECT header FROM ledger_event WHERE chain = %(chain)s AND seq = %(seq)s"
    for draft, result in unsure:
        last = draft.stored[-1]
        if query(sql, {"chain": draft.after.chain, "seq": last.seq}) == [(last.header,)]:
            durability.confirm()
            return draft, result
    return None


def _announce(draft: Draft, *, wake: bool = True) -> None:
    """Arrange to log notable events, and to wake a worker if the task has work for one."""
    if not (isinstance(draft, TaskDraft) and draft.events):
        return
    for event in draft.events:
        if (header := event.header).type in _LOGGED:
            about = {"task": header.task, "agent": header.agent, "event": header.type}
            note = functools.partial(log.info, "Task %(task)s of %(agent)s: %(event)s", extra=about)
            after_commit(functools.partial(note, about))
    task, intents = draft.state.task, draft.state.changed.intents.values()
    # The events say so, and `draft.base` cannot: its source has already moved it on.
    if on_end and any(event.header.type in _ENDINGS for event in draft.events):
        for told in on_end:
            after_commit(functools.partial(told, task.id))
    checks = (i.next == "readback" and i.due_at and i.due_at <= draft.at for i in intents)
    if wake and (task.status == "queued" or any(checks)) and not task.remote:
        for listener in on_ready:
            after_commit(functools.partial(listener, task.agent))


def _commit(draft: Draft, epoch: int | None) -> tuple[bool, bool]:
    if not draft.transaction_hooks:
        return statement.write(draft, epoch)
    with brief_transaction():
        written, stale = statement.write(draft, epoch)
        for hook in draft.transaction_hooks if written else ():
            hook()
    return written, stale
