"""Write agents whose side effects are recorded first and never silently repeated."""

from counterfoil import memory
from counterfoil._agent import Continue, Partial, Turn
from counterfoil._decorators import agent, model, step, tool
from counterfoil._errors import (
    ChangesRequested,
    ChildFailed,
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
    Unanswered,
    UnstorableValue,
)
from counterfoil._options import Approval, Budget, Rate, Retry
from counterfoil._outcomes import Absent, Found, Inconclusive
from counterfoil._people import Answer, ask, case
from counterfoil._recorded import note, now, patched, random, sleep, uuid
from counterfoil._run.context import Call, LastCall, current_call, last_call
from counterfoil._run.parallel import parallel
from counterfoil._together import (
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
from counterfoil._usage import Price, Usage

__all__ = [
    "Absent",
    "Answer",
    "Approval",
    "Budget",
    "Call",
    "ChangesRequested",
    "Child",
    "ChildFailed",
    "Continue",
    "DefinitionError",
    "Error",
    "Found",
    "Inconclusive",
    "InvalidInput",
    "KeyConflict",
    "LastCall",
    "MisplacedCall",
    "NotExecuted",
    "Partial",
    "Price",
    "Rate",
    "Rejected",
    "ResultNotStored",
    "Retry",
    "Signal",
    "StepFailed",
    "Suspended",
    "Turn",
    "Unanswered",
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
