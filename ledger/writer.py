"""The one way that events are written.

One prepared statement moves the chain's head, if nobody else has, and in the same commit writes
the events and their parts, queues them for sealing and updates the query tables. A caller gives a
function that decides what to add. When another writer gets in first, that function is called
again on the newer state, so no decision is ever written on top of a state that it did not see.
"""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol, TypeVar
from uuid import UUID

from django import db
from django.conf import settings

from ledger import clock, guards, keyfile, tables
from ledger.database import Unreachable, query, reconnect
from ledger.draft import Draft, FirstDraft, Outdated, TaskDraft
from ledger.pure.events import SYSTEM, Damaged, Link
from ledger.pure.facts import Facts, TaskClaimed
from ledger.pure.state import State

T = TypeVar("T")
D = TypeVar("D", bound=Draft)

STALE_AFTER = timedelta(seconds=10)
"""A decision older than this is made again: its process may have been frozen past an expiry."""

_RACED_FOR = ("one_holder_per_key", "one_writer_per_version", "one_signal_per_receipt")
"""Unique indexes that settle races between tasks. The loser decides again."""

on_ready: list[Callable[[str], None]] = []
"""Called with an agent's name after a commit that leaves work for it."""


class Fenced(Exception):
    """The worker's lease has run out or passed to another."""


class Source(Protocol):
    """Where a writer gets the state that it decides on."""

    def current(self, *, refresh: bool) -> State: ...
    def committed(self, draft: TaskDraft) -> None: ...


@dataclass(frozen=True)
class FromTables:
    task: UUID
    intent: UUID | None = None

    def current(self, *, refresh: bool) -> State:
        return tables.load(self.task, self.intent)

    def committed(self, draft: TaskDraft) -> None:
        pass


def append(
    source: Source,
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
            return Draft(Link(task), actor), False
        begin(draft := FirstDraft(task, actor, agent))
        return draft, True

    draft, created, _ = _persist(compose, None, 3)
    _announce(draft)
    return created


def record(actor: str, facts: Facts, **parts: bytes | None) -> None:
    """Add an event to the system chain, inside the caller's transaction if there is one."""

    def compose(refresh: bool) -> tuple[Draft, None]:
        seq, head = query("SELECT seq, head FROM ledger_log FOR UPDATE")[0]
        draft = Draft(Link(SYSTEM, seq, head), actor)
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
    refresh = False
    while True:
        try:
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
                return draft, result, True
            if refused and refused.after == draft.after:
                _explain_refusal(draft, epoch)
            unsure.append((draft, result))
            written, stale = _commit(draft, epoch)
            if written:
                return draft, result, True
            unsure.pop()
            refused = None if stale else draft
        except Unreachable:
            if db.connection.in_atomic_block or time.monotonic() > give_up:
                raise
            reconnect()
            time.sleep(0.1)
        refresh = True


def _landed(unsure: list[tuple[D, T]]) -> tuple[D, T] | None:
    sql = "SELECT header FROM ledger_event WHERE chain = %(chain)s AND seq = %(seq)s"
    for draft, result in unsure:
        last = draft.stored[-1]
        if query(sql, {"chain": draft.after.chain, "seq": last.seq}) == [(last.header,)]:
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
    task, intents = draft.state.task, draft.state.changed.intents.values()
    checks = (i.next == "readback" and i.due_at and i.due_at <= draft.at for i in intents)
    if task.status == "queued" or any(checks):
        for listener in on_ready:
            db.transaction.on_commit(functools.partial(listener, task.agent))


def _commit(draft: Draft, epoch: int | None) -> tuple[bool, bool]:
    """Whether the draft was written, and if not, whether what it went by is out of date."""
    try:
        if not draft.companions:
            return _write(draft, epoch)
        with db.transaction.atomic():
            written, stale = _write(draft, epoch)
            for companion in draft.companions if written else ():
                companion()
        return written, stale
    except Outdated:
        return False, True
    except db.IntegrityError as error:
        if db.connection.in_atomic_block or not any(name in str(error) for name in _RACED_FOR):
            raise
        return False, True


def _write(draft: Draft, epoch: int | None) -> tuple[bool, bool]:
    headers = [event.header for event in draft.events]
    _, header, facts, salt, tag = map(list, zip(*draft.stored, strict=True))
    parameters: dict[str, Any] = {
        "chain": draft.after.chain,
        "after": draft.after.seq,
        "at": draft.at,
        "fresh_until": draft.at + STALE_AFTER,
        "actor": draft.actor,
        "agent": headers[0].agent,
        "types": [header.type for header in headers],
        "headers": header,
        "facts": facts,
        "salts": salt,
        "tags": tag,
        "controls": draft.guards.get(guards.CONTROLS),
        "tally": draft.guards.get(guards.TALLY),
        "key": keyfile.keys().current,
        "commitments": list(draft.ciphertexts),
        "ciphertexts": list(draft.ciphertexts.values()),
    }
    if isinstance(draft, TaskDraft):
        changed = {
            table: rows
            for table, rows in zip(tables.ROWS, draft.state.changed.rows, strict=True)
            if rows
        }
        claimed = any(isinstance(event.facts, TaskClaimed) for event in draft.events)
        parameters |= {
            "epoch": epoch,
            "lease": settings.LEASE_SECONDS if claimed else None,
            "ledger_task": tables.TASKS.to_json([draft.state.task]),
            **{table.name: table.to_json(rows.values()) for table, rows in changed.items()},
        }
        head = _MOVE_TASK if draft.after.seq else _CREATE_TASK
        sql = _statement(head, bool(draft.guards), tuple(changed))
    else:
        parameters |= {"seq": draft.end.seq, "head": draft.end.hash}
        sql = _statement(_MOVE_SYSTEM, False, ())
    [(written, guards_hold, now)] = query(sql, parameters)
    clock.observe(now)
    if not guards_hold:
        guards.forget()
    return written, not guards_hold or now >= parameters["fresh_until"]


def _names(table: tables.Table[Any], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in table.columns)


def _rows(table: tables.Table[Any]) -> str:
    return f"json_populate_recordset(NULL::{table.name}, %({table.name})s::json) new"


_CREATE_TASK = f"""
    INSERT INTO ledger_task ({_names(tables.TASKS)})
    SELECT {_names(tables.TASKS)} FROM {_rows(tables.TASKS)}
    ON CONFLICT DO NOTHING"""

_MOVE_TASK = f"""
    UPDATE ledger_task task
       SET ({_names(tables.TASKS)}) = ({_names(tables.TASKS, "new.")}),
           lease_until = CASE WHEN new.worker IS NOT NULL THEN coalesce(
               ledger_now() + make_interval(secs => %(lease)s), task.lease_until) END
      FROM {_rows(tables.TASKS)}
     WHERE task.id = %(chain)s AND task.seq <= %(after)s AND ledger_now() < %(fresh_until)s
       AND (%(epoch)s::bigint IS NULL OR task.epoch = %(epoch)s AND task.lease_until > ledger_now())
       AND (SELECT hold FROM guards)
"""

# Of two commits that saw one tally, the second waits for the first's row lock and then misses.
_GUARDS = f"""
    tally AS (
        UPDATE ledger_guard SET version = version + 1
         WHERE name = '{guards.TALLY}' AND version = %(tally)s::bigint RETURNING 1),
    guards (hold) AS (
        SELECT (%(tally)s::bigint IS NULL OR EXISTS (SELECT FROM tally))
               AND version = coalesce(%(controls)s::bigint, version)
          FROM ledger_guard WHERE name = '{guards.CONTROLS}')"""

_MOVE_SYSTEM = "UPDATE ledger_log SET seq = %(seq)s, head = %(head)s WHERE seq = %(after)s"


def _upsert(table: tables.Table[Any]) -> str:
    return f"""
    , {table.name}_rows AS (
        INSERT INTO {table.name} ({_names(table)})
        SELECT {_names(table, "new.")} FROM head, {_rows(table)}
        ON CONFLICT (id) DO UPDATE SET ({_names(table)}) = ({_names(table, "excluded.")}))"""


@functools.cache
def _statement(move_head: str, guarded: bool, changed: tuple[tables.Table[Any], ...]) -> str:
    """Everything joins on `head`, so nothing at all is written unless the head moved."""
    return f"""
    WITH {_GUARDS if guarded else "guards (hold) AS (SELECT true)"}
    , head AS ({move_head} RETURNING 1)
    , events AS (
        INSERT INTO ledger_event (chain, seq, type, header, facts, salt, tag, at, agent, actor)
        SELECT %(chain)s, %(after)s::bigint + n, type, header, facts, salt, tag,
               %(at)s, %(agent)s, %(actor)s
          FROM head, unnest(%(types)s::text[], %(headers)b::bytea[], %(facts)b::bytea[],
                            %(salts)b::bytea[], %(tags)b::bytea[])
               WITH ORDINALITY new (type, header, facts, salt, tag, n)
        RETURNING chain, seq)
    , queued AS (INSERT INTO ledger_unsealed (chain, seq) SELECT chain, seq FROM events)
    , parts AS (
        INSERT INTO ledger_part (chain, key, commitment, ciphertext)
        SELECT %(chain)s, %(key)s, new.*
          FROM head, unnest(%(commitments)s::text[], %(ciphertexts)b::bytea[]) new)
    {"".join(map(_upsert, changed))}
    SELECT EXISTS (SELECT FROM head), (SELECT hold FROM guards), ledger_now()"""
