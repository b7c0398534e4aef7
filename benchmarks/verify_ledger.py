"""Fills a ledger with copies of one realistic task, far faster than workers could run them.

The events, parts and rows are made by the ledger's own code, and only loaded in bulk.
"""

import functools
from datetime import timedelta
from itertools import starmap
from uuid import UUID, uuid4

from django.db import connection, transaction

from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.format.events import Event, Stored
from ledger.store import compaction, keyfile, tables
from ledger.store.database import query
from ledger.store.draft import FirstDraft, TaskDraft

WORKER = "worker:benchmark.1"
CALLS = 5
EVENTS_PER_TASK = 3 + 4 * CALLS + 3


@functools.cache
def approver() -> str:
    return accounts.add(COMMAND_LINE, "scripted-approver", ["approver"]).actor_id


def ask(draft: TaskDraft, number: int, *, gated: bool) -> UUID:
    """A step, and the intent that it leads to."""
    intent = uuid4()
    order = codec.encode(
        {"order": str(intent), "amount": 120 + number, "note": "Broken in transit"}
    )
    step = f.StepCompleted(
        address=f"0/{2 * number}", name="lookup", attempt=1, form="value", took_ms=3
    )
    draft.add(step, arguments=codec.encode({"order": str(intent)}), result=order)
    created = f.IntentCreated(
        intent=intent,
        address=f"0/{2 * number + 1}",
        tool="refund",
        version="v1",
        backoff=f.Backoff(attempts=3, delay=1, max_delay=60),
        ruling=f.Ruling(policy=0, effect="ask" if gated else "allow", ground="tool_code"),
        gate=f.Gate(stages=(f.Stage(quorum=1),)) if gated else None,
    )
    draft.add(created, arguments=order)
    return intent


def attempt(draft: TaskDraft, intent: UUID, approval: UUID | None) -> None:
    started = f.AttemptStarted(
        intent=intent,
        attempt=1,
        worker=WORKER,
        policy=0,
        approval=approval,
        deadline=draft.at + timedelta(seconds=60),
        idempotent_until=None,
        readback=False,
        settle=60,
    )
    draft.add(started)


def call(draft: TaskDraft, number: int) -> None:
    """A step, then a tool call. The first of each task needs an approval."""
    intent, approval = ask(draft, number, gated=not number), None if number else uuid4()
    if approval:
        draft.add(f.ApprovalRequested(intent=intent, approval=approval, quorum=1, expires_at=None))
        draft.actor = approver()
        draft.add(f.VoteCast(intent=intent, approval=approval, approve=True, stage=1))
        draft.add(f.ApprovalGranted(intent=intent, approval=approval))
        draft.actor = WORKER
    attempt(draft, intent, approval)
    succeeded = f.IntentSucceeded(intent=intent, attempt=1, witness="tool", form="value")
    draft.add(succeeded, result=codec.encode({"id": f"re_{number}", "status": "paid"}))


def task() -> TaskDraft:
    draft = FirstDraft(uuid4(), "command", "support")
    draft.add(f.TaskCreated(version="v1"), input=b'{"ticket":"42"}')
    draft.actor = WORKER
    draft.add(f.TaskClaimed(worker=WORKER, epoch=1))
    for number in range(CALLS):
        call(draft, number)
    draft.add(f.TaskCompleted(), result=b'"Refunded."')
    return draft


def copy(table: str, columns: str, rows) -> None:
    with connection.cursor() as cursor, cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as pipe:
        for row in rows:
            pipe.write_row(row)


def event_row(event: Event, stored: Stored) -> tuple:
    header = event.header
    time = header.at.replace(microsecond=0), header.at.microsecond
    own = compaction.values_of(event, stored)
    return header.task, header.seq, *time, header.agent, header.actor, *own


@transaction.atomic
def load(drafts: list[TaskDraft]) -> None:
    key = keyfile.keys().current
    pairs = [pair for d in drafts for pair in zip(d.events, d.stored, strict=True)]
    columns = ", ".join(["chain, seq, at_second, at_micros, agent, actor", *compaction.COLUMNS])
    copy("ledger_compactevent", columns, starmap(event_row, pairs))
    copy("ledger_unsealed", "chain, seq", ((e.header.task, e.header.seq) for e, _ in pairs))
    parts = (
        (draft.after.chain, commitment[:32], commitment[32:], key, ciphertext)
        for draft in drafts
        for commitment, ciphertext in draft.ciphertexts.items()
    )
    copy("ledger_part", "chain, prefix, suffix, key, ciphertext", parts)
    for table in tables.ALL:
        table.insert(row for draft in drafts for row in tables.rows_of(draft.state)[table])


def fill(events: int) -> None:
    left = -(-events // EVENTS_PER_TASK)
    while left > 0:
        load([task() for _ in range(min(left, 200))])
        left -= 200
    query("ANALYZE")
