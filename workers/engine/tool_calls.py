"""From a tool call to a recorded attempt. Nothing else starts one."""

from dataclasses import asdict
from datetime import timedelta
from uuid import UUID

from approvals import requests
from counterfoil._protocol import Run, ToolCall
from ledger.draft import TaskDraft, text
from ledger.pure import facts as f
from ledger.pure.state import IntentState
from workers.engine import business_keys, recovery
from workers.engine.history import History
from workers.engine.steps import call_key


def begin(draft: TaskDraft, history: History, call: ToolCall) -> Run | f.Wait | None:
    """Add what must be on record first. Return leave to run, a wait, or None to be asked again."""
    id = call_key(draft.state.task.id, call.address)
    if id in draft.state.intents:
        return _dispatch(draft, history, call, id)
    if call.gate and len(call.arguments) > requests.MAX_ARGUMENT_BYTES:
        _refuse_size(draft, call)
        return None
    key = business_keys.keyed_hash(call.name, call.key) if call.key else None
    if key and (first := business_keys.holder(draft, key)):
        return business_keys.follow(draft, call, first)
    created = f.IntentCreated(
        intent=id,
        address=call.address,
        tool=call.name,
        version=call.version,
        backoff=f.Backoff(**asdict(call.retry)),
        gate=f.Gate(**asdict(call.gate)) if call.gate else None,
        key=key,
        key_lifetime=call.key_lifetime,
    )
    draft.add(created, ref=history.last_step, arguments=call.arguments, key=text(call.key))
    if call.gate:
        recovery.advance(draft, id)
        return f.Wait(kind="intent", intent=id)
    return _start(draft, call, draft.state.intents[id], call.arguments)


def _refuse_size(draft: TaskDraft, call: ToolCall) -> None:
    reason = (
        f"Tool {call.name} did not run: its arguments take {len(call.arguments):,} bytes, and the "
        "limit for a call that a person must approve is 1 MiB. Pass a reference to the data."
    )
    refused = f.CallRefused(address=call.address, name=call.name, code="unstorable_value")
    draft.add(refused, arguments=call.arguments, reason=text(reason))


def _dispatch(draft: TaskDraft, history: History, call: ToolCall, id: UUID) -> Run | f.Wait | None:
    if requests.expire_if_due(draft, id):
        return None
    intent = draft.state.intents[id]
    if intent.next != "attempt" or (intent.due_at and intent.due_at > draft.at):
        return f.Wait(kind="intent", intent=id)
    if intent.status == "in_doubt":
        # The recorded key must outlast this attempt, and this code must still be sending it.
        ends_by = draft.at + timedelta(seconds=call.timeout)
        if call.idempotent_for is None or not recovery.key_covers(intent, ends_by):
            recovery.advance(draft, id, may_repeat=False)
            return None
    return _start(draft, call, intent, history.part(intent.arguments))


def _start(draft: TaskDraft, call: ToolCall, intent: IntentState, arguments: bytes) -> Run:
    assert draft.state.task.worker
    idempotent_until = None
    if call.idempotent_for is not None:
        first = intent.attempts[0] if intent.attempts else None
        since = first.started_at if first else draft.at
        recorded = first.idempotent_until if first else None
        idempotent_until = recorded or since + timedelta(seconds=call.idempotent_for)
    started = f.AttemptStarted(
        intent=intent.id,
        attempt=len(intent.attempts) + 1,
        worker=draft.state.task.worker,
        approval=intent.approval,
        deadline=draft.at + timedelta(seconds=call.timeout),
        idempotent_until=idempotent_until,
        readback=call.has_readback,
        settle=call.settle,
    )
    draft.add(started)
    return Run(arguments, str(intent.id), started.attempt)
