"""Time and chance, recorded so that a replay sees the same."""

import secrets
from datetime import timedelta
from uuid import uuid4

from counterfoil import _codec
from ledger.pure import facts as f
from workers.engine.operations.call import Call


def sleep(call: Call) -> f.Wait | None:
    if isinstance(timer := call.earlier, f.TimerStarted):
        until = timer.until
    else:
        until = call.draft.at + timedelta(seconds=call.options["seconds"])
        call.record(f.TimerStarted, until=until)
    if until > call.draft.at:
        return f.Wait(kind="timer", until=until)
    call.record(f.TimerFired)
    return None


def now(call: Call) -> None:
    call.record(f.ValueRecorded, {"result": _codec.encode(call.draft.at)})


def random(call: Call) -> None:
    call.record(f.ValueRecorded, {"result": _codec.encode(secrets.token_hex(16))})


def uuid(call: Call) -> None:
    call.record(f.ValueRecorded, {"result": _codec.encode(uuid4())})
