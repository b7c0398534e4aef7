"""Stops every tool when the database does not extend the last checkpoint.

Such a database has forgotten calls that happened, so it would send them again. The stop is an
emergency stop like any other, except that it ends only with its alarm.
"""

import logging
import time
from uuid import UUID, uuid4
from weakref import WeakKeyDictionary

from django import db
from django.conf import settings

from approvals.policy import controls
from approvals.stops import restores
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.sealing import alarms, witness
from ledger.store import database, writer
from ledger.store.draft import text

log = logging.getLogger(__name__)

RECHECK_SECONDS = 5
_HALTED = (
    "The database does not extend the last checkpoint, so it may have forgotten calls. "
    "This stop ends with its integrity alarm, which admins see under Audit, Integrity and exports."
)

_checked_at: WeakKeyDictionary[object, float] = WeakKeyDictionary()


def check(actor: str) -> None:
    """Look for a diverged log, a restore or damaged controls. Call before sending or signing.

    It looks once on each new connection, and then every `RECHECK_SECONDS`. It also updates this
    machine's copy of the checkpoint, since the machine may run no watchdog to do that.
    """
    if (connection := database.current()).connection is None:
        connection.ensure_connection()
    last = _checked_at.get(connection.connection)
    if last is not None and time.monotonic() < last + RECHECK_SECONDS:
        return
    try:
        witness.check([settings.HOME])
        try:
            witness.check(witness.folders()[1:] if last is None else [])
            if not db.connection.in_atomic_block:
                witness.advance(settings.HOME)
        except OSError as error:
            if last is None:
                message = "A checkpoint cannot be kept in %s: %s."
                log.warning(message, error.filename, error.strerror)
    except Damaged as damage:
        halt(actor, damage)
        return
    restores.detect(actor)
    try:
        controls.check()
    except Damaged as damage:
        alarms.sound(actor, "damaged", damage)
    checked = {db.connection.connection: time.monotonic()}
    db.transaction.on_commit(lambda: _checked_at.update(checked))


def halt(actor: str, damage: Damaged) -> None:
    """Stop every tool. The alarm is committed separately, since the controls may be damaged too."""
    alarms.sound(actor, "diverged", damage)
    with controls.changing() as now:
        if not any(stop.diverged for stop in now.stops.values()):
            log.critical("%s %s", damage, alarms.DIVERGED)
            engaged = f.StopEngaged(stop=uuid4(), agent=None, tool=None, diverged=True)
            controls.record(actor, engaged, reason=text(_HALTED))


def close_alarm(actor: Actor, id: UUID, reason: str) -> alarms.Alarm:
    actor.require(May.ADMINISTER)
    with controls.changing():
        alarm = next((known for known in alarms.in_force() if known.facts.alarm == id), None)
        if alarm is None:
            raise Conflict("not_in_force", "That alarm is not in force. It may just have closed.")
        if not reason.strip():
            raise Invalid("reason_required", "Say what you found, and what you did about it.")
        if alarm.facts.cause == "restored":
            restores.close(actor, reason)
            return alarm
        if alarm.facts.cause != "diverged":
            writer.record(actor.id, f.AlarmClosed(alarm=id), reason=text(reason.strip()))
            return alarm
        try:
            witness.check(witness.folders())
        except Damaged:
            raise Conflict(
                "log_diverged",
                "The database does not extend the last checkpoint yet. Whoever runs the server "
                "must put the right database back, or accept the restored backup.",
            ) from None
        end_halt(actor, reason.strip())
    return alarm


def end_halt(actor: Actor, reason: str) -> None:
    with controls.changing() as now:
        alarms.close_all(actor.id, "diverged", reason)
        for stop in now.stops.values():
            if stop.diverged:
                controls.record(actor.id, f.StopLifted(stop=stop.id), reason=text(reason))
