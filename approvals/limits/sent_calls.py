"""Reads which calls were sent from the events, so that no row of a query table can hide one."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.store import keyfile
from ledger.store.queries import totals as queries


@dataclass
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


def find(tools: Sequence[str], since: datetime, *, open: bool) -> Iterator[SentCall]:
    """The calls that had an attempt, and had not ended by `since`. Call this in a transaction.

    Without `open`, a call may be left out if nothing has happened to it since then. `tools` are
    patterns that only narrow the search, so check each call's tool.
    """
    rows = queries.events_of_calls(tools, since, open=open)
    for task, own in itertools.groupby(rows, key=lambda row: row[0]):
        for call in _calls_of(task, own):
            if call.starts and (call.ended_at is None or call.ended_at > since):
                yield call


def _calls_of(task: UUID, rows: Iterable[tuple[Any, ...]]) -> Iterable[SentCall]:
    calls: dict[UUID, SentCall] = {}
    arguments: dict[UUID, str] = {}
    for event in _intact(task, rows):
        header, facts = event.header, event.facts
        if isinstance(facts, f.IntentCreated):
            agent = header.agent or ""
            calls[facts.intent] = SentCall(facts.intent, task, header.seq, agent, facts.tool)
        if not isinstance(facts, f.IntentFacts) or (call := calls.get(facts.intent)) is None:
            continue
        if isinstance(facts, f.IntentCreated | f.IntentRevised):
            arguments[call.id] = facts.parts["arguments"]
        elif isinstance(facts, f.AttemptStarted):
            call.arguments, call.digest = arguments[call.id], header.action or ""
            call.policy = facts.policy
            call.starts.append(header.at)
        elif "settles" in facts.TRAITS:
            call.ended_at, call.succeeded = header.at, isinstance(facts, f.IntentSucceeded)
        elif isinstance(facts, f.AttemptSucceeded) and call.ended_at and not call.succeeded:
            call.ended_at, call.succeeded = header.at, True  # It was wrongly given up as failed.
    return calls.values()


def _intact(task: UUID, rows: Iterable[tuple[Any, ...]]) -> Iterator[events.Event]:
    """Pass over an event that was written without the keys. `verify` names it."""
    keys = keyfile.keys()
    for row in rows:
        with contextlib.suppress(Damaged):
            yield events.read(keys, task, row[1:])
