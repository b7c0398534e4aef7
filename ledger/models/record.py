"""The record itself. Only `ledger.writer` adds to these tables, and nothing changes them."""

import pgtrigger
from django.db import models


def _append_only() -> list[pgtrigger.Trigger]:
    # Written out, since pgtrigger's own protection can be switched off by any session.
    refuse = "RAISE EXCEPTION '% on % is refused: the ledger is append-only', TG_OP, TG_TABLE_NAME;"
    return [
        pgtrigger.Trigger(
            name="append_only",
            level=pgtrigger.Statement,
            when=pgtrigger.Before,
            operation=pgtrigger.Update | pgtrigger.Delete | pgtrigger.Truncate,
            func=refuse,
        )
    ]


class Log(models.Model):
    """The one row that names this ledger, knows its keys by sight, and heads the system chain."""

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
        triggers = _append_only()


class Part(models.Model):
    pk = models.CompositePrimaryKey("chain", "commitment")
    chain = models.UUIDField()
    commitment = models.TextField()
    key = models.TextField()
    ciphertext = models.BinaryField()

    class Meta:
        triggers = _append_only()


class Unsealed(models.Model):
    """The sealing queue. A row is written with its event, so a late commit is never skipped."""

    id = models.BigAutoField(primary_key=True)
    chain = models.UUIDField()
    seq = models.BigIntegerField()
