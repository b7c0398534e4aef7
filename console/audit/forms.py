from typing import Any

from console.http.pages.forms import (
    IdField,
    NumberField,
    PageForm,
    QueryForm,
    ReasonForm,
    TextField,
)


def id_of(noun: str, *, required: bool = True) -> IdField:
    message = f"{{value!r}} is not the id of any {noun}. Copy the whole id from its page."
    return IdField("invalid_field", message, required=required)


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


class ExportForm(PageForm):
    since = TextField()
    until = TextField()
    agent = TextField()
    task = id_of("task", required=False)


class CloseAlarmForm(ReasonForm):
    alarm = id_of("alarm")


class EventSearchQuery(QueryForm):
    actor = TextField()
    type = TextField()
    agent = TextField()
    since = TextField()
    until = TextField()
    cursor = TextField()


class ChainQuery(QueryForm):
    after = EventCountField("After")


class ProofQuery(QueryForm):
    get = TextField()
    since = EventCountField("Since")

    def clean(self) -> None:
        if self.cleaned_data["get"] == "consistency":
            EventCountField("Since", required=True).clean(self.data.get("since"))
