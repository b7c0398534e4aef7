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
from ledger.sealing import alarms
from ledger.store import clock, durability, identity, writer
from ledger.store.database import brief_transaction, query
from ledger.store.draft import text

log = logging.getLogger(__name__)

SIGNS: dict[str | None, str] = {
    "timeline": "the database was promoted or recovered to a new timeline",
    "cluster": "the database was loaded into another cluster",
    "database": "the database is a copy of another",
    "tables": "the database's tables were loaded again",
    "declared": "the database was said to be from a backup",
}
ADVICE = (
    "Calls that it may have forgotten are checked first, or left to a person. Once you know that "
    "nothing was lost, or have dealt with what was, run: counterfoil restore close --reason WHY"
)

# Nothing is sealed before a restore is noticed, so the signed head dates from before it. The
# newest task counts because the old server's clock may have been ahead of this one's.
_BOUNDS = """
SELECT (SELECT signed_at FROM ledger_head),
       (SELECT max(at) FROM ledger_event WHERE type = 'task.created')
"""

_seen: WeakSet[object] = WeakSet()


def detect_once(actor: str) -> None:
    """Call before making a task, so that it counts as newer than a restore. Looks once on each
    connection. Before a call is sent, `approvals.stops.integrity.check` looks."""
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
        if compared.sign:
            begin(actor, compared.sign)
            _raise_alarm(actor, compared.sign)


def _raise_alarm(actor: str, sign: f.RestoreSign) -> None:
    detail = f"PostgreSQL shows that {SIGNS[sign]}. {ADVICE}"
    log.warning("%s", detail)
    if not alarms.in_force("restored"):
        raised = f.AlarmRaised(
            alarm=uuid4(), cause="restored", kind=sign, task=None, seq=None, count=1
        )
        writer.record(actor, raised, detail=text(detail))


def begin(actor: str, sign: f.RestoreSign) -> None:
    """Call in a transaction that has locked the system chain."""
    [(signed_at, newest_task)], now = query(_BOUNDS), clock.now()
    noticed = f.RestoreNoticed(sign=sign, since=signed_at, until=max(now, newest_task or now))
    controls.record(actor, noticed)


def close(actor: Actor, reason: str) -> None:
    """The actor's word that the database lacks no call which could be sent again."""
    actor.require(May.ADMINISTER)
    if not (reason := reason.strip()):
        raise Invalid("reason_required", "Say how you know that no call will be repeated.")
    with controls.changing() as now:
        if alarms.in_force("diverged"):
            raise Conflict("log_diverged", alarms.DIVERGED)
        if not (now.restore or alarms.in_force("restored")):
            raise Conflict("not_in_force", "No restore is open. It may just have been closed.")
        controls.record(actor.id, f.RestoreClosed(), reason=text(reason))
        end_alarm(actor, reason)


def end_alarm(actor: Actor, reason: str) -> None:
    for alarm in alarms.in_force("restored"):
        writer.record(actor.id, f.AlarmClosed(alarm=alarm.facts.alarm), reason=text(reason))
