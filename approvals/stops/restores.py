"""Notices that the database was restored or promoted, and keeps that on record until it is closed.

While a restore is open, calls that the database may have forgotten are in doubt before they are
sent: see `workers.engine.intents.forgotten`. Everything else goes on.
"""

import logging
from uuid import uuid4
from weakref import WeakSet

from django import db

from approvals.policy import controls
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.models import Event, Head
from ledger.sealing import alarms
from ledger.store import clock, durability, identity, writer
from ledger.store.database import brief_transaction
from ledger.store.draft import text

log = logging.getLogger(__name__)

SIGNS: dict[str | None, str] = {
    "timeline": "the database was promoted or recovered to a new timeline",
    "cluster": "the database was loaded into another cluster",
    "database": "the database is a copy of another",
    "tables": "the database's tables were loaded again",
    "declared": "the database was said to be from a backup",
}
_WHEN_TO_CLOSE = (
    "Calls that it may have forgotten are checked first, or left to a person. Once you know that "
    "nothing was lost, or have dealt with what was,"
)
ADVICE = f"{_WHEN_TO_CLOSE} an admin can run: counterfoil restore close --reason WHY"

_seen: WeakSet[object] = WeakSet()


def detect_once(actor: str) -> None:
    """Detect once per connection. Call before making a task, so that it postdates a restore."""
    db.connection.ensure_connection()
    if (connection := db.connection.connection) not in _seen:
        detect(actor)
        db.transaction.on_commit(lambda: _seen.add(connection))


def detect(actor: str) -> None:
    """Record which database this is, and open a restore if it is a copy of the last."""
    # A throwaway database has its tables loaded again before each test.
    if durability.waived or identity.Comparison().is_recorded:
        return
    with brief_transaction():
        writer.lock_system_chain()
        if (compared := identity.Comparison()).is_recorded:
            return  # Another process got there first.
        compared.record(actor)
        if sign := compared.sign:
            begin(actor, sign)
            shown = f"PostgreSQL shows that {SIGNS[sign]}."
            log.warning("%s %s", shown, ADVICE)
            detail = (
                f"{shown} {_WHEN_TO_CLOSE} close this alarm under Audit, Integrity and exports."
            )
            if not alarms.in_force("restored"):
                raised = f.AlarmRaised(
                    alarm=uuid4(), cause="restored", kind=sign, task=None, seq=None, count=1
                )
                writer.record(actor, raised, detail=text(detail))


def begin(actor: str, sign: f.RestoreSign) -> None:
    """Open a restore. Call it in a transaction that has locked the system chain."""
    # Nothing is sealed until a restore is noticed, so the signed head dates from before it. The
    # newest task counts because the old server's clock may have been ahead of this one's.
    created = Event.objects.filter(type=f.TaskCreated.TYPE).order_by("-at_second", "-at")
    newest_task = created.values_list("at", flat=True).first()
    since, now = Head.objects.get().signed_at, clock.now()
    noticed = f.RestoreNoticed(sign=sign, since=since, until=max(now, newest_task or now))
    controls.record(actor, noticed)


def close(actor: Actor, reason: str) -> None:
    """Close the restore, on the actor's word that no forgotten call could be sent again."""
    actor.require(May.ADMINISTER)
    if not (reason := reason.strip()):
        raise Invalid("reason_required", "Say how you know that no call will be repeated.")
    with controls.changing() as now:
        if alarms.in_force("diverged"):
            raise Conflict("log_diverged", alarms.DIVERGED)
        if not (now.restore or alarms.in_force("restored")):
            raise Conflict("not_in_force", "No restore is open. It may just have been closed.")
        controls.record(actor.id, f.RestoreClosed(), reason=text(reason))
        alarms.close_all(actor.id, "restored", reason)
