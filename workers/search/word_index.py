"""Keeps an index of tasks' words by following sealed events, and finds tasks in it.

The index has only keyed hashes (see `entries`), and costs the writer nothing. It is therefore a
moment behind, so a search works out the newest missing entries for itself, and says if there were
too many. docs/decisions/word-index.md explains its shape.
"""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger.access.actors import Actor, May
from ledger.format import events
from ledger.format.events import Damaged
from ledger.models import Task
from ledger.store import keyfile
from ledger.store.database import brief_transaction, query, write_rows
from ledger.store.following import Follower
from workers.models import SearchEntry
from workers.search import entries, words
from workers.search.entries import Block, Entry

FOLLOWER = Follower("search", entries.TYPES)
BATCH = 2000

# The most that one search does about what the index lacks.
UNINDEXED_EVENTS = 2000
UNINDEXED_BLOCKS = 50
UNINDEXED_BYTES = 1024 * 1024

MOST_LISTED = 1000
"""If more tasks match, they are given as a condition and not as a list."""

# The arrays come as text, since an array of arrays must have rows of one length.
_SAVE = """
INSERT INTO workers_searchentry (task, block, hashes, buckets)
SELECT task, block, hashes::int[], buckets::smallint[]
  FROM unnest(%(0)s::uuid[], %(1)s::int[], %(2)s::text[], %(3)s::text[])
       new (task, block, hashes, buckets)
    ON CONFLICT (task, block) DO UPDATE SET hashes = excluded.hashes, buckets = excluded.buckets
 WHERE workers_searchentry.hashes <> excluded.hashes"""
_DELETE = """
DELETE FROM workers_searchentry USING unnest(%(0)s::uuid[], %(1)s::int[]) old (id, number)
 WHERE task = ANY(%(0)s) AND task = id AND block = number"""
# MATERIALIZED hides the LIMIT from the planner, which would scan the table in the hope of luck.
_WITH_ALL = """
WITH found AS MATERIALIZED (
    SELECT task FROM workers_searchentry
     WHERE buckets @> %(buckets)s::smallint[] AND hashes @> %(hashes)s::int[])
SELECT task FROM found LIMIT %(limit)s"""
# The words of a long task, or of one that has just changed, may be spread over several entries.
_WITH_SOME = """
SELECT task, block, ARRAY(SELECT hash FROM unnest(%(hashes)s::int[]) hash WHERE hash = ANY(hashes))
  FROM workers_searchentry
 WHERE hashes && %(hashes)s::int[] AND task = ANY(%(tasks)s::uuid[] || ARRAY(
       SELECT task FROM workers_searchentry
        WHERE %(several)s AND block > 0
          AND buckets && %(buckets)s::smallint[] AND hashes && %(hashes)s::int[]))"""


@dataclass(frozen=True)
class Matches:
    tasks: set[UUID]
    more: QuerySet[SearchEntry] | None = None
    """The entries of the other tasks that match, if there are too many to list."""
    behind: bool = False
    """Whether some tasks could not be searched, because they are not indexed yet."""


def advance() -> bool:
    """Index one batch, unless another watchdog is doing so. Returns True if there may be more."""
    with brief_transaction():
        if not FOLLOWER.try_lock():
            return False
        batch, keys, changed = FOLLOWER.take(BATCH), keyfile.keys(), []
        for task, row in batch.events:
            with contextlib.suppress(Damaged):  # Verification reports it.
                changed.append((task, row.seq, events.read(keys, task, row).header.type))
        fresh = entries.Changes(changed, Task.objects.all()).entries().items()
        write_rows(_SAVE, [(*block, *map(_as_text, new)) for block, new in fresh if new.hashes])
        write_rows(_DELETE, [block for block, new in fresh if not new.hashes])
        return batch.more


def _as_text(numbers: list[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"


def forget(task: UUID) -> None:
    """Delete a task's words in the transaction that erases any of its payloads.

    The lock waits for a batch that may have read those payloads. The erasure's event then has
    whatever is left of the task indexed again.
    """
    FOLLOWER.lock()
    SearchEntry.objects.filter(task=task).delete()


@transaction.atomic
def rebuild(actor: Actor) -> None:
    """Empty the index, for a watchdog to fill again. Searches say that it is behind meanwhile."""
    actor.require(May.ADMINISTER)
    FOLLOWER.rewind()
    SearchEntry.objects.all().delete()


def matches(text: str, among: QuerySet[Task]) -> Matches:
    """The tasks with every word of the text. Those outside `among` may or may not be included."""
    hashes, buckets = entries.hashed(words.of_query(text))
    if not hashes:
        return Matches(set())
    # This comes first, so that whatever is indexed meanwhile is seen one way or the other.
    fresh, behind = _unindexed(among)
    changed = {task for task, _ in fresh}
    wanted = {"hashes": hashes, "buckets": buckets}

    some = query(_WITH_SOME, wanted | {"tasks": list(changed), "several": len(hashes) > 1})
    found = {(task, block): own for task, block, own in some}
    found |= {block: entry.hashes for block, entry in fresh.items()}
    by_task: dict[UUID, set[int]] = defaultdict(set)
    for (task, _), own in found.items():
        by_task[task].update(own)
    tasks = {task for task, own in by_task.items() if own.issuperset(hashes)}

    listed = query(_WITH_ALL, wanted | {"limit": MOST_LISTED + 1})
    if len(listed) <= MOST_LISTED:
        return Matches(tasks | ({task for (task,) in listed} - changed), behind=behind)
    having = SearchEntry.objects.filter(buckets__contains=buckets, hashes__contains=hashes)
    return Matches(tasks, having, behind)


def _unindexed(among: QuerySet[Task]) -> tuple[dict[Block, Entry], bool]:
    """The newest entries that the follower has yet to write, and whether any were left out."""
    newest, has_older = FOLLOWER.pending(UNINDEXED_EVENTS)
    changes = entries.Changes(newest, among)
    fresh = changes.entries(UNINDEXED_BLOCKS, UNINDEXED_BYTES)
    return fresh, has_older or len(fresh) < len(changes.blocks)
