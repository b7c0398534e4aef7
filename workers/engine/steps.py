"""Runs steps and model calls. They are safe to repeat, so only their results are recorded."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from counterfoil.hosting import backoff
from counterfoil.protocol import Described, Raised, Request, Returned, Run, StepCall, TokenUsage
from ledger.format import facts as f
from ledger.format.tool_secrets import ToolSecretFinder
from ledger.store.draft import TaskDraft
from workers.engine.intents.outcomes import error_part, result_part
from workers.engine.replay.history import History


def _next_attempt(history: History, call: StepCall) -> int:
    failed = history.replay.at(call.address)
    return failed.attempt + 1 if isinstance(failed, f.StepFailed) else 1


def first_run(history: History, call: StepCall) -> Run | None:
    """The work for a step that has no record. It needs no commit before it runs."""
    if call.address in history.replay.records or call.address in history.replay.timeouts:
        return None
    if history.replay.unmatched.same_as(call):
        return None
    return Run(call.arguments, str(history.call_id(call.address)), 1)


def begin(draft: TaskDraft, history: History, call: StepCall) -> Run | f.Wait | None:
    failed = history.replay.at(call.address)
    key = history.call_id(call.address)
    run = Run(call.arguments, str(key), _next_attempt(history, call))
    if history.replay.timeouts[call.address]:
        # The supervisor ended the step. It does not know the retry policy, so we record it here.
        timeout = Raised("TimeoutError", f"It ran past its timeout of {call.timeout:g} s.")
        record(draft, history, call, run, timeout, call.timeout)
        return None
    if isinstance(failed, f.StepFailed) and failed.retry_at and failed.retry_at > draft.at:
        return f.Wait(kind="timer", until=failed.retry_at)
    return run


def record(
    draft: TaskDraft,
    history: History,
    call: StepCall,
    run: Run,
    outcome: Returned | Described | Raised,
    took: float,
) -> None:
    if history.answer(call.address) or run.attempt != _next_attempt(history, call):
        return  # A remote process has sent the same report twice.
    earlier = history.replay.records.get(call.address)
    facts: dict[str, Any] = {"address": call.address, "name": call.name, "attempt": run.attempt}
    facts["took_ms"] = round(took * 1000)
    arguments, secrets = None, secret_finder(call, history.stored, outcome)
    if earlier:
        facts["parts"] = {"arguments": earlier.arguments}
    else:
        arguments = draft.hide_found(draft.hide(call.arguments, call.secret), secrets)
        arguments = history.pieces.pack(draft, arguments) if call.model else arguments
    if isinstance(outcome, Raised):
        wait = max(backoff(call.retry, run.attempt), outcome.retry_after or 0)
        is_last = outcome.permanent or run.attempt >= call.retry.attempts
        retry_at = None if is_last else draft.at + timedelta(seconds=wait)
        failed = f.StepFailed(retry_at=retry_at, model=call.model, **facts)
        draft.add(failed, arguments=arguments, error=draft.hide_found(error_part(outcome), secrets))
        return
    form, result = result_part(outcome)
    result = draft.hide_found(draft.hide_echoes(result, call.arguments, call.secret), secrets)
    facts["form"] = form
    if call.model:
        spent = outcome.spent or TokenUsage(0, 0, None)
        if spent.cost_nanos is None:
            facts["uncounted"] = "price" if outcome.spent else "usage"
        result = history.pieces.pack(draft, result)
        draft.add(f.ModelReplied(**facts, **asdict(spent)), arguments=arguments, result=result)
    else:
        draft.add(f.StepCompleted(**facts), arguments=arguments, result=result)


def secret_finder(
    call: Request, stored: Mapping[str, bytes], outcome: object = None
) -> ToolSecretFinder:
    """A finder for the tools' secret arguments that a prompt or a reply may repeat.

    It reads the reply before the prompt is stored, since the secret may come from that prompt.
    """
    if not isinstance(call, StepCall):
        return ToolSecretFinder(())
    finder = ToolSecretFinder(call.tool_secrets)
    if call.model:
        finder.recall(stored)
    finder.read(call.arguments)
    if isinstance(outcome, Returned):
        finder.read(outcome.value)
    return finder
