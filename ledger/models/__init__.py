from ledger.models.accounts import Account, Token
from ledger.models.audit import Chunk, Job, Opening
from ledger.models.cases import Tag
from ledger.models.catalog import Agent, Definition
from ledger.models.erasure import ErasedCapAmount
from ledger.models.record import Event, Guard, Log, Part, Purge, Unsealed
from ledger.models.sealing import FollowerCursor, Head, Leaf, TakenEarly
from ledger.models.state import Approval, Intent, Memory, Question, Signal, Snapshot, Task

__all__ = [
    "Account",
    "Agent",
    "Approval",
    "Chunk",
    "Definition",
    "ErasedCapAmount",
    "Event",
    "FollowerCursor",
    "Guard",
    "Head",
    "Intent",
    "Job",
    "Leaf",
    "Log",
    "Memory",
    "Opening",
    "Part",
    "Purge",
    "Question",
    "Signal",
    "Snapshot",
    "Tag",
    "TakenEarly",
    "Task",
    "Token",
    "Unsealed",
]
