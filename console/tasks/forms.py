from collections.abc import Mapping, Sequence
from typing import Any, get_args
from uuid import UUID

from django import forms
from django.http import QueryDict

from console.http.pages.forms import (
    VERBATIM,
    IdField,
    ListField,
    NumberField,
    PageForm,
    QueryForm,
    ReasonForm,
    TextField,
    choice,
    reason_field,
)
from console.http.pages.listing import ALL
from counterfoil import UnreadableValue, codec
from ledger.format.plurals import counted
from ledger.format.state import TaskState, TaskStatus
from ledger.models import Task
from ledger.viewing.kinds import Kind
from workers.actions.bulk import OPERATIONS
from workers.search.task_search import TaskFilter

STATUSES = (ALL, "unfinished", *get_args(TaskStatus))
FILTERS = ("q", "status", "agent", *TaskFilter.model_fields)
CONTROLS = {
    "pause": "You paused {}.",
    "resume": "You resumed {}.",
    "cancel": "You cancelled {}.",
    "kill": "You killed {}.",
    "signal": "You sent the signal to {}.",
    "interrupt": "You left the agent a message in {}.",
    "budget": "You raised the budget of {}.",
    "right": "You marked the result of {} right.",
    "wrong": "You marked the result of {} wrong.",
}
BUDGET_SCHEMA = {
    "type": "object",
    "properties": {
        "calls": {"type": "integer"},
        "tokens": {"type": "integer"},
        "cost": {"anyOf": [{"type": "number"}, {"type": "string", "x-decimal": True}]},
        "running": {"type": "integer", "title": "Seconds running"},
        "repeats": {"type": "integer", "title": "Repeats in a row"},
    },
}


def seen_for(action: str, task: Task | TaskState) -> dict[str, object]:
    """The version that a control's form carries: what could change without the action refusing.

    A running task changes all the time, so this is only what alters the meaning of the action.
    """
    if action == "resume" and task.status in ("paused", "blocked"):
        return {f"{task.id} held since": task.status_at}
    if action in ("cancel", "kill"):
        return {"retries": task.retries, "unwinding": task.unwinding}
    if action == "retry" and task.ended == "failed":
        return {"retries": task.retries}
    return {"mark": str(task.judged_right)} if action in ("right", "wrong") else {}


class TaskFiltersQuery(QueryForm):
    """The filters are those of the REST API, so its `TaskFilter` parses them."""

    def __init__(self, query: QueryDict, others: tuple[str, ...] = ("after",)) -> None:
        super().__init__(query)
        self.fields = {name: TextField() for name in (*FILTERS, *others)}


class StatusAndAgentForm(PageForm):
    status = choice("status", STATUSES)

    def __init__(self, filters: Mapping[str, str], agents: Sequence[str]) -> None:
        super().__init__(filters)
        self.fields["agent"] = choice("agent", agents)


class BulkOperationForm(PageForm):
    reason = reason_field("kept in the ledger, on each task")
    action = choice("action", OPERATIONS, required=True)
    all = forms.BooleanField(required=False)
    task = ListField()

    def clean_task(self) -> list[UUID]:
        field = IdField("invalid_field", "A task's id cannot be read. Choose again.")
        return [field.clean(text) for text in self.cleaned_data["task"]]


class StartQuery(QueryForm):
    agent = TextField()


def _optional(label: str, hint: str, **attrs: Any) -> TextField:
    return TextField(label, hint, strip=True, empty_value=None, **attrs)


class StartForm(PageForm):
    once = TextField(empty_value=None)  # An idempotency key, so a form sent twice acts once.
    title = _optional(
        "Title",
        "shown in lists, in place of any that the agent gives",
        maxlength=300,
        autocomplete="off",
    )
    key = _optional("Key", "such as a ticket number", autocomplete="off")
    stage = _optional("Stage", "stored in clear")
    labels = TextField("Labels", "one a line, stored in clear", strip=True, rows=2)
    subjects = TextField("Data subjects", "one a line", strip=True, rows=2)
    on_behalf_of = _optional("On behalf of", "an account, which then cannot approve its calls")

    def clean(self) -> dict[str, Any]:
        sent = self.cleaned_data
        return sent | {name: sent[name].splitlines() or None for name in ("labels", "subjects")}


class ControlForm(ReasonForm):
    action = choice("action", CONTROLS, required=True)
    once = TextField(empty_value=None)
    message = TextField("Message", rows=3, required=True)
    signal = TextField("Name", strip=True, required=True, **VERBATIM)
    json = forms.BooleanField(label="Read it as JSON", required=False)
    value = TextField("Value", "optional", rows=3)

    def clean_value(self) -> object:
        typed = self.cleaned_data["value"]
        if not typed.strip():
            return None
        try:
            return codec.parse_json(typed) if self.cleaned_data["json"] else typed
        except UnreadableValue as error:
            raise forms.ValidationError(str(error), "invalid_signal") from None


class TimelineQuery(QueryForm):
    """With neither `after` nor `before`, it asks for the latest page."""

    kind = choice("kind", get_args(Kind))

    def __init__(self, query: QueryDict, events: int) -> None:
        super().__init__(query)
        size = _last_event(events)
        self.fields["after"] = _position(size, "after", 0, events - 1)
        self.fields["before"] = _position(size, "before", 2, events + 1)

    def clean(self) -> None:
        if self.data.get("after") and self.data.get("before"):
            raise forms.ValidationError("Give after or before, not both.", "invalid_cursor")


class ForkPointsQuery(QueryForm):
    def __init__(self, query: QueryDict, events: int) -> None:
        super().__init__(query)
        self.fields["before"] = _position(_last_event(events), "before", 2, events + 1)


def _last_event(events: int) -> str:
    return f"This task's last event is number {events}"


class ConversationQuery(QueryForm):
    def __init__(self, query: QueryDict, count: int) -> None:
        super().__init__(query)
        self.fields["to"] = _position(
            f"This prompt has {counted(count, 'message')}", "to", 1, count
        )


def _position(size: str, name: str, least: int, most: int) -> NumberField:
    message = f"{size}, so {name} must be from {least} to {most}."
    return NumberField("invalid_cursor", message, most, min_value=least, required=False)


class ForkQuery(QueryForm):
    plan = TextField()


class ForkForm(ReasonForm):
    once = TextField(empty_value=None)
