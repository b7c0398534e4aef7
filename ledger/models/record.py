"""The events and their parts. Only the writer adds to them, and triggers refuse other changes."""

import re
from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from django.db import models
from django.db.models import Q

from ledger.format.facts import types_with

MENTIONING = types_with("mentions")
MENTIONED = """substring(encode(facts, 'escape') FROM '"(?:first_task|source|to)":"([^"]*)"')"""
"""SQL for the other task that an event of those types names. The index needs this exact text."""

ROUTINE = types_with("routine")
NOTABLE = f"type NOT IN {ROUTINE}"
"""A query with this exact condition can use the index that skips a task's routine events."""

COMMITMENT = "encode(uuid_send(prefix) || uuid_send(suffix), 'hex')"
"""SQL for a part's commitment. It cannot use the index, so find a part with `part_is`."""
is_commitment = re.compile("[0-9a-f]{64}").fullmatch


def part_is(commitment: str) -> str:
    """SQL that selects the part with this commitment, which must pass `is_commitment`."""
    return f"(prefix, suffix) = (left({commitment}, 32)::uuid, right({commitment}, 32)::uuid)"


def part_among(commitments: Iterable[str]) -> Q:
    return Q(prefix__in=[UUID(each[:32]) for each in commitments if is_commitment(each)])


def time_after(moment: datetime) -> Q:
    """Selects the events after that moment, in a way that can use the indexes."""
    return Q(at_second__gte=moment.replace(microsecond=0), at__gt=moment)


class Log(models.Model):
    """The single row with the ledger's id, its keys' fingerprints and the system chain's head."""

    id = models.UUIDField(primary_key=True)
    fingerprints = models.JSONField()
    seq = models.BigIntegerField(default=0)
    head = models.TextField(null=True)


class Event(models.Model):
    """A view that rebuilds each event from `ledger_compactevent`. See `ledger.store.compaction`.

    Migration 0009 has the table, the view and the indexes. Rebuilding `header` and `facts` takes
    some microseconds for each row, so select by the other columns where that is possible.
    """

    pk = models.CompositePrimaryKey("chain", "seq")
    chain = models.UUIDField()
    seq = models.BigIntegerField()
    header = models.BinaryField()
    facts = models.BinaryField()
    salt = models.BinaryField()
    tag = models.BinaryField()
    type = models.TextField()
    at = models.DateTimeField()
    agent = models.TextField(null=True)
    actor = models.TextField()
    at_second = models.DateTimeField()
    """`at` without its fraction. The indexes have this and not `at`, so a period must name both."""

    class Meta:
        managed = False
        db_table = "ledger_event"


class Part(models.Model):
    """The commitment is stored as two halves, so that the index needs only the first."""

    pk = models.CompositePrimaryKey("chain", "prefix")
    chain = models.UUIDField()
    prefix = models.UUIDField()
    suffix = models.UUIDField()
    key = models.TextField()
    ciphertext = models.BinaryField()

    @property
    def commitment(self) -> str:
        return self.prefix.hex + self.suffix.hex


class Unsealed(models.Model):
    """The sealing queue. A row is written with its event, so a late commit is never skipped."""

    id = models.BigAutoField(primary_key=True)
    chain = models.UUIDField()
    seq = models.BigIntegerField()


class MarkedTask(models.Model):
    """A task that is a fork, or has ever been unseen or had unseen effects, by its family's root.

    A trigger adds the row, and it cannot be removed. So a call's search for a duplicate finds the
    task even if its marks were cleared in the task table.
    """

    pk = models.CompositePrimaryKey("root", "task")
    root = models.UUIDField()
    task = models.UUIDField()


class Purge(models.Model):
    """An erasure whose parts are still to be deleted. That happens once its event is sealed."""

    chain = models.UUIDField()
    seq = models.BigIntegerField()
    request = models.UUIDField(null=True)


class Guard(models.Model):
    """A counter that a commit can be made conditional on. See `ledger.store.guards`."""

    name = models.TextField(primary_key=True)
    version = models.BigIntegerField(default=0)
