"""Timers, the time and random values, recorded so that a replay gets the same ones."""

import secrets
from datetime import datetime, timedelta
from itertools import takewhile
from uuid import uuid4

from counterfoil import codec
from ledger.format import facts as f
from workers.engine.operations.context import OperationContext

LONGEST_SERVER_WAIT = 60


def sleep(call: OperationContext) -> f.Wait | None:
    until = _start_timer(call)
    if until > call.draft.at:
        return f.Wait(kind="timer", until=until)
    call.record(f.TimerFired)
    return None


def wait_for_server(call: OperationContext) -> f.Wait | None:
    """Wait before the agent tries a server again, twice as long after each failure in a row."""
    if isinstance(earlier := call.earlier, f.ServerAwaited):
        retry_at = earlier.retry_at
    else:
        latest = reversed(call.history.replay.records.values())
        failures = sum(1 for _ in takewhile(lambda r: r.name == call.operation.name, latest))
        seconds = min(2 ** (failures + 1), LONGEST_SERVER_WAIT)
        retry_at = call.draft.at + timedelta(seconds=seconds)
        call.record(f.ServerAwaited, retry_at=retry_at)
    if retry_at > call.draft.at:
        return f.Wait(kind="timer", until=retry_at)
    call.record(f.TimerFired)
    return None


def timer(call: OperationContext) -> f.Wait | None:
    """One of asyncio's timers. The SDK fires it by asking with no seconds left.

    A timer that lasts is also recorded when it starts, so that a restart keeps its deadline.
    """
    call.history.replay.check_all_visited("waited on a timer without making this call.")
    if not call.options["seconds"]:
        call.record(f.TimerFired, {"result": codec.encode(call.options["ahead_of"])})
        return None
    return f.Wait(kind="timer", until=_start_timer(call))


def _start_timer(call: OperationContext) -> datetime:
    """Record the timer, unless an earlier run has, and return when it is due."""
    if isinstance(started := call.earlier, f.TimerStarted):
        return started.until
    until = call.draft.at + timedelta(seconds=call.options["seconds"])
    call.record(f.TimerStarted, until=until)
    return until


def clock(call: OperationContext) -> None:
    """Record the event loop's clock, which only the agent's own process can read."""
    call.record(f.ValueRecorded, {"result": codec.encode(call.options["reading"])})


def now(call: OperationContext) -> None:
    call.record(f.ValueRecorded, {"result": codec.encode(call.draft.at)})


def random(call: OperationContext) -> None:
    call.record(f.ValueRecorded, {"result": codec.encode(secrets.token_hex(16))})


def uuid(call: OperationContext) -> None:
    call.record(f.ValueRecorded, {"result": codec.encode(uuid4())})
