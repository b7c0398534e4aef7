"""Data that is kept for a while after an erasure, so that the erasure changes no decision."""

from django.db import models


class ErasedCapAmount(models.Model):
    """What an erased call counts towards caps, encrypted. See `approvals.policy.caps`.

    Deleting a row gains nothing: a cap that cannot count an erased call lets no call through.
    """

    intent = models.UUIDField(primary_key=True)
    sealed = models.TextField()
    until = models.DateTimeField()

    class Meta:
        db_table = "ledger_capshare"
