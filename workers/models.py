"""Tables that workers keep beside the ledger. None of them is part of the audit record."""

import os
import socket
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any, Self

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q

from ledger.store import clock


class Process(models.Model):
    """A worker or a watchdog, and until when it counts as alive."""

    id = models.TextField(primary_key=True)
    kind = models.TextField()
    host = models.TextField()
    pid = models.IntegerField()
    agents = models.JSONField(default=list)
    tools = models.JSONField(default=dict)
    """Each tool's name, with the module that defines it."""
    capacity = models.IntegerField(default=0)
    versions = models.JSONField(default=dict)
    """Each agent's name, with the version that it has of it."""
    release = models.TextField(default="")
    started_at = models.DateTimeField(null=True)
    seen_at = models.DateTimeField(null=True)
    alive_until = models.DateTimeField()

    @classmethod
    def this(cls, kind: str) -> Self:
        name = f"{kind}:{os.urandom(6).hex()}"
        host, release = socket.gethostname(), version("counterfoil")
        return cls(id=name, kind=kind, host=host, pid=os.getpid(), release=release)

    @classmethod
    def alive(cls, kind: str) -> models.QuerySet[Self]:
        return cls.objects.filter(kind=kind, alive_until__gt=clock.now())

    def beat(self) -> None:
        self.seen_at = clock.now()
        self.started_at = self.started_at or self.seen_at
        self.alive_until = self.seen_at + timedelta(seconds=settings.LEASE_SECONDS)
        self.save()


class UpstreamStatus(models.Model):
    """One worker's connection to one MCP server. See `workers.gateway.status`."""

    pk = models.CompositePrimaryKey("agent", "worker")
    agent = models.TextField()
    worker = models.TextField()
    transport = models.TextField()
    state = models.TextField()
    detail = models.TextField()
    pid = models.IntegerField(null=True)
    since = models.DateTimeField()


class Schedule(models.Model):
    """See `workers.schedules`. Each change to its settings is an event in the system chain."""

    id = models.UUIDField(primary_key=True)
    agent = models.TextField()
    name = models.TextField()
    cron = models.TextField()
    zone = models.TextField()
    missed = models.TextField(default="latest")
    overlap = models.TextField(default="skip")
    sealed_input = models.TextField()
    secret = models.JSONField(default=list)
    """The arguments in the input that are never shown."""
    authors = models.JSONField(default=list)
    """The accounts that added or changed it. They count as its tasks' requesters."""
    tag = models.TextField()
    created_at = models.DateTimeField()
    next_at = models.DateTimeField(null=True, db_index=True)
    """The first tick that is neither started nor skipped. None while the schedule is paused."""
    last_task = models.UUIDField(null=True)
    recent = models.JSONField(default=list)
    started = models.BigIntegerField(default=0)
    skipped = models.BigIntegerField(default=0)
    skipped_at = models.DateTimeField(null=True)
    skipped_for = models.TextField(null=True)
    skipping = models.BigIntegerField(default=0)
    skipping_since = models.DateTimeField(null=True)
    """How many ticks in a row it has skipped, and the first of them."""

    class Meta:
        constraints = [models.UniqueConstraint(name="one_name_per_agent", fields=["agent", "name"])]

    @property
    def actor(self) -> str:
        return f"schedule:{self.id}"

    @property
    def about(self) -> dict[str, Any]:
        return {"schedule": self.id, "name": self.name, "agent": self.agent}


class Sum(models.Model):
    start = models.DateTimeField()
    agent = models.TextField()
    measure = models.TextField()
    times = models.BigIntegerField()
    amount = models.DecimalField(max_digits=60, decimal_places=0)

    class Meta:
        abstract = True


class Tally(Sum):
    """One agent's sum of one measure, in a bucket of so many seconds."""

    pk = models.CompositePrimaryKey("seconds", "start", "agent", "measure")
    seconds = models.IntegerField()


class Share(Sum):
    """One task's part of a five-minute tally."""

    pk = models.CompositePrimaryKey("measure", "start", "task")
    task = models.UUIDField()
    last_ms = models.IntegerField(default=-1)
    """How long after `start` it last counted. The first release did not keep this, and has -1."""

    class Meta:
        indexes = [models.Index(name="share_largest", fields=["measure", "amount", "start"])]

    @property
    def at(self) -> datetime | None:
        return self.start + timedelta(milliseconds=self.last_ms) if self.last_ms >= 0 else None


class TaskMemo(models.Model):
    task = models.UUIDField(primary_key=True)
    memo = models.TextField()


class SearchEntry(models.Model):
    """The words of one block of a task's events. See `workers.search.entries`."""

    pk = models.CompositePrimaryKey("task", "block")
    task = models.UUIDField()
    block = models.IntegerField()
    hashes = ArrayField(models.IntegerField())
    """A keyed hash of each word, and of each pair of neighbouring words."""
    buckets = ArrayField(models.SmallIntegerField())
    """Twelve other bits of each word's hash. GIN never drops a key, so it gets only these."""

    class Meta:
        indexes = [
            GinIndex(name="search_by_bucket", fields=["buckets"], gin_pending_list_limit=256),
            models.Index(name="search_later_blocks", fields=["task"], condition=Q(block__gt=0)),
        ]


class RegisterEntry(models.Model):
    """What the register keeps of one call. See `workers.register.entries`."""

    id = models.UUIDField(primary_key=True)
    task = models.UUIDField(db_index=True)
    encrypted = models.BinaryField()


class RegisterMark(models.Model):
    """Something that was true of a call for a span of days. It lists the calls behind a figure."""

    pk = models.CompositePrimaryKey("intent", "name", "since")
    intent = models.UUIDField()
    name = models.TextField()
    since = models.DateField()
    until = models.DateField()
    agent = models.TextField()
    tool = models.TextField()
    requested_at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(name="mark_counted", fields=["name", "since", "agent", "tool", "until"]),
            models.Index(name="mark_in_order", fields=["name", "requested_at"]),
        ]


class RegisterTally(models.Model):
    """The counts and sums of one agent's marks that share these days."""

    pk = models.CompositePrimaryKey("since", "agent", "requested", "until")
    since = models.DateField()
    agent = models.TextField()
    requested = models.DateField()
    until = models.DateField()
    encrypted = models.BinaryField()
