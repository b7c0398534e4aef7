"""Working tables for exports, audits and erasure. They are not evidence, and may be emptied."""

from typing import Literal

from django.db import models
from django.db.models import Q

JobStatus = Literal["queued", "running", "succeeded", "failed", "erased"]


class Job(models.Model):
    """An export or a check of the ledger, which a watchdog runs in a process of its own."""

    id = models.UUIDField(primary_key=True)
    kind = models.TextField()
    actor = models.TextField()
    seq = models.BigIntegerField(null=True)
    """For an export, the event of the system chain that says what was asked for."""
    status = models.TextField(default="queued")
    tries = models.IntegerField(default=0)
    progress = models.FloatField(default=0)
    created_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    outcome = models.JSONField(default=dict)

    class Meta:
        indexes = [models.Index(name="job_open", fields=["created_at"], condition=Q(ended_at=None))]


class Chunk(models.Model):
    """A piece of a finished export's file, encrypted as a part is."""

    job = models.ForeignKey(Job, models.CASCADE)
    file = models.TextField()
    commitment = models.TextField()
    key = models.TextField()
    ciphertext = models.BinaryField()


class Opening(models.Model):
    """Marks that an account's viewing of a task's payloads is already recorded for this day."""

    pk = models.CompositePrimaryKey("day", "account", "task")
    day = models.DateField()
    account = models.UUIDField()
    task = models.UUIDField()
    """A keyed hash of the day, the account and the task's id."""


class ErasedCapAmount(models.Model):
    """What an erased call still counts towards caps, encrypted. See `approvals.policy.shares`.

    Deleting a row gains nothing: a cap that cannot count an erased call lets no call through.
    """

    intent = models.UUIDField(primary_key=True)
    sealed = models.TextField()
    until = models.DateTimeField()

    class Meta:
        db_table = "ledger_capshare"
