"""The query tables: a cache of the fold, with one column for each field in `ledger.pure.state`.

They hold commitments to parts, never a payload. Only `ledger.writer` changes them, except for
`lease_until`, which heartbeats move and which is no part of the record.
"""

from django.db import models
from django.db.models import Q

from ledger.pure.state import OPEN_INTENT


class Row(models.Model):
    id = models.UUIDField(primary_key=True)
    agent = models.TextField()
    status = models.TextField()
    created_at = models.DateTimeField()
    status_at = models.DateTimeField()

    class Meta:
        abstract = True


class Task(Row):
    version = models.TextField()
    starter = models.TextField()
    on_behalf_of = models.TextField(null=True)
    input = models.TextField()
    seq = models.BigIntegerField()
    head = models.TextField()
    ended = models.TextField(null=True)
    blocked = models.TextField(null=True)
    paused = models.BooleanField()
    worker = models.TextField(null=True)
    epoch = models.BigIntegerField()
    crashes = models.IntegerField()
    waits = models.JSONField()
    waiting_for = models.TextField(null=True)
    ready_at = models.DateTimeField(null=True)
    outcome = models.TextField(null=True)
    lease_until = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="task_newest", fields=["created_at", "id"]),
            models.Index(name="task_by_status", fields=["status", "created_at"]),
            models.Index(name="task_ready", fields=["ready_at"], condition=~Q(ready_at=None)),
            models.Index(name="task_held", fields=["worker"], condition=~Q(worker=None)),
            models.Index(
                name="task_held_up",
                fields=["waiting_for"],
                condition=Q(waiting_for__in=["key", "stop"]),
            ),
        ]


class Intent(Row):
    task = models.UUIDField()
    seq = models.BigIntegerField()
    address = models.TextField()
    tool = models.TextField()
    version = models.TextField()
    requested = models.TextField()
    arguments = models.TextField()
    digest = models.TextField()
    revision = models.IntegerField()
    backoff = models.JSONField()
    attempt_limit = models.IntegerField()
    ruling = models.JSONField()
    gate = models.JSONField(null=True)
    own_gate = models.JSONField(null=True)
    before = models.TextField(null=True)
    summary = models.TextField(null=True)
    explanation = models.TextField(null=True)
    edit = models.TextField(null=True)
    editors = models.JSONField()
    key = models.TextField(null=True)
    key_lifetime = models.FloatField(null=True)
    holds_key = models.BooleanField()
    approval = models.UUIDField(null=True)
    attempts = models.JSONField()
    next = models.TextField(null=True)
    due_at = models.DateTimeField(null=True)
    why = models.TextField(null=True)
    misses = models.IntegerField()
    absent_at = models.DateTimeField(null=True)
    result = models.TextField(null=True)
    form = models.TextField(null=True)
    error = models.TextField(null=True)
    conflict = models.TextField(null=True)
    verification = models.TextField(null=True)
    finding = models.TextField(null=True)
    flagged = models.BooleanField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_holder_per_key", fields=["key"], condition=Q(holds_key=True)
            )
        ]
        indexes = [
            models.Index(name="intent_of_task", fields=["task", "seq"]),
            models.Index(name="intent_newest", fields=["created_at", "id"]),
            models.Index(
                name="intent_open", fields=["status", "task"], condition=Q(status__in=OPEN_INTENT)
            ),
            models.Index(name="intent_to_check", fields=["due_at"], condition=Q(next="readback")),
            models.Index(name="intent_conflict", fields=["key"], condition=~Q(conflict=None)),
            models.Index(name="intent_flagged", fields=["status_at"], condition=Q(flagged=True)),
            models.Index(name="intent_of_tool", fields=["tool", "status_at"]),
        ]


class Approval(Row):
    task = models.UUIDField(db_index=True)
    intent = models.UUIDField()
    tool = models.TextField()
    digest = models.TextField()
    arguments = models.TextField()
    revision = models.IntegerField()
    before = models.TextField(null=True)
    summary = models.TextField(null=True)
    ruling = models.JSONField()
    quorum = models.IntegerField()
    stages = models.JSONField()
    stage = models.IntegerField()
    barred = models.JSONField()
    escalated = models.BooleanField()
    escalate_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    votes = models.JSONField()
    used = models.BooleanField()

    class Meta:
        indexes = [
            models.Index(name="approval_by_status", fields=["status", "created_at"]),
            models.Index(
                name="approval_expiring", fields=["expires_at"], condition=Q(status="pending")
            ),
            models.Index(
                name="approval_escalating", fields=["escalate_at"], condition=Q(status="pending")
            ),
        ]
