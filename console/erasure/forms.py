from typing import Any

from django import forms

from console.audit.forms import EventCountField, PrefillQuery, id_of
from console.http.pages.forms import (
    VERBATIM,
    NumberField,
    OneOfField,
    PageForm,
    TextField,
    reason_field,
)

# No separator is accepted: 1.000 and 1,000 mean one day to some people and a thousand to others.
_NOT_DAYS = "{value!r} is not a number of days. Use digits only, or nothing for ever."
_KINDS = {"subject": "Data subject", "task": "Task id", "agent": "Agent"}


class ErasuresQuery(PrefillQuery):
    before = EventCountField("Before")


class RetentionForm(PageForm):
    agent = TextField()
    days = NumberField(
        "invalid_period",
        _NOT_DAYS,
        required=False,
        widget=forms.TextInput({"inputmode": "numeric", "placeholder": "For ever"}),
    )
    previewed = NumberField("invalid_period", _NOT_DAYS, required=False)
    confirmed = forms.BooleanField(required=False)

    def clean_confirmed(self) -> bool:
        """The tick counts only for the period whose tasks were counted in the preview."""
        sent = self.cleaned_data
        return bool(sent["confirmed"]) and sent.get("previewed") in (None, sent.get("days"))


def _kind(*kinds: str) -> OneOfField:
    field = OneOfField("invalid_scope", f"Choose one of: {', '.join(kinds)}.", kinds)
    field.widget = forms.Select({"aria-label": "Kind"}, [(kind, _KINDS[kind]) for kind in kinds])
    return field


class HoldForm(PageForm):
    kind = _kind("subject", "task", "agent")
    name = TextField("Hold", required=True, **VERBATIM)
    reason = TextField("Matter", required=True)

    def clean_name(self) -> Any:
        name = self.cleaned_data["name"]
        return id_of("task").clean(name) if self.cleaned_data.get("kind") == "task" else name


class ReleaseForm(PageForm):
    hold = id_of("hold")
    reason = TextField("Why it is released", required=True)


class EraseForm(HoldForm):
    kind = _kind("subject", "task")
    name = TextField("What to erase", required=True, **VERBATIM)
    reason = reason_field("It is kept for ever, so do not name the person")
    # These two are None until a preview has put them in the form.
    digest = forms.Field(required=False)
    previewed = forms.Field(required=False)
