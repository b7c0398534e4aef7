"""Checks the rows of other tasks against their events, for a worker that must rely on them.

Folding a task costs as much as reading all of its events, and the many children of one parent all
check the same relatives. So the process remembers each task that it has checked, with a digest of
its rows. A task is looked at again only if that digest changes, and then only its new events are
folded.
"""

import contextlib
from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from ledger.errors import NotFound
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.format.state import State, TaskState
from ledger.store import reading, snapshots, tables
from ledger.store.database import query

_MOST_CALLS_KEPT = 100_000
_DIGESTS = """
SELECT wanted.id, (SELECT max(seq) FROM ledger_event WHERE chain = wanted.id), sha256(convert_to(
       concat((SELECT task::text FROM ledger_task task WHERE id = wanted.id),
              (SELECT string_agg(intent::text, '' ORDER BY seq) FROM ledger_intent intent
                WHERE task = wanted.id)), 'UTF8'))
  FROM unnest(%(tasks)s::uuid[]) wanted (id)"""


class CheckedTask(NamedTuple):
    """A task whose rows agree with its events, and the tasks that those events started."""

    task: TaskState
    children: tuple[UUID, ...]
    forks: tuple[UUID, ...]


class _Known(NamedTuple):
    digest: bytes
    folded: State
    checked: CheckedTask


_known: dict[UUID, _Known] = {}


def check(tasks: Collection[UUID]) -> list[CheckedTask]:
    """Raises `Damaged` if a row of one of these tasks was altered, deleted or put back."""
    found, has_folded = [], False
    for id, last_seq, digest in query(_DIGESTS, {"tasks": list(tasks)}) if tasks else ():
        known = _known.get(id)
        if not (known and known.digest == digest and known.checked.task.seq == last_seq):
            known = _known[id] = _check(id, last_seq or 0, digest)
            has_folded = True
        found.append(known.checked)
    if has_folded and _calls_kept() > _MOST_CALLS_KEPT:
        _known.clear()
    return found


def _calls_kept() -> int:
    return sum(1 + len(known.folded.intents) for known in list(_known.values()))


def _check(task: UUID, last_seq: int, digest: bytes) -> _Known:
    try:
        rows = tables.load(task, whole=True)
    except NotFound:
        raise Damaged(task, None, "table", "the task table has no row for it") from None
    if rows.task.seq < last_seq:
        raise Damaged(task, None, "table", "its row is behind its events")
    # Folding changes the state in place, so no other thread may find it meanwhile.
    if earlier := _known.pop(task, None):
        with contextlib.suppress(Damaged):  # The database may have been restored since.
            return _compare(rows, digest, earlier)
    return _compare(rows, digest, None)


def _compare(rows: State, digest: bytes, earlier: _Known | None) -> _Known:
    id, since = rows.task.id, earlier.checked.task.seq if earlier else 0
    folded = snapshots.fold_events(id, earlier.folded if earlier else None, rows.task.seq)
    tables.compare(folded, rows)
    children, forks = (earlier.checked.children, earlier.checked.forks) if earlier else ((), ())
    events = reading.events_of(id, [f.ChildStarted.TYPE, f.TaskForked.TYPE], since + 1)
    started = [event.facts for event in events if event.header.seq <= rows.task.seq]
    children += tuple(facts.child for facts in started if isinstance(facts, f.ChildStarted))
    forks += tuple(facts.fork for facts in started if isinstance(facts, f.TaskForked))
    return _Known(digest, folded, CheckedTask(folded.task, children, forks))
