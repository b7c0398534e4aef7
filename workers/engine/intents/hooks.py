"""When a tool's `before`, `describe`, `check_edit` and `verify` hooks run, and how they fail.

They only read, so they are retried as a step is, under the tool's own timeout and retry limit.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from approvals.requests import lifecycle
from counterfoil.hosting import backoff
from counterfoil.protocol import NotSent, Prepare, Prepared, Raised, ToolCall, Verified, Verify
from ledger.format import facts as f
from ledger.format.state import IntentState
from ledger.store.draft import TaskDraft, text
from workers.engine.intents import outcomes, recovery
from workers.engine.replay.history import History

W = TypeVar("W", Prepare, Verify)

FRESH_FOR = timedelta(seconds=10)
NO_CHANGES = b"{}"
"""Given as an edit's changes, this has the tool check arguments that were edited earlier."""


@dataclass(frozen=True)
class BeforeState:
    """What the `before` hook returned. It is only in memory, so a crash runs the hook again."""

    asked: Prepare
    prepared: Prepared
    at: datetime


def prepare(
    draft: TaskDraft,
    history: History,
    call: ToolCall,
    before: BeforeState | None,
    arguments: bytes,
    changes: bytes | None = None,
) -> Prepared | Prepare | f.Wait | None:
    """The hooks' answer for these arguments, or else what must happen to get it."""
    if changes is None and call.hooks.isdisjoint(("before", "describe")):
        return Prepared(arguments, call.key)
    if changes is None and call.prepared and arguments == call.prepared.arguments:
        return call.prepared
    asked = Prepare(arguments, changes, str(history.call_id(call.address)))
    if before and before.asked == asked and draft.at < before.at + FRESH_FOR:
        return before.prepared
    return _when_due(draft, history, call, asked)


def verify(
    draft: TaskDraft, history: History, call: ToolCall, intent: IntentState
) -> Verify | f.Wait | None:
    assert intent.result
    if intent.form == "described":
        record(draft, intent, Verified("It could not be checked: the result was not stored."))
        return None
    arguments, result = history.part(intent.arguments), history.part(intent.result)
    asked = Verify(arguments, result, intent.form == "typed", str(intent.id))
    return _when_due(draft, history, call, asked)


def record(draft: TaskDraft, intent: IntentState, outcome: Verified) -> None:
    verified = f.IntentVerified(intent=intent.id, passed=outcome.finding is None)
    if intent.verification == "owed":
        draft.add(verified, finding=text(outcome.finding))


def _when_due(draft: TaskDraft, history: History, call: ToolCall, work: W) -> W | f.Wait | None:
    if history.replay.timeouts[call.address]:
        timeout = Raised("TimeoutError", f"It ran past its timeout of {call.timeout:g} s.")
        fail(draft, history, call, work, timeout)
        return None
    failed = history.replay.hook_failures.get(call.address)
    if failed and failed.retry_at and failed.retry_at > draft.at:
        return f.Wait(kind="timer", until=failed.retry_at)
    return work


def fail(
    draft: TaskDraft,
    history: History,
    call: ToolCall,
    work: Prepare | Verify,
    how: Raised | NotSent,
) -> None:
    """Record a hook's failure. `NotSent` means that an edit is invalid, so it is not retried."""
    if history.answer(call.address):
        return
    if isinstance(how, NotSent):
        _give_up(draft, history, call, how.error.message, is_unfit=True)
        return
    earlier = history.replay.hook_failures.get(call.address)
    attempt = earlier.attempt + 1 if earlier else 1
    spent = attempt >= call.retry.attempts
    failed = f.HookFailed(
        address=call.address,
        tool=call.name,
        hook="verify" if isinstance(work, Verify) else "before",
        attempt=attempt,
        retry_at=None if spent else draft.at + timedelta(seconds=backoff(call.retry, attempt)),
    )
    draft.add(failed, error=outcomes.error_part(how))
    if spent:
        reason = f"The {failed.hook} hook of {call.name} failed with {how.type}: {how.message}"
        _give_up(draft, history, call, reason)


def _give_up(
    draft: TaskDraft, history: History, call: ToolCall, reason: str, *, is_unfit: bool = False
) -> None:
    intent = draft.state.intents.get(history.call_id(call.address))
    if intent is None:
        outcomes.refuse(draft, call, reason, code="not_executed")
    elif intent.status == "succeeded":
        record(draft, intent, Verified(f"It could not be checked. {reason}"))
    elif intent.edit:
        refuse_edit(draft, intent, reason)
    elif intent.status == "ready":
        lifecycle.withdraw(draft, intent.id)
        failed = f.IntentFailed(
            intent=intent.id, why="edit" if is_unfit and intent.editors else "before"
        )
        draft.add(failed, reason=text(reason))


def refuse_edit(draft: TaskDraft, intent: IntentState, reason: str) -> None:
    """Drop an approver's edit, and ask for approval of the unedited call again."""
    draft.add(f.EditRefused(intent=intent.id), reason=text(reason))
    recovery.advance(draft, intent.id)
