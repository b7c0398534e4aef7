"""What outlasts an erasure for a while, so that it changes no decision."""

from django.db import models


class ErasedCapAmount(models.Model):
    """What an erased call adds to the caps that count it, encrypted. See `approvals.policy.caps`.

    Deleting a row makes no room: a cap that cannot count an erased call lets no call past.
    """

    intent = models.UUIDField(primary_key=True)
    sealed = models.TextField()
    until = models.DateTimeField()

    class Meta:
        db_table = "ledger_capshare"
