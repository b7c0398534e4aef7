"""The events and their parts. Only the writer adds to them, and triggers refuse other changes."""

from django.db import models
from django.db.models import Q
from django.db.models.expressions import RawSQL

from ledger.format.events import SYSTEM
from ledger.format.facts import types_with

MENTIONING = types_with("mentions")
MENTIONED = """substring(encode(facts, 'escape') FROM '"(?:first_task|source|to)":"([^"]*)"')"""
"""SQL for the other task that an event of those types names. The index needs this exact text."""

ROUTINE = types_with("routine")
NOTABLE = f"type NOT IN {ROUTINE}"
"""A query with this exact condition can use the index that skips a task's routine events."""


class Log(models.Model):
    """The single row with the ledger's id, its keys' fingerprints and the system chain's head."""

    id = models.UUIDField(primary_key=True)
    fingerprints = models.JSONField()
    seq = models.BigIntegerField(default=0)
    head = models.TextField(null=True)


class Event(models.Model):
    pk = models.CompositePrimaryKey("chain", "seq")
    chain = models.UUIDField()
    seq = models.BigIntegerField()
    header = models.BinaryField()
    facts = models.BinaryField()
    salt = models.BinaryField()
    tag = models.BinaryField()
    # Copies from the header, for searching.
    type = models.TextField()
    at = models.DateTimeField()
    agent = models.TextField(null=True)
    actor = models.TextField()

    class Meta:
        indexes = [
            models.Index(name="event_by_type", fields=["type", "at", "chain", "seq"]),
            models.Index(name="event_by_agent", fields=["agent", "type", "at", "chain", "seq"]),
            models.Index(
                name="event_by_actor", fields=["actor", "type", "at", "chain", "seq", "agent"]
            ),
            models.Index(
                RawSQL(MENTIONED, ()), name="event_mentions", condition=Q(type__in=MENTIONING)
            ),
            models.Index(
                name="event_notable", fields=["chain", "seq"], condition=~Q(type__in=ROUTINE)
            ),
            models.Index(name="system_by_type", fields=["type", "seq"], condition=Q(chain=SYSTEM)),
        ]


class Part(models.Model):
    pk = models.CompositePrimaryKey("chain", "commitment")
    chain = models.UUIDField()
    commitment = models.TextField()
    key = models.TextField()
    ciphertext = models.BinaryField()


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
