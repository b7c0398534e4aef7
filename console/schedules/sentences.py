"""Timeline sentences for schedules."""

from console.timeline.sentences import Say, Sentences, each, if_set
from ledger.format import facts as f

_WHICH = "schedule {name} of agent {agent}"
_WHEN = "{cron} in {zone}"
_SKIPS: dict[str | None, str] = {
    "missed": "they were missed",
    "overlap": "its previous task had not ended",
    "restore": "they may have run before the backup was restored",
}

SENTENCES: Sentences = {
    f.ScheduleAdded: Say(f"{{who}} added {_WHICH}, for {_WHEN}.", icon="clock"),
    f.ScheduleChanged: Say(f"{{who}} changed {_WHICH}, which runs at {_WHEN}.", icon="pen"),
    f.SchedulePaused: if_set(
        damaged=Say(
            f"{{who}} paused {_WHICH}, since it was altered in the database.", "bad", "alert"
        ),
        erased=Say(f"{{who}} erased the input of {_WHICH}, which paused it.", "warn", "dash"),
        otherwise=Say(f"{{who}} paused {_WHICH}.", icon="pause"),
    ),
    f.ScheduleResumed: Say(f"{{who}} resumed {_WHICH}.", icon="play"),
    f.ScheduleRemoved: Say(f"{{who}} removed {_WHICH}.", icon="dash"),
    f.TicksSkipped: each(
        "why", _SKIPS, f"Ticks of {_WHICH} were skipped ({{count}}), since ….", "warn", "clock"
    ),
}
