"""The Merkle log. Only `ledger.sealing` writes it, under its lock."""

from django.db import models


class Leaf(models.Model):
    index = models.BigIntegerField(primary_key=True)
    chain = models.UUIDField()
    seq = models.BigIntegerField()
    hashes = models.BinaryField()
    """Its own hash, then that of each larger perfect subtree that ends with it."""

    class Meta:
        constraints = [models.UniqueConstraint(name="sealed_once", fields=["chain", "seq"])]


class Head(models.Model):
    """The one row with the latest signed checkpoint, which is committed with its leaves."""

    note = models.TextField()
    signed_at = models.DateTimeField()
