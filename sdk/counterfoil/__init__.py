"""Write agents whose side effects are recorded first and never silently repeated."""

from counterfoil._context import Call, LastCall, current_call, last_call
from counterfoil._decorators import agent, step, tool
from counterfoil._definitions import note, sleep
from counterfoil._errors import (
    DefinitionError,
    Error,
    InvalidInput,
    KeyConflict,
    MisplacedCall,
    NotExecuted,
    Rejected,
    ResultNotStored,
    StepFailed,
    Suspended,
    UnstorableValue,
)
from counterfoil._options import Approval, Retry
from counterfoil._outcomes import Absent, Found, Inconclusive

__all__ = [
    "Absent",
    "Approval",
    "Call",
    "DefinitionError",
    "Error",
    "Found",
    "Inconclusive",
    "InvalidInput",
    "KeyConflict",
    "LastCall",
    "MisplacedCall",
    "NotExecuted",
    "Rejected",
    "ResultNotStored",
    "Retry",
    "StepFailed",
    "Suspended",
    "UnstorableValue",
    "agent",
    "current_call",
    "last_call",
    "note",
    "sleep",
    "step",
    "tool",
]
