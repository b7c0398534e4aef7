"""The index for finding tasks by what describes them. `ledger.store.cases` maintains it."""

from django.db import models


class Tag(models.Model):
    """A stage or a label, in clear, or the keyed hash of a key or a data subject."""

    pk = models.CompositePrimaryKey("task", "kind", "value")
    task = models.UUIDField()
    kind = models.TextField()
    value = models.TextField()

    class Meta:
        indexes = [models.Index(name="tag_by_value", fields=["kind", "value", "task"])]
