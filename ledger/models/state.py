"""The query tables: a cache of the fold, with one column for each field in `ledger.format.state`.

They hold commitments to parts, never a payload, and change only when the writer commits. The
columns are derived from the state's annotations, so only the indexes are written here. mypy learns
the columns from `tests/support/mypy_plugin.py`.
"""

from collections.abc import Callable
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from django.db import models
from django.db.models import Q

from ledger.format import state
from ledger.format.records import Record
from ledger.models.fields import HashField, RecordField

M = TypeVar("M", bound=models.Model)

_FIELDS: dict[object, Callable[..., Any]] = {
    str: models.TextField,
    Literal: models.TextField,
    bool: models.BooleanField,
    int: models.BigIntegerField,
    state.Int32: models.IntegerField,
    float: models.FloatField,
    datetime: models.DateTimeField,
    UUID: models.UUIDField,
}


def columns_of(record: type[Record], **options: dict[str, Any]) -> Callable[[type[M]], type[M]]:
    """Give a model a column for each field of the record. A container or a record becomes JSON.

    Each keyword names a field, and gives further options for its column. The option `field` is
    another class to use for it.
    """

    def add_columns(model: type[M]) -> type[M]:
        for name, hint in get_type_hints(record, include_extras=True).items():
            choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
            [kind] = set(choices) - {NoneType}
            field = _FIELDS.get(Literal if get_origin(kind) is Literal else kind, models.JSONField)
            column: dict[str, Any] = {"null": NoneType in choices, **options.get(name, {})}
            if name != "id":
                column.pop("field", field)(**column).contribute_to_class(model, name)
        return model

    return add_columns


class StateRow(models.Model):
    id = models.UUIDField(primary_key=True)

    class Meta:
        abstract = True


@columns_of(
    state.TaskState,
    head={"null": False},
    format={"default": 1},
    retries={"default": 0},
    has_unseen={"default": False},
)
class Task(StateRow):
    lease_until = models.DateTimeField(null=True)
    """Heartbeats move this. It is not part of the folded state."""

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
            models.Index(
                name="task_in_conversation",
                fields=["agent"],
                condition=Q(conversations__isnull=False),
            ),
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
                name="task_due", fields=["due_at"], condition=Q(ended=None) & ~Q(due_at=None)
            ),
        ]


@columns_of(
    state.IntentState,
    # There is a row for every call ever made, so what each one has is stored in a narrow form.
    requested={"field": HashField},
    arguments={"field": HashField},
    digest={"field": HashField},
    result={"field": HashField},
    backoff={"field": RecordField, "composite": "ledger_backoff"},
    ruling={"field": RecordField, "composite": "ledger_ruling"},
    attempts={"field": RecordField, "composite": "ledger_attempt", "many": True},
)
class Intent(StateRow):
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
                name="intent_open",
                fields=["status", "task"],
                condition=Q(status__in=state.OPEN_INTENT),
            ),
            models.Index(
                name="intent_not_done",
                fields=["status", "created_at"],
                condition=Q(status__in=("failed", "rejected", "withdrawn", "reversed")),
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
                condition=Q(seen_by__isnull=False) | Q(form="described"),
            ),
            models.Index(name="intent_of_tool", fields=["tool", "status_at"]),
            models.Index(
                name="intent_throttled", fields=["tool", "due_at"], condition=Q(throttled=True)
            ),
        ]


@columns_of(state.ApprovalState)
class Approval(StateRow):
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


@columns_of(state.QuestionState)
class Question(StateRow):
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


@columns_of(state.SignalState)
class Signal(StateRow):
    class Meta:
        constraints = [models.UniqueConstraint(name="one_signal_per_receipt", fields=["receipt"])]
        indexes = [models.Index(name="signal_of_task", fields=["task", "seq"])]


@columns_of(state.MemoryState)
class Memory(StateRow):
    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_writer_per_version", fields=["key", "version"])
        ]
        indexes = [models.Index(name="memory_of_task", fields=["task", "seq"])]


@columns_of(state.DifferenceState)
class Difference(StateRow):
    class Meta:
        indexes = [
            models.Index(name="difference_of_task", fields=["task", "seq", "number"]),
            models.Index(
                name="difference_open", fields=["created_at", "id"], condition=Q(open=True)
            ),
            models.Index(name="difference_in_period", fields=["at"], condition=Q(open=True)),
            models.Index(
                name="difference_first", fields=["fingerprint"], condition=Q(repeats=None)
            ),
        ]


class Snapshot(models.Model):
    """See `ledger.store.snapshots`."""

    pk = models.CompositePrimaryKey("task", "mark")
    task = models.UUIDField()
    mark = models.BigIntegerField()
    state = models.BinaryField()
    tag = models.BinaryField()


class Tag(models.Model):
    """An index of stages and labels, and of hashed keys and subjects. See `ledger.store.cases`."""

    pk = models.CompositePrimaryKey("task", "kind", "value")
    task = models.UUIDField()
    kind = models.TextField()
    value = models.TextField()

    class Meta:
        indexes = [models.Index(name="tag_by_value", fields=["kind", "value", "task"])]
