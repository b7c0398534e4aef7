"""The query tables: a cache of the fold, with one column for each field in `ledger.format.state`.

They hold commitments to parts, never a payload. Only `ledger.store.writer` changes them, except for
`lease_until`, which heartbeats move and which is no part of the record.
"""

from django.db import models
from django.db.models import Q

from ledger.format.state import OPEN_INTENT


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
    last_at = models.DateTimeField()
    saved = models.TextField()
    state_version = models.IntegerField()
    continuation = models.BigIntegerField()
    budget = models.JSONField(null=True)
    requesters = models.JSONField()
    origin = models.JSONField(null=True)
    source = models.UUIDField(null=True)
    lineage = models.JSONField()
    root = models.UUIDField(null=True)
    hops = models.IntegerField()
    lane = models.TextField(null=True)
    position = models.BigIntegerField()
    remote = models.BooleanField()
    summoned = models.BooleanField()
    held_up = models.BooleanField()
    unwinding = models.TextField(null=True)
    cause = models.TextField(null=True)
    not_done = models.TextField(null=True)
    flagged = models.BooleanField()
    retrying_since = models.DateTimeField(null=True)
    judged_right = models.BooleanField(null=True)
    case = models.TextField(null=True)
    due_at = models.DateTimeField(null=True)
    children = models.BigIntegerField()
    unread = models.BigIntegerField()
    calls = models.BigIntegerField()
    tokens = models.BigIntegerField()
    cost_nanos = models.BigIntegerField()
    running_ms = models.BigIntegerField()
    erased_at = models.DateTimeField(null=True)
    format = models.IntegerField(default=1)
    retries = models.IntegerField(default=0)
    unseen_since = models.DateTimeField(null=True)
    has_unseen = models.BooleanField(default=False)
    lease_until = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="task_newest", fields=["created_at", "id"]),
            models.Index(name="task_of_agent", fields=["agent", "created_at"]),
            models.Index(name="task_by_status", fields=["status", "created_at"]),
            models.Index(
                name="task_ready", fields=["agent", "ready_at"], condition=~Q(ready_at=None)
            ),
            models.Index(
                name="task_to_summon",
                fields=["ready_at"],
                condition=Q(remote=True, summoned=False) & ~Q(ready_at=None),
            ),
            models.Index(
                name="task_retained",
                fields=["agent", "status_at"],
                condition=Q(ended__isnull=False, erased_at=None),
            ),
            models.Index(name="task_held", fields=["agent"], condition=~Q(worker=None)),
            models.Index(
                name="task_flagged",
                fields=["ended", "status_at"],
                include=["agent", "id"],
                condition=Q(flagged=True),
            ),
            models.Index(
                name="task_retrying", fields=["retrying_since"], condition=~Q(retrying_since=None)
            ),
            models.Index(name="task_held_up", fields=["id"], condition=Q(held_up=True)),
            models.Index(name="task_by_source", fields=["source"], condition=~Q(source=None)),
            models.Index(name="task_by_family", fields=["root"], condition=~Q(root=None)),
            models.Index(
                name="task_in_lane",
                fields=["lane", "position"],
                condition=Q(ended=None) & ~Q(lane=None),
            ),
            models.Index(
                name="task_ending_children",
                fields=["id"],
                condition=Q(children__gt=0) & (Q(ended="killed") | ~Q(unwinding=None)),
            ),
            models.Index(
                name="task_left_children",
                fields=["id"],
                condition=Q(children__gt=0, ended__isnull=False) & ~Q(lineage=[]),
            ),
            models.Index(
                name="task_unseen",
                fields=["root"],
                condition=~Q(root=None) & (Q(has_unseen=True) | ~Q(unseen_since=None)),
            ),
            models.Index(
                name="task_due", fields=["due_at"], condition=Q(ended=None) & ~Q(due_at=None)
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
    reader = models.TextField(null=True)
    read_at = models.DateTimeField(null=True)
    absent_at = models.DateTimeField(null=True)
    result = models.TextField(null=True)
    form = models.TextField(null=True)
    error = models.TextField(null=True)
    conflict = models.TextField(null=True)
    verification = models.TextField(null=True)
    finding = models.TextField(null=True)
    flagged = models.BooleanField()
    throttled = models.BooleanField()
    abandoned = models.BooleanField()
    compensation = models.TextField(null=True)
    undoes = models.UUIDField(null=True)
    undoer = models.UUIDField(null=True)
    sight = models.JSONField(null=True)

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
            models.Index(
                name="intent_not_done",
                fields=["status", "created_at"],
                condition=Q(status__in=("failed", "rejected", "withdrawn")),
            ),
            models.Index(
                name="intent_to_verify",
                fields=["task"],
                condition=Q(verification="owed", status="succeeded"),
            ),
            models.Index(name="intent_to_check", fields=["due_at"], condition=Q(next="readback")),
            models.Index(name="intent_by_key", fields=["key"], condition=~Q(key=None)),
            models.Index(name="intent_conflict", fields=["key"], condition=~Q(conflict=None)),
            models.Index(name="intent_flagged", fields=["status_at"], condition=Q(flagged=True)),
            models.Index(
                name="intent_unseen",
                fields=["task"],
                condition=Q(sight__isnull=False) | Q(form="described"),
            ),
            models.Index(name="intent_of_tool", fields=["tool", "status_at"]),
            models.Index(
                name="intent_throttled", fields=["tool", "due_at"], condition=Q(throttled=True)
            ),
        ]


class Approval(Row):
    task = models.UUIDField()
    seq = models.BigIntegerField()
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
            models.Index(name="approval_of_task", fields=["task", "seq"]),
            models.Index(name="approval_newest", fields=["created_at", "id"]),
            models.Index(name="approval_by_status", fields=["status", "created_at"]),
            models.Index(
                name="approval_expiring", fields=["expires_at"], condition=Q(status="pending")
            ),
            models.Index(
                name="approval_escalating", fields=["escalate_at"], condition=Q(status="pending")
            ),
        ]


class Question(Row):
    task = models.UUIDField()
    seq = models.BigIntegerField()
    address = models.TextField()
    arguments = models.TextField()
    schema = models.TextField()
    complaint = models.TextField(null=True)
    to = models.JSONField()
    escalate_to = models.JSONField()
    escalate_at = models.DateTimeField(null=True)
    escalated = models.BooleanField()
    expires_at = models.DateTimeField(null=True)
    answer = models.TextField(null=True)
    answered_by = models.TextField(null=True)

    class Meta:
        indexes = [
            models.Index(name="question_of_task", fields=["task", "seq"]),
            models.Index(name="question_newest", fields=["created_at", "id"]),
            models.Index(name="question_by_status", fields=["status", "created_at"]),
            models.Index(
                name="question_expiring", fields=["expires_at"], condition=Q(status="pending")
            ),
            models.Index(
                name="question_escalating", fields=["escalate_at"], condition=Q(status="pending")
            ),
        ]


class Signal(models.Model):
    id = models.UUIDField(primary_key=True)
    task = models.UUIDField()
    seq = models.BigIntegerField()
    name = models.TextField()
    sender = models.TextField()
    value = models.TextField()
    receipt = models.UUIDField(null=True)
    created_at = models.DateTimeField()
    taken = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_signal_per_receipt", fields=["receipt"])]
        indexes = [models.Index(name="signal_of_task", fields=["task", "seq"])]


class Memory(models.Model):
    id = models.UUIDField(primary_key=True)
    task = models.UUIDField()
    seq = models.BigIntegerField()
    key = models.TextField()
    version = models.BigIntegerField()
    value = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_writer_per_version", fields=["key", "version"])
        ]
        indexes = [models.Index(name="memory_of_task", fields=["task", "seq"])]


class Snapshot(models.Model):
    """See `ledger.store.snapshots`."""

    pk = models.CompositePrimaryKey("task", "mark")
    task = models.UUIDField()
    mark = models.BigIntegerField()
    state = models.BinaryField()
    tag = models.BinaryField()
