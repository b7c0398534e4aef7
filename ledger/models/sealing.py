"""The Merkle log, which only `ledger.sealing` writes, and the positions of those that follow it."""

from django.db import models


class Leaf(models.Model):
    index = models.BigIntegerField(primary_key=True)
    chain = models.UUIDField()
    seq = models.BigIntegerField()
    hashes = models.BinaryField()
    """Its own hash, then that of each perfect subtree of 16 or more leaves that ends with it."""

    class Meta:
        constraints = [models.UniqueConstraint(name="sealed_once", fields=["chain", "seq"])]


class Head(models.Model):
    """The one row with the latest signed checkpoint, which is committed with its leaves."""

    note = models.TextField()
    signed_at = models.DateTimeField()


class FollowerCursor(models.Model):
    """How many leaves a follower has handled. See `ledger.store.following`."""

    follower = models.TextField(primary_key=True)
    leaves = models.BigIntegerField()
    at = models.DateTimeField()


class TakenEarly(models.Model):
    """An event that a follower handled before it was sealed, and must skip as a leaf."""

    pk = models.CompositePrimaryKey("follower", "chain", "seq")
    follower = models.TextField()
    chain = models.UUIDField()
    seq = models.BigIntegerField()
