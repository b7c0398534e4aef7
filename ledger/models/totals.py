"""The running totals of caps and rate limits. `approvals.limits.storage` explains the rows."""

from django.db import models


class RunningTotal(models.Model):
    """The total of one group of calls. `until` is when its last call will have left the window."""

    pk = models.CompositePrimaryKey("name", "start")
    name = models.TextField()
    start = models.BinaryField()
    sealed = models.TextField()
    until = models.DateTimeField()

    class Meta:
        indexes = [models.Index(name="total_expiring", fields=["until"])]


class TotalEntry(models.Model):
    """What a total stood at before one call was added to it."""

    pk = models.CompositePrimaryKey("series", "at")
    series = models.UUIDField()
    at = models.DateTimeField()
    sealed = models.TextField()
    until = models.DateTimeField()

    class Meta:
        indexes = [models.Index(name="entry_expiring", fields=["until"])]
