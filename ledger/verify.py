"""Checks the whole live ledger: chains, bodies, parts, and the query tables against the fold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from uuid import UUID

from django.db import connection, transaction

from ledger import reading, tables
from ledger.database import query
from ledger.errors import NotFound
from ledger.pure import fold
from ledger.pure.events import SYSTEM, Damaged, Link
from ledger.pure.state import State

# A chain counts wherever it left a trace, so deleting some of a task's rows hides nothing.
_CHAINS = """
SELECT DISTINCT chain FROM (
          (SELECT DISTINCT chain FROM ledger_event WHERE chain > %(after)s ORDER BY 1 LIMIT 1000)
    UNION (SELECT DISTINCT chain FROM ledger_part WHERE chain > %(after)s ORDER BY 1 LIMIT 1000)
    UNION (SELECT id FROM ledger_task WHERE id > %(after)s ORDER BY 1 LIMIT 1000)
    UNION (SELECT DISTINCT task FROM ledger_intent WHERE task > %(after)s ORDER BY 1 LIMIT 1000)
    UNION (SELECT DISTINCT task FROM ledger_approval WHERE task > %(after)s ORDER BY 1 LIMIT 1000)
) traces ORDER BY chain LIMIT 1000
"""
_WRONG_COPY = """
SELECT seq FROM ledger_event, LATERAL (SELECT convert_from(header, 'UTF8')::json) parsed (h)
 WHERE chain = %(chain)s AND (type, at, agent, actor)
       IS DISTINCT FROM (h->>'type', (h->>'at')::timestamptz, h->>'agent', h->>'actor')
 ORDER BY seq LIMIT 1
"""


@dataclass
class Report:
    tasks: int = 0
    events: int = 0
    damage: list[Damaged] = field(default_factory=list)


def verify() -> Report:
    """Reads one snapshot, so that it can run beside any amount of work."""
    report = Report()
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        for chain in _chains():
            report.tasks += chain != SYSTEM
            try:
                report.events += _check_system() if chain == SYSTEM else check_task(chain)
            except Damaged as damage:
                report.damage.append(damage)
    return report


def _chains() -> Iterator[UUID]:
    yield (chain := SYSTEM)
    while rows := query(_CHAINS, {"after": chain}):
        for (chain,) in rows:
            yield chain


def _check_system() -> int:
    end = Link(SYSTEM)
    for event, _ in reading.follow(end):
        end = Link(SYSTEM, event.header.seq, event.hash)
    head = Link(SYSTEM, *query("SELECT seq, head FROM ledger_log")[0])
    if head.seq > end.seq:
        raise Damaged(SYSTEM, end.seq + 1, "missing", "it is missing")
    if head != end:
        raise Damaged(SYSTEM, None, "table", "its recorded head is not its last event")
    _check_copies(SYSTEM)
    return end.seq


def check_task(task: UUID) -> int:
    """How many events the task has. Raises `Damaged` unless all of its record holds."""
    state: State | None = None
    for event, _ in reading.follow(Link(task)):
        state = fold.step(state, event)
    if state is None:
        raise Damaged(task, 1, "missing", "it is missing")
    try:
        tables.compare(state, tables.load(task, whole=True))
    except NotFound:
        raise Damaged(task, None, "table", "the task table has no row for it") from None
    _check_copies(task)
    return state.task.seq


def _check_copies(chain: UUID) -> None:
    for (seq,) in query(_WRONG_COPY, {"chain": chain}):
        raise Damaged(chain, seq, "table", "its search columns differ from its header")
