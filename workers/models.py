"""What workers keep beside the ledger. None of it is part of the record."""

import os
import socket
from datetime import timedelta
from typing import Self

from django.conf import settings
from django.db import models

from ledger import clock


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
    alive_until = models.DateTimeField()

    @classmethod
    def this(cls, kind: str) -> Self:
        name = f"{kind}:{os.urandom(6).hex()}"
        return cls(id=name, kind=kind, host=socket.gethostname(), pid=os.getpid())

    @classmethod
    def alive(cls, kind: str) -> models.QuerySet[Self]:
        return cls.objects.filter(kind=kind, alive_until__gt=clock.now())

    def beat(self) -> None:
        self.alive_until = clock.now() + timedelta(seconds=settings.LEASE_SECONDS)
        self.save()


class Snapshot(models.Model):
    """See `workers.engine.snapshots`."""

    task = models.UUIDField(primary_key=True)
    state = models.BinaryField()
    tag = models.BinaryField()
