"""Lets a background job follow committed events, at no cost to the writer.

A cursor on an id or a time would skip events, since commits finish out of order. The leaves of the
Merkle log are numbered by one sealer after their events commit, so a follower's cursor is simply a
count of leaves. It moves in the transaction that handles the events. Each event is therefore
handled once, whatever crashes and however many watchdogs run, and in the order of its chain.

Sealing takes a moment, and an integrity alarm stops it. An *eager* follower, such as the one that
sends notice of that alarm, also reads the sealing queue. It lists the events that it took from
there in `TakenEarly`, and skips them when its cursor reaches their leaves. It may get events out
of order.
"""

import time
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from ledger.format.events import Event, Stored
from ledger.models import FollowerCursor
from ledger.store import clock, database, reading
from ledger.store.database import query

_WHOLE_QUEUE_EVERY = 60
"""Seconds. In between, only the newest rows are read, since a stopped sealer's queue is long."""

# LATERAL with LIMIT makes PostgreSQL look each event up by its key, whatever the statistics say.
# `IS TRUE` keeps it from using an index on the type instead.
_AT_PLACE = "FROM ledger_event WHERE (chain, seq) = (place.chain, place.seq)"
_EVENT = f"""LATERAL (SELECT header, facts, salt, tag {_AT_PLACE}
                         AND (type = ANY(%(types)s::text[])) IS TRUE LIMIT 1) event"""
_TAKE_UNSEALED = f"""
WITH taken AS (
    INSERT INTO ledger_takenearly (follower, chain, seq)
    SELECT %(name)s::text, chain, seq
      FROM (SELECT * FROM ledger_unsealed ORDER BY id DESC LIMIT %(limit)s::bigint) place, {_EVENT}
     WHERE (SELECT index FROM ledger_leaf WHERE (chain, seq) = (place.chain, place.seq)) IS NULL
     ORDER BY id ON CONFLICT DO NOTHING RETURNING chain, seq)
SELECT chain, seq, header, facts, salt, tag FROM taken place, {_EVENT}"""
_NEXT_LEAVES = "SELECT * FROM ledger_leaf WHERE index >= %(first)s ORDER BY index LIMIT %(limit)s"
_TAKE_SEALED = f"""
WITH place AS ({_NEXT_LEAVES}), early AS (
    DELETE FROM ledger_takenearly
     WHERE follower = %(name)s AND (chain, seq) IN (SELECT chain, seq FROM place)
    RETURNING chain, seq)
SELECT chain, seq, header, facts, salt, tag FROM place, {_EVENT}
 WHERE (chain, seq) NOT IN (SELECT * FROM early) ORDER BY index"""
_PENDING = f"""
SELECT chain, seq, type
  FROM ((SELECT chain, seq, false AS sealed, id AS position FROM ledger_unsealed
          ORDER BY id DESC LIMIT %(limit)s)
        UNION ALL
        (SELECT chain, seq, true, index FROM ledger_leaf
          WHERE index >= coalesce((SELECT leaves FROM ledger_followercursor
                                    WHERE follower = %(name)s), 0)
          ORDER BY index DESC LIMIT %(limit)s)
        ORDER BY sealed, position DESC LIMIT %(limit)s) place
  LEFT JOIN LATERAL (SELECT type {_AT_PLACE} LIMIT 1) event ON true
 ORDER BY sealed, position DESC"""


class EventBatch(NamedTuple):
    events: list[tuple[UUID, Stored]]
    """Each event's chain and bytes, which `events.read` checks."""
    more: bool
    previous_at: datetime
    """When the cursor last moved before this batch."""


class Follower:
    """`name` is stored with the cursor. A new name starts at the ledger's first event."""

    def __init__(self, name: str, types: Collection[str], *, eager: bool = False) -> None:
        self.name, self.types, self.eager = name, list(types), eager
        self._whole_queue_due = 0.0
        self._cursor = f"FROM ledger_followercursor WHERE follower = '{name}'"
        self._backlog = f"""(SELECT coalesce(max(index) + 1, 0) FROM ledger_leaf)
                            - coalesce((SELECT leaves {self._cursor}), 0)"""

    def lock(self) -> None:
        """Wait for any batch that is being handled, and hold off the next until the commit."""
        database.lock(f"follower {self.name}")

    def try_lock(self) -> bool:
        """Whether `take` can run without waiting for another process. Call in its transaction."""
        return database.try_lock(f"follower {self.name}")

    def take(self, limit: int = 2000) -> EventBatch:
        """The events among the next `limit` leaves. Call in the transaction that handles them."""
        self.lock()
        now, rows = clock.now(), []
        start = FollowerCursor(follower=self.name, leaves=0, at=now)
        cursor = FollowerCursor.objects.filter(follower=self.name).first() or start
        wanted = {"name": self.name, "types": self.types, "first": cursor.leaves, "limit": limit}
        # Read the queue first, so that an event that is sealed meanwhile is found among the leaves.
        if self.eager and time.monotonic() >= self._whole_queue_due:
            rows = query(_TAKE_UNSEALED, wanted | {"limit": None})
            self._whole_queue_due = time.monotonic() + _WHOLE_QUEUE_EVERY
        elif self.eager:
            rows = query(_TAKE_UNSEALED, wanted)
        [(count, last)] = query(f"SELECT count(*), max(index) FROM ({_NEXT_LEAVES}) leaf", wanted)
        if count:
            rows = query(_TAKE_SEALED, wanted | {"limit": count}) + rows
            FollowerCursor(follower=self.name, leaves=last + 1, at=now).save()
        return EventBatch([(row[0], Stored(*row[1:])) for row in rows], count == limit, cursor.at)

    def take_every(self, stride: int, limit: int) -> list[tuple[UUID, int]]:
        """Pass the next `limit` leaves, and read no event. Call this in a transaction.

        Returns the chain and number of each whose number is a multiple of `stride`, in order.
        """
        self.lock()
        cursor = FollowerCursor.objects.filter(follower=self.name).first()
        first = cursor.leaves if cursor else 0
        wanted = {"first": first, "limit": min(limit, max(self.backlog(), 0)), "stride": stride}
        FollowerCursor(follower=self.name, leaves=first + wanted["limit"], at=clock.now()).save()
        sql = f"""SELECT chain, seq FROM ({_NEXT_LEAVES}) leaf
                   WHERE seq %% %(stride)s = 0 ORDER BY index"""
        return query(sql, wanted)

    def pending(self, limit: int) -> tuple[list[tuple[UUID, int, str]], bool]:
        """Look at the newest `limit` events that the cursor has not passed, sealed or not.

        Returns the chain, number and type of those that it follows, newest first, and whether
        there are older ones. Only for a follower that is not eager.
        """
        rows = query(_PENDING, {"name": self.name, "limit": limit + 1})
        return [row for row in rows[:limit] if row[2] in self.types], len(rows) > limit

    def handled(self, low: UUID, high: UUID) -> list[Event]:
        """The intact events that the cursor has passed, of the chains in this range, in order."""
        where = f"""WHERE chain BETWEEN %(low)s AND %(high)s
                      AND (type = ANY(%(types)s::text[])) IS TRUE
                      AND (SELECT index FROM ledger_leaf leaf
                            WHERE (leaf.chain, leaf.seq) = (ledger_event.chain, ledger_event.seq))
                          < (SELECT leaves {self._cursor})
                    ORDER BY chain, seq"""
        wanted = {"low": low, "high": high, "types": self.types}
        return reading.select(where, wanted, skip_damaged=True)

    def skip_the_past(self) -> None:
        """If this follower has never run, have it start after the events that are sealed by now."""
        start = FollowerCursor(follower=self.name, leaves=self.backlog(), at=clock.now())
        FollowerCursor.objects.bulk_create([start], ignore_conflicts=True)

    def rewind(self) -> None:
        """Start again from the first event. Only for a follower that is not eager."""
        self.lock()
        FollowerCursor.objects.filter(follower=self.name).delete()

    def backlog(self) -> int:
        """How many leaves the cursor has yet to pass."""
        return int(query(f"SELECT {self._backlog}")[0][0])

    def due_sql(self, pause: int, now: str) -> str:
        """SQL that gives a row if there is a backlog, and the last batch is `pause` seconds old."""
        recent = f"at > {now} - interval '{pause} s' AND at <= {now}"
        return (
            f"SELECT WHERE {self._backlog} > 0 AND NOT EXISTS (SELECT {self._cursor} AND {recent})"
        )
