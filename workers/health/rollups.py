"""Keeps the sums behind the health figures, apart from the write path.

Sealed leaves are numbered without gaps and in each task's order, so one number says how far the
sums have come. A batch and that number are one commit, so no event is counted twice or passed by.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import events
from ledger.format.events import Damaged, Event
from ledger.store import clock, keyfile
from ledger.store.database import brief_transaction, lock, query
from workers.health import measures
from workers.health.measures import Memo, Observation
from workers.health.windows import EVER, FINEST, LONGEST, WINDOWS
from workers.models import Progress, Share, Tally, TaskMemo

BATCH = 2000
_LOCK = "health roll-ups"
_UNLISTED = ("runs", "tries", "tokens", "key_misses")
"""Nearly every task has these, so they are summed but lead to no list of tasks."""

# Waiting two seconds makes the batches of a busy ledger fewer and larger.
DUE = """
SELECT WHERE (SELECT max(index) FROM ledger_leaf)
          >= coalesce((SELECT leaves FROM workers_progress), 0)
   AND NOT EXISTS (SELECT FROM workers_progress
                    WHERE at > %(now)s::timestamptz - interval '2 s' AND at <= %(now)s)"""

_SEALED = "SELECT coalesce(max(index) + 1, 0) FROM ledger_leaf"
_EVENTS = """
SELECT chain, seq, header, facts, salt, tag
  FROM (SELECT index, chain, seq FROM ledger_leaf WHERE index >= %(first)s
         ORDER BY index LIMIT %(count)s) leaf,
       LATERAL (SELECT header, facts, salt, tag, type FROM ledger_event
                 WHERE (chain, seq) = (leaf.chain, leaf.seq) LIMIT 1) event
 WHERE type = ANY(%(types)s) ORDER BY index
"""
_MEMOS = """
SELECT task, (SELECT memo FROM workers_taskmemo WHERE task = wanted.task)
  FROM unnest(%(tasks)s::uuid[]) wanted (task)
"""
_REMEMBER = """
INSERT INTO workers_taskmemo (task, memo) SELECT * FROM unnest(%(0)s::uuid[], %(1)s::text[])
    ON CONFLICT (task) DO UPDATE SET memo = excluded.memo
"""
_ADD_TALLIES = """
INSERT INTO workers_tally AS old (seconds, start, agent, measure, times, amount)
SELECT * FROM unnest(%(0)s::int[], %(1)s::timestamptz[], %(2)s::text[], %(3)s::text[],
                     %(4)s::bigint[], %(5)s::numeric[])
    ON CONFLICT (seconds, start, agent, measure)
    DO UPDATE SET times = old.times + excluded.times, amount = old.amount + excluded.amount
"""
_ADD_SHARES = """
INSERT INTO workers_share AS old (measure, start, task, agent, times, amount)
SELECT * FROM unnest(%(0)s::text[], %(1)s::timestamptz[], %(2)s::uuid[], %(3)s::text[],
                     %(4)s::bigint[], %(5)s::numeric[])
    ON CONFLICT (measure, start, task)
    DO UPDATE SET times = old.times + excluded.times, amount = old.amount + excluded.amount
"""

Sums = defaultdict[tuple[Any, ...], list[int]]


def advance() -> bool:
    """Take in one batch, unless another watchdog is at it. True if there is more to take."""
    with brief_transaction():
        sql = "SELECT pg_try_advisory_xact_lock(hashtextextended(%(name)s, 0))"
        return bool(query(sql, {"name": _LOCK})[0][0]) and _take_batch()


def rebuild(actor: Actor) -> None:
    """Start again from the first event. Readers keep the old sums until the new ones are whole."""
    actor.require(May.ADMINISTER)
    with transaction.atomic():
        lock(_LOCK)
        for model in (Progress, Tally, Share, TaskMemo):
            model.objects.all().delete()
        while _take_batch():
            pass


def backlog() -> int:
    """How many sealed events the sums do not have yet."""
    sql = f"SELECT ({_SEALED}) - coalesce((SELECT leaves FROM workers_progress), 0)"
    return int(query(sql)[0][0])


def _take_batch() -> bool:
    now = clock.now()
    progress = Progress.objects.first() or Progress(id=1, leaves=0, at=now)
    left = int(query(_SEALED)[0][0]) - progress.leaves
    if left <= 0:
        return False
    _add(_observe(list(_read(progress.leaves, min(left, BATCH)))), now)
    if progress.at.hour != now.hour:
        _prune(now)
    progress.leaves, progress.at = progress.leaves + min(left, BATCH), now
    progress.save()
    return left > BATCH


def _read(first: int, count: int) -> Iterator[Event]:
    keys = keyfile.keys()
    for chain, *stored in query(_EVENTS, {"first": first, "count": count, "types": measures.TYPES}):
        try:
            yield events.read(keys, chain, stored)
        except Damaged:
            continue  # Verification reports it. It must not hold up every later figure.


def _observe(batch: list[Event]) -> list[tuple[UUID, str, Observation]]:
    stored = dict(query(_MEMOS, {"tasks": list({event.header.task for event in batch})}))
    memos = {task: Memo(**json.loads(text or "{}")) for task, text in stored.items()}
    found = [
        (task, agent, observation)
        for event in batch
        if (task := event.header.task) and (agent := event.header.agent)
        for observation in measures.observe(memos[task], event.facts, event.header.at)
    ]
    texts = {t: json.dumps({k: v for k, v in vars(m).items() if v}) for t, m in memos.items()}
    _write(_REMEMBER, [(task, text) for task, text in texts.items() if text != stored[task]])
    return found


def _add(found: list[tuple[UUID, str, Observation]], now: datetime) -> None:
    by_task: Sums = defaultdict(lambda: [0, 0])
    for task, agent, seen in found:
        slot = seen.at // 1000 // FINEST.seconds * FINEST.seconds
        _count(by_task[seen.measure, slot, task, agent], seen.times, seen.amount)
    oldest = {window.seconds: window.starts(now)[0].timestamp() for window in WINDOWS.values()}
    tallies: Sums = defaultdict(lambda: [0, 0])
    shares = []
    for (measure, slot, task, agent), sums in by_task.items():
        _count(tallies[EVER, 0, agent, measure], *sums)
        if measure.startswith(measures.TOOL):
            continue
        for seconds in (seconds for seconds, since in oldest.items() if slot >= since):
            _count(tallies[seconds, slot // seconds * seconds, agent, measure], *sums)
        if measure not in _UNLISTED and slot >= oldest[LONGEST.seconds]:
            shares.append((measure, _moment(slot), task, agent, *sums))
    _write(_ADD_SHARES, shares)
    _write(_ADD_TALLIES, [(k[0], _moment(k[1]), *k[2:], *sums) for k, sums in tallies.items()])


def _count(sums: list[int], times: int, amount: int) -> None:
    sums[0] += times
    sums[1] += amount


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _write(sql: str, rows: list[tuple[Any, ...]]) -> None:
    if rows:
        query(sql, {str(n): list(column) for n, column in enumerate(zip(*rows, strict=True))})


def _prune(now: datetime) -> None:
    for window in WINDOWS.values():
        Tally.objects.filter(seconds=window.seconds, start__lt=window.starts(now)[0]).delete()
    known = list(Tally.objects.filter(seconds=EVER).values_list("measure", flat=True).distinct())
    Share.objects.filter(measure__in=known, start__lt=LONGEST.starts(now)[0]).delete()
