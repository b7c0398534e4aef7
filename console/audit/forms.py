from typing import Any, get_args

from django import forms

from console.http.pages.forms import (
    VERBATIM,
    IdField,
    NumberField,
    PageForm,
    QueryForm,
    SuggestingInput,
    TextField,
    choice,
    labelled,
    reason_field,
    select,
)
from workers.register import reports

_DAY = forms.TextInput({"type": "date"})


def id_of(noun: str, **options: Any) -> IdField:
    message = f"{{value!r}} is not the id of any {noun}. Copy the whole id from its page."
    return IdField("invalid_field", message, **options)


class EventCountField(NumberField):
    """Pages print such a number with commas, so it may be pasted with them."""

    def __init__(self, label: str, *, required: bool = False) -> None:
        message = f"{label} must be a whole number of events."
        super().__init__("invalid_parameter", message, 10**15 - 1, required=required)

    def to_python(self, value: Any) -> int | None:
        # Text that has only commas is passed on as it is, to be refused and not taken for blank.
        return super().to_python(value and (value.replace(",", "") or value))


class PrefillQuery(QueryForm):
    """A task's page links here with its id, to fill in a form."""

    task = TextField()


class ExportQuery(PrefillQuery):
    """The register links here with its period."""

    since = TextField()
    until = TextField()
    agent = TextField()


class PeriodQuery(QueryForm):
    since = TextField("First day", "UTC", widget=_DAY)
    until = TextField("Last day", "UTC", widget=_DAY)
    agent = select("Agent", "Every agent")


class UnmatchedQuery(QueryForm):
    since = TextField()
    until = TextField()
    after = NumberField("invalid_cursor", "That is no place in this list.", required=False)


class FigureQuery(PeriodQuery):
    figure = choice("figure", get_args(reports.Figure))
    tool = TextField()
    voter = TextField()
    passkey = NumberField("invalid_parameter", "That is no passkey's event.", required=False)
    requested = choice("time of request", get_args(reports.Requested))
    after = id_of("call", required=False)


class ExportForm(PageForm):
    since = TextField("First day", "UTC", widget=_DAY)
    until = TextField("Last day", "UTC", widget=_DAY)
    agent = select("Agent", "Every agent")
    task = id_of(
        "task",
        label=labelled("Only this task", "optional; an extract does not prove completeness"),
        required=False,
    )


class CloseAlarmForm(PageForm):
    alarm = id_of("alarm")
    reason = reason_field(label="What you found, and what you did")


class EventSearchQuery(QueryForm):
    actor = TextField("Actor", placeholder="Anyone", **VERBATIM)
    type = TextField("Type", widget=SuggestingInput, placeholder="Any type", **VERBATIM)
    agent = select("Agent", "Every agent")
    since = TextField("From", "UTC", placeholder="YYYY-MM-DD", **VERBATIM)
    until = TextField("To", "UTC", placeholder="YYYY-MM-DD", **VERBATIM)
    cursor = TextField()


class ChainQuery(QueryForm):
    after = EventCountField("After")


class ConsistencyForm(PageForm):
    """What the proof's page asks. `ProofQuery` reads it."""

    since = TextField(
        "That checkpoint's size", "its second line", inputmode="numeric", required=True
    )


class ProofQuery(QueryForm):
    get = TextField()
    since = EventCountField("Since")

    def clean(self) -> None:
        if self.cleaned_data["get"] == "consistency":
            EventCountField("Since", required=True).clean(self.data.get("since"))
