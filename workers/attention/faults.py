"""Items about the installation as a whole, which are no rows of the query tables.

There are few of them, so each is read whole, and then counted and paged in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from approvals.policy import controls
from approvals.stops import restores
from ledger.access.actors import Actor, May
from ledger.format.events import Damaged
from ledger.sealing.alarms import Alarm
from workers.attention.sources import Kind

KINDS: tuple[Kind, ...] = ("alarm", "restore", "undelivered")


@dataclass(frozen=True)
class Restore:
    since: datetime
    summary: str


@dataclass(frozen=True)
class FailingReceiver:
    """A webhook, the mail server or a place for checkpoints, whose latest try failed."""

    subject: str
    since: datetime
    name: str
    error: str
    path: str
    """The page on which to mend it."""


RECEIVERS: list[Callable[[], Iterable[FailingReceiver]]] = []
"""`console.urls` fills this, since all sending is in a package that this one cannot import."""


def visible(actor: Actor, alarms: list[Alarm]) -> Iterator[tuple[Kind, str, datetime, object]]:
    """The kind, subject, time and row of each item. `alarms` are those that the actor sees."""
    for alarm in alarms:
        yield "alarm", str(alarm.facts.alarm), alarm.at, alarm
    # A restore that was only noticed has an alarm. Accepting it closes the alarm, and not itself.
    has_alarm = any(alarm.facts.cause == "restored" for alarm in alarms)
    if actor.may(May.INSPECT) and not has_alarm and (restore := _open_restore()):
        # Each restore has its own subject, so that an old form cannot close a later one.
        yield "restore", f"{restore.since:%Y%m%d%H%M%S%f}", restore.since, restore
    if actor.may(May.ADMINISTER):
        for failing in (receiver for find in RECEIVERS for receiver in find()):
            yield "undelivered", failing.subject, failing.since, failing


def _open_restore() -> Restore | None:
    try:
        restore = controls.current().restore
    except Damaged:  # That has an alarm of its own.
        return None
    return Restore(restore.noticed_at, restores.SIGNS[restore.sign]) if restore else None
