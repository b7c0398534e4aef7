"""Integrity alarms. They are events, and stay in force until someone closes them on the record."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid4

from django.db import transaction

from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.store import reading, writer
from ledger.store.draft import text

DIVERGED = (
    "The database does not extend the last checkpoint, so nothing is sealed and no tool runs. "
    "If it was restored from a backup, an admin can run: counterfoil restore accept --reason WHY"
)
SUMMARIES: dict[str | None, str] = {
    "diverged": "the database does not extend the last checkpoint",
    "unsealable": "an event was changed or removed before it could be sealed",
    "damaged": "the ledger failed a check",
    "restored": "the database was restored or promoted, and may have forgotten calls",
}


@dataclass(frozen=True)
class Alarm:
    facts: f.AlarmRaised
    at: datetime

    @property
    def summary(self) -> str:
        return SUMMARIES[self.facts.cause]

    @property
    def detail(self) -> str:
        part = self.facts.parts["detail"]
        content = reading.values([(SYSTEM, part)]).get(part)
        return str(codec.decode(content)) if content else "Its description is missing or altered."


def in_force(cause: f.AlarmCause | None = None) -> list[Alarm]:
    """The open alarms, oldest first. Damaged events are skipped, so that alarms still show."""
    alarms: dict[UUID, Alarm] = {}
    for event in reading.system_events([f.AlarmRaised.TYPE, f.AlarmClosed.TYPE], skip_damaged=True):
        if isinstance(event.facts, f.AlarmRaised):
            alarms[event.facts.alarm] = Alarm(event.facts, event.header.at)
        elif isinstance(event.facts, f.AlarmClosed):
            alarms.pop(event.facts.alarm, None)
    return [alarm for alarm in alarms.values() if cause in (None, alarm.facts.cause)]


def visible(actor: Actor) -> list[Alarm]:
    return in_force() if actor.may(May.INSPECT) else []


@transaction.atomic
def sound(actor: str, cause: f.AlarmCause, first: Damaged, count: int = 1) -> None:
    """Raise an alarm about this damage, unless one with the same cause is in force."""
    writer.lock_system_chain()
    if not in_force(cause):
        task = None if first.chain == SYSTEM else first.chain
        raised = f.AlarmRaised(
            alarm=uuid4(), cause=cause, kind=first.kind, task=task, seq=first.seq, count=count
        )
        writer.record(actor, raised, detail=text(str(first)))


def close_all(actor: str, cause: f.AlarmCause, reason: str) -> None:
    for alarm in in_force(cause):
        writer.record(actor, f.AlarmClosed(alarm=alarm.facts.alarm), reason=text(reason))
