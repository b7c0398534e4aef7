from ledger.models.accounts import Account, Token
from ledger.models.cases import Tag
from ledger.models.catalog import Agent, Definition
from ledger.models.queries import Approval, Intent, Memory, Question, Signal, Task
from ledger.models.record import Event, Guard, Log, Part, Unsealed

__all__ = [
    "Account",
    "Agent",
    "Approval",
    "Definition",
    "Event",
    "Guard",
    "Intent",
    "Log",
    "Memory",
    "Part",
    "Question",
    "Signal",
    "Tag",
    "Task",
    "Token",
    "Unsealed",
]
