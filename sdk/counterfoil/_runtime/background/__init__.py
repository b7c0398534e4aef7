"""Holds back a tool's failure until the work that the tool started has stopped.

A tool can raise while a thread, a pool's work item, an asyncio task or a subprocess of its own is
still on its way to the target. Reported at once, that would let a readback's "absent" be believed,
or the call be sent again, just before the first request lands.

`tracking` notes what each attempt starts, `idleness` tells a helper that is only waiting for work
from a thread that has some, and `processes` finds subprocesses. `http_clients` notes the attempt's
requests, since a provider's refusal of one says nothing of the others.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

from counterfoil._runtime import loop as loops
from counterfoil._runtime.background import http_clients, processes, threads, tracking
from counterfoil._runtime.context import inside
from counterfoil.protocol import NotSent, Outcome, Raised

log = logging.getLogger("counterfoil")

FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.2
WARN_AFTER = 1.0

_supervised = False


def declare_supervised(*, adopts_orphans: bool) -> None:
    """Declare that this process is a worker's child, which is ended when a tool times out."""
    global _supervised
    _supervised, processes.adopts_orphans = True, adopts_orphans
    threads.install()
    tracking.install()


def run(perform: Callable[[], Outcome], title: str, module: str, timeout: float) -> Outcome:
    """Make an attempt. If it fails, wait for its work, and report any that may not have stopped."""
    began = time.monotonic()
    threads.install()
    http_clients.install()
    with tracking.track(module, loops.serving.get()) as attempt:
        outcome = perform()
        if not isinstance(outcome, Raised | NotSent):
            return outcome
        error = outcome.error if isinstance(outcome, NotSent) else outcome
        if _supervised:
            give_up_at = math.inf  # At the timeout, the supervisor ends the work with this process.
        elif error.interrupt:
            give_up_at = began
        else:
            give_up_at = began + timeout - min(1, timeout / 4)  # Leave time to report.
        try:
            with tracking.untracked(), inside(None):  # This is not the user's code.
                left = _wait(attempt, give_up_at, f"{title} raised {error.type}")
        except (KeyboardInterrupt, SystemExit) as interrupt:
            left, error = "some work", replace(error, interrupt=interrupt)
    if left is None:
        # Only now is the traffic complete: a thread may have sent a request after the refusal.
        if why := attempt.traffic.doubt():
            message = f"{error.message} (This does not prove that nothing happened: {why}.)"
            return replace(error, message=message.lstrip())
        return outcome
    message = f"{error.message} (The tool had started {left}, which may still be running.)"
    return replace(error, message=message.lstrip(), stopped=False)


def note_refusal(error: BaseException) -> None:
    """Have `run` check, against the attempt's requests, an error that is declared a refusal."""
    if attempt := tracking.current():
        attempt.traffic.note_refusal(error)


def _wait(attempt: tracking.TrackedAttempt, give_up_at: float, what: str) -> str | None:
    """Return None once all the work has stopped, or else a description of what may be left."""
    pause, warn_at, was_quiet = FIRST_PAUSE, time.monotonic() + WARN_AFTER, False
    while True:
        left = attempt.busy() or attempt.processes.running()
        # Work can pass from one helper to another during a check, so two in a row must pass.
        if left is None and (was_quiet or attempt.started_nothing()):
            return "a subprocess" if attempt.processes.untraceable() else None
        was_quiet, now = left is None, time.monotonic()
        if left and now >= give_up_at:
            return left
        if left and now >= warn_at:
            log.warning("%s, but %s of its own is still running. Waiting for it.", what, left)
            warn_at = math.inf
        pause = FIRST_PAUSE if was_quiet else min(pause * 2, LONGEST_PAUSE)
        if attempt.has_work_on_a_stopped_loop():
            loops.complete(asyncio.sleep(pause))  # The tool's loop stopped when the tool did.
        else:
            time.sleep(pause)
