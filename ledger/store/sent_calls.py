"""Reads which calls were sent from the events, so that no row of a query table can hide one."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, cast
from uuid import UUID

from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import Damaged, Event
from ledger.format.records import encode
from ledger.format.state import IntentStatus
from ledger.store import keyfile, snapshots
from ledger.store.database import query, stream
from ledger.store.queries import totals as queries

_STEPS = (f.IntentCreated, f.IntentRevised, f.AttemptStarted, f.AttemptSucceeded, f.IntentReversed)
_TYPES = (*(step.TYPE for step in _STEPS), *f.types_with("settles"))
_CALL_ID = """substr(facts, position('"intent":"'::bytea IN facts) + 10, 36)"""
# Only a call's first event names its tool. The window passes that on to its other events.
# OFFSET 0 has each event's facts rebuilt once, and not wherever they are named.
_OF_TOOL = f"""
SELECT task.chain, seq, header, facts, salt, tag
  FROM (SELECT DISTINCT chain FROM ledger_event
         WHERE type = '{f.AttemptStarted.TYPE}'
           AND at_second > coalesce(%(start)s::timestamptz - interval '1 s', '-infinity')
           AND at_second < coalesce(%(end)s::timestamptz, 'infinity')
           AND at >= coalesce(%(start)s::timestamptz, '-infinity')
           AND at < coalesce(%(end)s::timestamptz, 'infinity') ORDER BY chain) task,
       LATERAL (SELECT seq, header, facts, salt, tag,
                       bool_or(position(%(tool)s::bytea IN facts) > 0)
                          OVER (PARTITION BY {_CALL_ID}) AS is_wanted
                  FROM (SELECT * FROM ledger_event WHERE chain = task.chain AND type IN {_TYPES}
                        OFFSET 0) event) own
 WHERE is_wanted ORDER BY task.chain, seq"""
_OF_IDS = f"""
SELECT chain, seq, header, facts, salt, tag FROM ledger_event
 WHERE chain = ANY(%(tasks)s::uuid[]) AND type IN {_TYPES}
   AND {_CALL_ID} IN (SELECT unnest(%(ids)s::bytea[])) ORDER BY chain, seq"""
_LAST_SEQ = "SELECT max(seq) FROM ledger_event WHERE chain = %(task)s"


@dataclass(slots=True)
class SentCall:
    id: UUID
    task: UUID
    seq: int
    agent: str
    tool: str
    arguments: str = ""
    digest: str = ""
    policy: int = 0
    """`arguments`, `digest` and the version of the `policy` are those of its latest attempt."""
    starts: list[datetime] = field(default_factory=list)
    ended_at: datetime | None = None
    succeeded: bool = False
    status: IntentStatus = "in_flight"
    """`find` does not tell the open statuses apart, and does not look for reversals."""
    result: str | None = None
    form: f.Form | None = None
    reversed_at: datetime | None = None


def find(tools: Sequence[str], since: datetime, *, open: bool) -> Iterator[SentCall]:
    """The calls that had an attempt, and had not ended by `since`. Call this in a transaction.

    Without `open`, a call may be left out if nothing has happened to it since then. `tools` are
    patterns that only narrow the search, so check each call's tool.
    """
    rows = queries.events_of_calls(tools, since, open=open)
    for task, own in itertools.groupby(rows, key=lambda row: row[0]):
        for call in _calls_of(task, _intact(task, own)):
            if call.starts and (call.ended_at is None or call.ended_at > since):
                yield call


def of_tool(tool: str, start: datetime | None, end: datetime | None) -> Iterator[SentCall]:
    """The tool's calls whose last attempt began in this time. Call this in a transaction."""
    wanted = {"tool": b'"tool":' + encode(tool), "start": start, "end": end}
    # Close the cursor at once, even after an error. Later, its transaction would be over.
    with contextlib.closing(stream(_OF_TOOL, wanted)) as rows:
        for call in _checked(rows):
            at = call.starts[-1]
            if call.tool == tool and (start is None or at >= start) and (end is None or at < end):
                yield call


def by_id(calls: Collection[tuple[UUID, UUID]]) -> list[SentCall]:
    """Those of these calls that were sent. Each is given as its task and its id."""
    tasks, ids = list({task for task, _ in calls}), [str(id).encode() for _, id in calls]
    return list(_checked(query(_OF_IDS, {"tasks": tasks, "ids": ids}))) if calls else []


def _checked(rows: Iterable[tuple[Any, ...]]) -> Iterator[SentCall]:
    """The sent calls, each with its exact status. Raises `Damaged` if an event was altered."""
    keys = keyfile.keys()
    for task, own in itertools.groupby(rows, key=lambda row: row[0]):
        history = map(functools.partial(events.read, keys, task), (row[1:] for row in own))
        sent = [call for call in _calls_of(task, history) if call.starts]
        # The status of an open call depends on many more events, so the fold must work it out.
        if still_open := [call for call in sent if call.ended_at is None]:
            [(last,)] = query(_LAST_SEQ, {"task": task})
            intents = snapshots.fold_events(task, None, last).intents
            for call in still_open:
                intent = intents[call.id]
                call.status, call.result, call.form = intent.status, intent.result, intent.form
        yield from sent


def _calls_of(task: UUID, history: Iterable[Event]) -> Iterable[SentCall]:
    calls: dict[UUID, SentCall] = {}
    arguments: dict[UUID, str] = {}
    for event in history:
        header, facts = event.header, event.facts
        if isinstance(facts, f.IntentCreated):
            agent = header.agent or ""
            calls[facts.intent] = SentCall(facts.intent, task, header.seq, agent, facts.tool)
        if not isinstance(facts, f.IntentFacts) or (call := calls.get(facts.intent)) is None:
            continue
        if isinstance(facts, (f.IntentSucceeded, f.AttemptSucceeded)) and call.result is None:
            call.result, call.form = facts.parts["result"], facts.form
        if isinstance(facts, f.IntentCreated | f.IntentRevised):
            arguments[call.id] = facts.parts["arguments"]
        elif isinstance(facts, f.AttemptStarted):
            call.arguments, call.digest = arguments[call.id], header.action or ""
            call.policy = facts.policy
            call.starts.append(header.at)
        elif "settles" in facts.TRAITS:
            call.ended_at, call.succeeded = header.at, isinstance(facts, f.IntentSucceeded)
            call.status = cast(IntentStatus, facts.TYPE.removeprefix("intent."))
        elif isinstance(facts, f.IntentReversed):
            call.status, call.reversed_at = "reversed", header.at
        elif isinstance(facts, f.AttemptSucceeded) and call.ended_at and not call.succeeded:
            call.ended_at, call.succeeded = header.at, True  # It was wrongly given up as failed.
    return calls.values()


def _intact(task: UUID, rows: Iterable[tuple[Any, ...]]) -> Iterator[Event]:
    """Pass over an event that was written without the keys. `verify` names it."""
    keys = keyfile.keys()
    for row in rows:
        with contextlib.suppress(Damaged):
            yield events.read(keys, task, row[1:])
