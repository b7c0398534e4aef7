"""Keeps the sums behind the health figures, by following sealed events.

Each event gives observations (see `measures`). They are added to a `Tally` for the agent in one
bucket of each window, and to a `Share` that says which task they came from.
"""

import contextlib
import json
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import events
from ledger.format.events import Damaged, Stored
from ledger.store import clock, keyfile
from ledger.store.database import brief_transaction, query, write_rows
from ledger.store.following import Follower
from workers.health import measures
from workers.health.figures import EVER, FINEST, LONGEST, WINDOWS
from workers.health.measures import Memo, Observation
from workers.models import Share, Tally, TaskMemo

BATCH = 2000
FOLLOWER = Follower("health", measures.TYPES)
_UNLISTED = ("runs", "tries", "tokens", "key_misses")
"""Nearly every task has these measures, so they are summed but get no list of tasks."""

_MEMOS = """
SELECT task, (SELECT memo FROM workers_taskmemo WHERE task = wanted.task)
  FROM unnest(%(tasks)s::uuid[]) wanted (task)
"""
_SAVE_MEMOS = """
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
INSERT INTO workers_share AS old (measure, start, task, agent, times, amount, last_ms)
SELECT * FROM unnest(%(0)s::text[], %(1)s::timestamptz[], %(2)s::uuid[], %(3)s::text[],
                     %(4)s::bigint[], %(5)s::numeric[], %(6)s::int[])
    ON CONFLICT (measure, start, task)
    DO UPDATE SET times = old.times + excluded.times, amount = old.amount + excluded.amount,
                  last_ms = greatest(old.last_ms, excluded.last_ms)
"""

_Totals = defaultdict[tuple[Any, ...], list[int]]
"""For each key, how many times a measure was observed, and the sum of its amounts."""


def advance() -> bool:
    """Add one batch, unless another watchdog is doing so. Returns True if there may be more."""
    with brief_transaction():
        return FOLLOWER.try_lock() and _take_batch()


def rebuild(actor: Actor) -> None:
    """Start again from the first event. Readers see the old sums until the new ones are done."""
    actor.require(May.ADMINISTER)
    with transaction.atomic():
        FOLLOWER.rewind()
        for model in (Tally, Share, TaskMemo):
            model.objects.all().delete()
        while _take_batch():
            pass


def _take_batch() -> bool:
    batch, now = FOLLOWER.take(BATCH), clock.now()
    _add(_observe(batch.events), now)
    if batch.previous_at.hour != now.hour:  # Once an hour, delete what no window covers.
        for window in WINDOWS.values():
            Tally.objects.filter(seconds=window.seconds, start__lt=window.starts(now)[0]).delete()
        known = Tally.objects.filter(seconds=EVER).values_list("measure", flat=True).distinct()
        Share.objects.filter(measure__in=list(known), start__lt=LONGEST.starts(now)[0]).delete()
    return batch.more


def _observe(batch: list[tuple[UUID, Stored]]) -> list[tuple[UUID, str, Observation]]:
    """Each observation, with its task and agent. This also saves the tasks' changed memos."""
    stored = dict(query(_MEMOS, {"tasks": list({task for task, _ in batch})}))
    memos = {task: Memo(**json.loads(text or "{}")) for task, text in stored.items()}
    keys, found = keyfile.keys(), []
    for task, row in batch:
        with contextlib.suppress(Damaged):  # Verification reports it. It must not stop the sums.
            event = events.read(keys, task, row)
            for observation in measures.observe(memos[task], event.facts, event.header.at):
                found.append((task, event.header.agent or "", observation))
    texts = {t: json.dumps({k: v for k, v in vars(m).items() if v}) for t, m in memos.items()}
    write_rows(_SAVE_MEMOS, [(task, text) for task, text in texts.items() if text != stored[task]])
    return found


def _add(found: list[tuple[UUID, str, Observation]], now: datetime) -> None:
    by_task: _Totals = defaultdict(lambda: [0, 0])
    last_ms: dict[tuple[Any, ...], int] = defaultdict(int)
    for task, agent, seen in found:
        slot = seen.at // 1000 // FINEST.seconds * FINEST.seconds
        key = seen.measure, slot, task, agent
        _count(by_task[key], seen.times, seen.amount)
        last_ms[key] = max(last_ms[key], seen.at - slot * 1000)
    oldest = {window.seconds: window.starts(now)[0].timestamp() for window in WINDOWS.values()}
    tallies: _Totals = defaultdict(lambda: [0, 0])
    task_rows = []
    for (measure, slot, task, agent), sums in by_task.items():
        _count(tallies[EVER, 0, agent, measure], *sums)
        if measure.startswith(measures.TOOL):
            continue
        for seconds in (seconds for seconds, since in oldest.items() if slot >= since):
            _count(tallies[seconds, slot // seconds * seconds, agent, measure], *sums)
        if measure not in _UNLISTED and slot >= oldest[LONGEST.seconds]:
            last = last_ms[measure, slot, task, agent]
            task_rows.append((measure, _moment(slot), task, agent, *sums, last))
    write_rows(_ADD_SHARES, task_rows)
    write_rows(_ADD_TALLIES, [(k[0], _moment(k[1]), *k[2:], *sums) for k, sums in tallies.items()])


def _count(sums: list[int], times: int, amount: int) -> None:
    sums[0] += times
    sums[1] += amount


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
