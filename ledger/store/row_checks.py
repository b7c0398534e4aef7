"""Checks rows of the query tables against their task's events, before anything relies on them.

A worker checks the rows of the task that it claims. These checks are for everyone else: pages,
votes, and a worker that relies on another task's row. Each raises `Damaged` if the row was altered.
"""

import contextlib
from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.format import fold
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.format.state import ApprovalState, IntentState, QuestionState
from ledger.models import Intent, Memory, Tag, Task
from ledger.store import cases, reading, snapshots

_NAMING = """
WHERE chain = %(task)s AND seq >= %(since)s AND position(%(text)s::bytea IN facts) > 0
   AND position(%(intent)s::bytea IN facts) > 0 ORDER BY seq LIMIT 1"""
# This must match the index event_by_key exactly. It skips `parts`, as one may be named "key" too.
_WITH_KEY = """
WHERE type IN ('intent.created', 'intent.revised', 'memory.written') AND may_have_key
   AND substring(encode(substr(facts, position('}'::bytea IN facts)), 'escape')
                 FROM '"key":"([0-9a-f]+)"') = %(key)s
 ORDER BY at_second DESC, at_micros DESC LIMIT 3"""
_GIVE_UP = f.types_with("frees_key")
# A revision gives up the key only if it no longer names that key.
_GIVING_UP = f"""
WHERE chain = %(task)s AND seq > %(since)s AND type IN {_GIVE_UP}
   AND position(%(intent)s::bytea IN facts) > 0 AND position(%(key)s::bytea IN facts) = 0
 ORDER BY seq LIMIT 1"""
# Once a request is made, only these change it. Its call gets no other request while it is pending.
_DECIDING = tuple(
    type
    for type, facts in f.TYPES.items()
    if issubclass(facts, f.ApprovalFacts) and facts is not f.ApprovalRequested
)
_OF_REQUEST = f"""
WHERE chain = %(task)s AND seq BETWEEN %(called)s AND %(last)s
   AND CASE WHEN seq <= %(requested)s OR type IN {_DECIDING}
            THEN position(%(intent)s::bytea IN facts) > 0 END
 ORDER BY seq"""
_MOST_KEPT = 50_000


class Ownership(NamedTuple):
    """The columns of a task's row that decide who may read it. Its first event fixes them."""

    agent: str
    starter: str
    remote: bool


_ownerships: dict[UUID, Ownership] = {}


def ownerships(tasks: Collection[UUID]) -> dict[UUID, Ownership]:
    """The ownership of each task whose first event is intact. It takes at most one query."""
    found = {id: known for id in tasks if (known := _ownerships.get(id))}
    missing = [id for id in tasks if id not in found]
    where = "WHERE chain = ANY(%(tasks)s::uuid[]) AND seq = 1"
    for event in reading.select(where, {"tasks": missing}, skip_damaged=True) if missing else ():
        header, facts = event.header, event.facts
        if header.task and isinstance(facts, f.TaskCreated):
            found[header.task] = Ownership(header.agent or "", header.actor, facts.remote)
    if len(_ownerships) > _MOST_KEPT:
        _ownerships.clear()
    _ownerships.update(found)
    return found


def require_pending(row: ApprovalState, call: IntentState, seq: int) -> None:
    """Like `require_request`, but it reads only this call's events if those give the row."""
    wanted = {"task": row.task, "called": call.seq, "requested": row.seq, "last": seq}
    with contextlib.suppress(Damaged):
        found = reading.select(_OF_REQUEST, wanted | {"intent": str(row.intent).encode()})
        own = (
            e for e in found if isinstance(e.facts, f.IntentFacts) and e.facts.intent == row.intent
        )
        folded = fold.requests_of_call(reading.event(row.task, 1), own)
        if row.status == "pending" and folded.get(row.id) == row:
            return
    require_request(row, seq)


def require_request(row: ApprovalState | QuestionState, seq: int) -> None:
    """The approval or question must be just what the task's events up to `seq` make it."""
    state = None
    start = snapshots.latest(row.task, snapshots.CONTINUATION, snapshots.CONTINUATION)
    if start and start.task.seq <= seq:
        with contextlib.suppress(Damaged):  # The snapshot may lack a call that an event is about.
            state = snapshots.fold_events(row.task, start, seq)
    try:
        state = state or snapshots.fold_events(row.task, None, seq)
    except Damaged:
        # Let a vote pass. A worker folds the chain before it sends the call, and blocks the task.
        if isinstance(row, ApprovalState):
            return
        raise
    if row not in (state.approvals.get(row.id), state.questions.get(row.id)):
        raise _altered(row.task, f"request {row.id}")


def require_result(first: IntentState) -> None:
    """The events must give this settled call its business key, its result and its age."""
    event = reading.event(first.task, first.seq)
    created = event.facts
    keyed, ended = _naming(first, first.key), _naming(first, first.result)
    if not (
        isinstance(created, f.IntentCreated)
        and (created.intent, created.key_lifetime) == (first.id, first.key_lifetime)
        and event.header.agent == first.agent
        and (keyed and getattr(keyed.facts, "key", None) == first.key)
        and (ended and ended.facts.parts.get("result") == first.result)
        and (not first.holds_key or ended.header.at <= first.status_at)
    ):
        raise _altered(first.task, f"call {first.id}")


def _naming(call: IntentState, text: str | None) -> Event | None:
    """The call's first event that has this text in its facts."""
    wanted = {"task": call.task, "since": call.seq, "intent": str(call.id).encode()}
    for event in reading.select(_NAMING, wanted | {"text": text.encode()}) if text else ():
        return event if getattr(event.facts, "intent", None) == call.id else None
    return None


def require_key_not_hidden(key: str) -> None:
    """Call when no row holds a business key. Deleting that row would repeat the call's effect."""
    for event in _latest_with(key):
        assert event.header.task and isinstance(event.facts, f.IntentFacts)
        task, intent = event.header.task, event.facts.intent
        # If the row has taken the key since the caller looked, the unique index settles the race.
        if Intent.objects.filter(id=intent, key=key, holds_key=True).exists():
            continue
        wanted = {"task": task, "since": event.header.seq, "intent": str(intent).encode()}
        endings = reading.select(_GIVING_UP, wanted | {"key": key.encode()})
        if not (endings and endings[0].header.type in _GIVE_UP):
            raise _altered(task, f"call {intent}")


def latest_memory(key: str) -> Memory | None:
    """The row of a key's latest version, checked against the events.

    A forged row could present any task's payload as the value, and a deleted one an old value.
    """
    # Read the events first, since a write that commits in between only makes the row newer.
    written = [e.facts.version for e in _latest_with(key) if isinstance(e.facts, f.MemoryWritten)]
    row = Memory.objects.filter(key=key).order_by("-version").first()
    if max(written, default=0) > (row.version if row else 0):
        raise Damaged(SYSTEM, None, "table", "the row of a memory value's latest version is gone")
    if row is None:
        return None
    facts = reading.event(row.task, row.seq).facts
    if not (
        isinstance(facts, f.MemoryWritten)
        and (facts.key, facts.version, facts.parts["value"]) == (row.key, row.version, row.value)
    ):
        raise _altered(row.task, f"memory value {row.id}")
    return row


def _latest_with(key: str) -> list[Event]:
    """The last few events with the key. Only writers' clocks order events across tasks."""
    return reading.select(_WITH_KEY, {"key": key})


def require_indexed(task: UUID) -> None:
    """The task's agent, key and subjects must be indexed as its events give them.

    Otherwise a row could divert a signal, or take a task's descendants out of a legal hold.
    """
    agent = Task.objects.filter(id=task).values_list("agent", flat=True).first()
    said = ownerships([task]).get(task)
    if said is None or said.agent != agent:
        raise _altered(task, "the task")
    changes = reading.events_of(task, [f.CaseChanged.TYPE])
    place = (task, changes[-1].facts.parts["case"]) if changes else None
    try:
        # A key or a subject may be a secret too, and the index has the hash of its true value.
        case = cases.Case.of(reading.part(*place, secrets=True) if place else None)
    except Conflict:
        return  # It has been erased.
    if case.tags() != set(Tag.objects.filter(task=task).values_list("kind", "value")):
        raise _altered(task, "its key or a data subject")


def _altered(task: UUID, what: str) -> Damaged:
    return Damaged(task, None, "table", f"the row of {what} is not what the events say")
