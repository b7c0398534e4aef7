# mypy: implicit-reexport
# ruff: noqa: F401

from ledger.models.accounts import Account, Token
from ledger.models.audit import Chunk, ErasedCapAmount, Job, Opening
from ledger.models.catalog import Agent, Definition
from ledger.models.record import Event, Guard, Log, MarkedTask, Part, Purge, Unsealed
from ledger.models.sealing import FollowerCursor, Head, Leaf, TakenEarly
from ledger.models.state import (
    Approval,
    Difference,
    Intent,
    Memory,
    Question,
    Signal,
    Snapshot,
    Tag,
    Task,
)
from ledger.models.totals import RunningTotal, TotalEntry
