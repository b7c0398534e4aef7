from typing import Any

from console.http.pages.forms import VERBATIM, PageForm, SuggestingInput, TextField, select
from workers.schedules import cron
from workers.schedules.managing import ScheduleChoices

MISSED = {
    "latest": "Run the latest one, however late",
    "all": "Run each, up to the latest 100",
    "skip": "Skip any that is over 5 minutes late",
}
OVERLAP = {"skip": "Skip the tick", "wait": "Wait until it ends", "allow": "Start another"}


class TimingForm(PageForm):
    cron = TextField(
        "Cron expression",
        "minute, hour, day, month, weekday",
        placeholder="30 9 * * MON-FRI",
        required=True,
        **VERBATIM,
    )
    time_zone = TextField(
        "Time zone", widget=SuggestingInput, placeholder="Europe/Paris", required=True, **VERBATIM
    )
    missed = select("If ticks were missed", empty_value=None)
    overlap = select("If its previous task is unfinished", empty_value=None)

    def __init__(self, *args: Any, **options: Any) -> None:
        zones = cron.zones().values()
        choices: dict[str, Any] = {
            "time_zone": zones,
            "missed": MISSED.items(),
            "overlap": OVERLAP.items(),
        }
        super().__init__(*args, choices=choices, **options)

    def clean(self) -> dict[str, Any]:
        sent = self.cleaned_data
        timing = ScheduleChoices(sent["cron"], sent["time_zone"], sent["missed"], sent["overlap"])
        return sent | {"timing": timing}


class NewScheduleForm(TimingForm):
    name = TextField(
        "Name", "letters, digits, dots and dashes; kept in the ledger", maxlength=100, required=True
    )
    previewed = TextField()

    field_order = ["name"]
