from ledger.models.accounts import Account, Token
<<<<<<< HEAD
from ledger.models.cases import Tag
=======
from ledger.models.audit import Chunk, Job, Opening
>>>>>>> main
from ledger.models.catalog import Agent, Definition
from ledger.models.queries import Approval, Intent, Memory, Question, Signal, Task
from ledger.models.record import Event, Guard, Log, Part, Unsealed
from ledger.models.sealing import Head, Leaf

__all__ = [
    "Account",
    "Agent",
    "Approval",
    "Chunk",
    "Definition",
    "Event",
    "Guard",
    "Head",
    "Intent",
    "Job",
    "Leaf",
    "Log",
<<<<<<< HEAD
    "Memory",
=======
    "Opening",
>>>>>>> main
    "Part",
    "Question",
    "Signal",
    "Tag",
    "Task",
    "Token",
    "Unsealed",
]
