"""Keeps the register by following sealed events, and takes erased amounts out of it."""

import contextlib
from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import Damaged, Event
from ledger.store import keyfile
from ledger.store.database import brief_transaction, query, write_rows
from ledger.store.following import Follower
from workers.models import RegisterEntry, RegisterMark, RegisterTally
from workers.register import entries, filling, tallies
from workers.register.entries import Entry, Mark

FOLLOWER = Follower("register", entries.TYPES)
BATCH = 2000

# LATERAL with LIMIT makes PostgreSQL look each row up by its key, whatever the statistics say.
_LOAD = """
SELECT wanted, encrypted FROM unnest(%(ids)s::uuid[]) wanted,
       LATERAL (SELECT encrypted FROM workers_registerentry WHERE id = wanted LIMIT 1) entry"""
_SAVE = """
INSERT INTO workers_registerentry (id, task, encrypted)
SELECT * FROM unnest(%(0)s::uuid[], %(1)s::uuid[], %(2)s::bytea[])
    ON CONFLICT (id) DO UPDATE SET encrypted = excluded.encrypted"""
_ADD_MARKS = """
INSERT INTO workers_registermark (intent, name, since, until, agent, tool, requested_at)
SELECT * FROM unnest(%(0)s::uuid[], %(1)s::text[], %(2)s::date[], %(3)s::date[], %(4)s::text[],
                     %(5)s::text[], %(6)s::timestamptz[])
    ON CONFLICT DO NOTHING"""
_DROP_MARKS = """
DELETE FROM workers_registermark
 USING unnest(%(0)s::uuid[], %(1)s::text[], %(2)s::date[]) old (id, mark, day)
 WHERE intent = ANY(%(0)s) AND (intent, name, since) = (id, mark, day)"""


def load(ids: Collection[UUID]) -> dict[UUID, Entry]:
    """The entries of these calls, without any that is missing or altered."""
    rows = query(_LOAD, {"ids": list(ids)}) if ids else []
    opened = ((id, tallies.decrypt(Entry, encrypted)) for id, encrypted in rows)
    return {id: entry for id, entry in opened if entry and entry.id == id}


class _Update:
    """Takes some entries out of the tallies, lets them be changed, and puts them back."""

    def __init__(self, ids: Collection[UUID]) -> None:
        self.entries, self.tallies = load(ids), tallies.TallyChanges()
        self._marks: dict[UUID, set[Mark]] = {}
        for id, entry in self.entries.items():
            self._marks[id] = entry.marks()
            self.tallies.count(entry, -1)

    def save(self) -> None:
        dropped: list[tuple[Any, ...]] = []
        added: list[tuple[Any, ...]] = []
        for id, entry in self.entries.items():
            self.tallies.count(entry, 1)
            old, new = self._marks.get(id, set()), entry.marks()
            dropped += [(id, mark.name, mark.since) for mark in old - new]
            added += [(id, *m, entry.agent, entry.tool, entry.requested_at) for m in new - old]
        write_rows(_SAVE, [(e.id, e.task, tallies.encrypt(e)) for e in self.entries.values()])
        write_rows(_DROP_MARKS, dropped)
        write_rows(_ADD_MARKS, added)
        self.tallies.save()


def advance() -> bool:
    """Enter one batch, unless another watchdog is doing so. Returns True if there may be more."""
    with brief_transaction():
        if not FOLLOWER.try_lock():
            return False
        batch, keys, intact = FOLLOWER.take(BATCH), keyfile.keys(), []
        for task, row in batch.events:
            with contextlib.suppress(Damaged):  # It must not stop the register, which says so.
                intact.append(events.read(keys, task, row))
        _enter(intact, is_whole=len(intact) == len(batch.events))
        return batch.more


def _enter(batch: list[Event], *, is_whole: bool) -> None:
    update = _Update({e.facts.intent for e in batch if isinstance(e.facts, f.IntentFacts)})
    if not is_whole:
        update.tallies.note_damage(tallies.UNTRACED.agent, tallies.UNTRACED.since)
    for stray in filling.apply(update.entries, batch):
        update.tallies.note_damage(stray.header.agent or "", entries.day_of(stray.header.at))
    filling.read_amounts(update.entries.values())
    update.save()


def forget(task: UUID) -> None:
    """Take out the amounts that an erasure covers. Call it in the transaction that records that.

    The lock waits for a batch that may have read those payloads.
    """
    FOLLOWER.lock()
    update = _Update(RegisterEntry.objects.filter(task=task).values_list("id", flat=True))
    filling.read_amounts(update.entries.values())
    update.save()


@transaction.atomic
def rebuild(actor: Actor) -> None:
    """Empty the register, for a watchdog to fill again. It says that it is behind meanwhile."""
    actor.require(May.ADMINISTER)
    FOLLOWER.rewind()
    for model in (RegisterEntry, RegisterMark, RegisterTally):
        model.objects.all().delete()
