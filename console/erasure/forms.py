from typing import Any

from django import forms

from console.audit.forms import EventCountField, PrefillQuery, id_of
from console.http.pages.forms import NumberField, OneOfField, PageForm, ReasonForm, TextField

# No separator is accepted: 1.000 and 1,000 mean one day to some people and a thousand to others.
_NOT_DAYS = "{value!r} is not a number of days. Use digits only, or nothing for ever."


class ErasuresQuery(PrefillQuery):
    before = EventCountField("Before")


class RetentionForm(PageForm):
    agent = TextField()
    days = NumberField("invalid_period", _NOT_DAYS, required=False)
    previewed = NumberField("invalid_period", _NOT_DAYS, required=False)
    confirmed = forms.BooleanField(required=False)

    def clean_confirmed(self) -> bool:
        """The tick counts only for the period whose tasks were counted in the preview."""
        sent = self.cleaned_data
        return bool(sent["confirmed"]) and sent.get("previewed") in (None, sent.get("days"))


class HoldForm(ReasonForm):
    kind = OneOfField(
        "invalid_scope", "Choose one of: task, agent, subject.", ("task", "agent", "subject")
    )
    name = TextField()

    def clean_name(self) -> Any:
        name = self.cleaned_data["name"]
        return id_of("task").clean(name) if self.cleaned_data.get("kind") == "task" else name


class ReleaseForm(ReasonForm):
    hold = id_of("hold")


class EraseForm(HoldForm):
    kind = OneOfField("invalid_scope", "Choose one of: task, subject.", ("task", "subject"))
    # These two are None until a preview has put them in the form.
    digest = forms.Field(required=False)
    previewed = forms.Field(required=False)
