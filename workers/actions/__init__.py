"""What people and services do to tasks. Each action checks permission and appends its events."""

from workers.actions.forking import fork
from workers.actions.operating import (
    cancel,
    describe,
    judge,
    kill,
    pause,
    raise_budget,
    resume,
    retry,
)
from workers.actions.previews import preview_fork, preview_retry
from workers.actions.reconciling import acknowledge, acknowledge_task, check_again, resolve
from workers.actions.reversing import reverse
from workers.actions.signalling import deliver, interrupt, signal
from workers.actions.starting import start

__all__ = [
    "acknowledge",
    "acknowledge_task",
    "cancel",
    "check_again",
    "deliver",
    "describe",
    "fork",
    "interrupt",
    "judge",
    "kill",
    "pause",
    "preview_fork",
    "preview_retry",
    "raise_budget",
    "resolve",
    "resume",
    "retry",
    "reverse",
    "signal",
    "start",
]
