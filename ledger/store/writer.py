"""The one way that events are written.

A caller gives a function that decides what to add. When another writer gets in first, that function
is called again on the newer state, so no decision is written on top of a state that it did not see.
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
from ledger.store.database import Unreachable, brief_transaction, current, query, reconnect
from ledger.store.draft import Draft, FirstDraft, Outdated, TaskDraft

log = logging.getLogger(__name__)

T = TypeVar("T")
D = TypeVar("D", bound=Draft)

_RACED_FOR = ("one_holder_per_key", "one_writer_per_version", "one_signal_per_receipt")
"""Unique indexes that settle races between tasks. The loser decides again."""

_LOGGED = frozenset(types_with("logged", "ends_task"))
_NO_TURN = contextlib.nullcontext()

on_ready: list[Callable[[str], None]] = []
"""Called with an agent's name after a commit that leaves work for it."""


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

    draft, result, fresh = _persist(compose, epoch, patience)
    if fresh and draft.events:
        source.committed(draft)
    elif not fresh:
        source.current(refresh=True)
    _announce(draft)
    return result


def create(task: UUID, actor: str, agent: str, begin: Callable[[TaskDraft], object]) -> bool:
    """Start a task's chain with what `begin` adds. False if a task with this id exists."""

    def compose(refresh: bool) -> tuple[Draft, bool]:
        if refresh and query("SELECT 1 FROM ledger_task WHERE id = %(task)s", {"task": task}):
            return Draft(ChainEnd(task), actor), False
        begin(draft := FirstDraft(task, actor, agent))
        return draft, True

    draft, created, _ = _persist(compose, None, 3)
    _announce(draft)
    return created


def lock_system_chain() -> ChainEnd:
    """Until the transaction ends, nobody else adds to it. Take it before deciding what to add."""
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
    """The draft that landed, its result, and whether that was heard at once or found out later."""
    give_up = time.monotonic() + patience
    unsure: list[tuple[D, T]] = []
    refused: Draft | None = None
    refresh, conflicts = False, 0
    while True:
        try:
            with _turn(refused.after.chain) if refused and conflicts > 1 else _NO_TURN:
                # Look for lost replies after reading: a draft that lands later makes ours conflict.
                try:
                    draft, result = compose(refresh)
                except Exception:
                    if landed := _landed(unsure):  # What it ran into may be our own write.
                        return (*landed, False)
                    raise
                if landed := _landed(unsure):
                    return (*landed, False)
                if not draft.events:
                    if guards.were_outdated(draft):
                        continue
                    # The caller may report what it found as done. A lease's holder need not wait,
                    # since it commits an attempt before any effect.
                    if epoch is None:
                        durability.confirm()
                    return draft, result, True
                if refused and refused.after == draft.after:
                    _explain_refusal(draft, epoch)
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
def _turn(task: UUID) -> Iterator[None]:
    """Hold a busy task still, so that a slower writer, such as a kill, cannot lose for ever."""
    with brief_transaction():
        query("SELECT FROM ledger_task WHERE id = %(task)s FOR NO KEY UPDATE", {"task": task})
        yield


def _landed(unsure: list[tuple[D, T]]) -> tuple[D, T] | None:
    """The draft whose reply was lost, if it was committed. It is durable once this returns."""
    sql = "SELECT header FROM ledger_event WHERE chain = %(chain)s AND seq = %(seq)s"
    for draft, result in unsure:
        last = draft.stored[-1]
        if query(sql, {"chain": draft.after.chain, "seq": last.seq}) == [(last.header,)]:
            durability.confirm()
            return draft, result
    return None


def _explain_refusal(draft: Draft, epoch: int | None) -> None:
    """Nobody else wrote, and yet the head did not move."""
    if epoch is not None:
        raise Fenced(f"The lease on task {draft.after.chain} has ended.")
    raise Damaged(draft.after.chain, draft.after.seq + 1, "missing", "it is missing")


def _announce(draft: Draft) -> None:
    if not (isinstance(draft, TaskDraft) and draft.events):
        return
    for event in draft.events:
        if (header := event.header).type in _LOGGED:
            about = {"task": header.task, "agent": header.agent, "event": header.type}
            note = functools.partial(log.info, "Task %(task)s of %(agent)s: %(event)s", extra=about)
            current().on_commit(functools.partial(note, about))
    task, intents = draft.state.task, draft.state.changed.intents.values()
    checks = (i.next == "readback" and i.due_at and i.due_at <= draft.at for i in intents)
    if (task.status == "queued" or any(checks)) and not task.remote:
        for listener in on_ready:
            current().on_commit(functools.partial(listener, task.agent))


def _commit(draft: Draft, epoch: int | None) -> tuple[bool, bool]:
    if not draft.transaction_hooks:
        return statement.write(draft, epoch)
    with brief_transaction():
        written, stale = statement.write(draft, epoch)
        for companion in draft.transaction_hooks if written else ():
            companion()
    return written, stale
