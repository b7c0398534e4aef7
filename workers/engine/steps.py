"""Steps and timers: calls that are safe to repeat, and so need no intent."""

from datetime import timedelta
from uuid import UUID, uuid5

from counterfoil._protocol import (
    Described,
    Raised,
    Returned,
    Run,
    SleepCall,
    StepCall,
)
from ledger.draft import TaskDraft
from ledger.pure import facts as f
from workers.engine.history import History
from workers.engine.outcomes import error_part, result_part


def call_key(task: UUID, address: str) -> UUID:
    """The same for a call on every attempt, and after a restored backup. It is an intent's id."""
    return uuid5(task, address)


def begin(draft: TaskDraft, history: History, call: StepCall) -> Run | f.Wait | None:
    failed = history.at(call.address)
    attempt = failed.attempt + 1 if isinstance(failed, f.StepFailed) else 1
    run = Run(call.arguments, str(call_key(draft.state.task.id, call.address)), attempt)
    if history.timeouts[call.address]:
        # The supervisor ended the step, but only code that knows its retry policy can go on.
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
    earlier = history.at(call.address)
    shared = {"arguments": earlier.parts["arguments"]} if earlier else {}
    arguments = None if earlier else call.arguments
    if isinstance(outcome, Returned | Described):
        form, result = result_part(outcome)
        completed = f.StepCompleted(
            address=call.address,
            name=call.name,
            attempt=run.attempt,
            form=form,
            took_ms=round(took * 1000),
            parts=shared,
        )
        draft.add(completed, arguments=arguments, result=result)
        return
    retry_at = None
    if run.attempt < call.retry.attempts:
        retry_at = draft.at + timedelta(seconds=call.retry.wait_after(run.attempt))
    failed = f.StepFailed(
        address=call.address, name=call.name, attempt=run.attempt, retry_at=retry_at, parts=shared
    )
    draft.add(failed, arguments=arguments, error=error_part(outcome))


def sleep(draft: TaskDraft, history: History, call: SleepCall) -> f.Wait:
    timer = history.at(call.address)
    if not isinstance(timer, f.TimerStarted):
        until = draft.at + timedelta(seconds=call.seconds)
        draft.add(timer := f.TimerStarted(address=call.address, name="sleep", until=until))
    return f.Wait(kind="timer", until=timer.until)
