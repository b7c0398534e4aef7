from ledger.models.accounts import Account, Token
from ledger.models.catalog import Agent, Definition
from ledger.models.queries import Approval, Intent, Task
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
    "Part",
    "Task",
    "Token",
    "Unsealed",
]
