"""Write agents whose side effects are recorded first and never silently repeated."""

import dataclasses as _dataclasses
import typing as _typing

from counterfoil import memory
from counterfoil._definitions.agent_run import Continue, Partial, Turn
from counterfoil._definitions.decorators import agent, model, step, tool
from counterfoil._errors import (
    Blocked,
    ChangesRequested,
    ChildFailed,
    DefinitionError,
    Error,
    InvalidInput,
    KeyConflict,
    LeaseLost,
    MisplacedCall,
    NotExecuted,
    Pending,
    Rejected,
    RequestRefused,
    ResultNotStored,
    StepFailed,
    Suspended,
    TaskEnded,
    Unanswered,
    Unreachable,
    UnreadableValue,
    UnstorableValue,
)
from counterfoil._operations.parallel import parallel
from counterfoil._operations.people import Answer, ask, case
from counterfoil._operations.recorded import note, now, patched, random, sleep, uuid
from counterfoil._operations.tasks import (
    Child,
    Signal,
    interrupts,
    join,
    publish,
    signal,
    spawn,
    task_id,
    wait_for_signal,
)
from counterfoil._options import Approval, Budget, Rate, Retry
from counterfoil._results.outcomes import Absent, Found, Inconclusive
from counterfoil._results.pricing import Price, Usage
from counterfoil._runtime.context import Call, LastCall, current_call, last_call

if _typing.TYPE_CHECKING:
    from counterfoil._remote.client import Client
    from counterfoil._remote.task import RemoteTask
else:

    def __getattr__(name):
        """Import the remote client on first use. It needs httpx and pydantic, which load slowly."""
        if name not in ("Client", "RemoteTask"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from counterfoil._remote import client

        return getattr(client, name)


__all__ = [
    "Absent",
    "Answer",
    "Approval",
    "Blocked",
    "Budget",
    "Call",
    "ChangesRequested",
    "Child",
    "ChildFailed",
    "Client",
    "Continue",
    "DefinitionError",
    "Error",
    "Found",
    "Inconclusive",
    "InvalidInput",
    "KeyConflict",
    "LastCall",
    "LeaseLost",
    "MisplacedCall",
    "NotExecuted",
    "Partial",
    "Pending",
    "Price",
    "Rate",
    "Rejected",
    "RemoteTask",
    "RequestRefused",
    "ResultNotStored",
    "Retry",
    "Signal",
    "StepFailed",
    "Suspended",
    "TaskEnded",
    "Turn",
    "Unanswered",
    "Unreachable",
    "UnreadableValue",
    "UnstorableValue",
    "Usage",
    "agent",
    "ask",
    "case",
    "current_call",
    "interrupts",
    "join",
    "last_call",
    "memory",
    "model",
    "note",
    "now",
    "parallel",
    "patched",
    "publish",
    "random",
    "signal",
    "sleep",
    "spawn",
    "step",
    "task_id",
    "tool",
    "uuid",
    "wait_for_signal",
]

# A value is stored under its class's module and name. Use this module, so private ones can move.
for _export in map(globals().get, __all__):
    if _dataclasses.is_dataclass(_export):
        _export.__module__ = __name__
