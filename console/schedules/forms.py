from typing import Any

from django import forms

from console.http.pages.forms import PageForm, TextField


class ScheduleForm(PageForm):
    name = TextField()
    previewed = TextField()
    # A setting that is not sent is None, which leaves it as it is.
    cron = forms.Field(required=False)
    time_zone = forms.Field(required=False)
    missed = forms.Field(required=False)
    overlap = forms.Field(required=False)

    def clean(self) -> dict[str, Any]:
        sent = self.cleaned_data
        timing = {name: sent[name] for name in ("cron", "missed", "overlap")}
        return sent | {"timing": timing | {"zone": sent["time_zone"]}}
