"""The fixed words and small records that facts are made of."""

from datetime import datetime
from typing import Any, ClassVar, Literal
from uuid import UUID

from ledger.format import records

Cause = Literal[
    "raised",
    "timeout",
    "worker_died",
    "worker_failed",
    "worker_silent",
    "killed",
    "shutdown",
    "restore",
]
Witness = Literal["tool", "readback", "person"]
Form = Literal["value", "typed", "described"]
"""A result is a stored value, JSON that a person typed, or a description of an unstorable one."""
Next = Literal["attempt", "readback", "person"]
Verdict = Literal["happened", "retry", "fail"]
Ending = Literal["completed", "failed", "cancelled", "killed"]
BlockReason = Literal["diverged", "crash_loop", "damaged", "budget", "repeating", "would_repeat"]
CallKind = Literal["step", "tool", "operation"]
ConflictKind = Literal["second_success", "contradicts_verdict"]
Effect = Literal["allow", "ask", "deny"]
Ground = Literal["default", "rule", "cap", "unevaluable", "tool_list", "tool_code", "edit"]
Handover = Literal[
    "no_recovery",
    "key_expired",
    "attempts_spent",
    "refused",
    "task_ended",
    "abandoned",
    "inconclusive",
    "silent",
    "policy",
    "approval_expired",
]

TYPES: dict[str, type["Facts"]] = {}


class StrictRecord(records.Record, forbid_unknown_fields=True):
    """A version that met a field it does not know could not tell what the event means."""


class Facts(StrictRecord):
    TYPE: ClassVar[str]
    parts: dict[str, str] = {}

    def __init_subclass__(cls, type: str = "", **options: Any) -> None:
        if "TYPE" in vars(cls):
            TYPES[cls.TYPE] = cls


class Wait(StrictRecord):
    """One thing that a task waits for.

    `key` is another task's intent with the same business key. `children` is the child `task`, or
    with none named, all of them. `turn` is the messages before its own with the same key.
    """

    kind: Literal["intent", "key", "timer", "stop", "signal", "question", "children", "turn"]
    intent: UUID | None = None
    stop: UUID | None = None
    signal: str | None = None
    question: UUID | None = None
    task: UUID | None = None
    until: datetime | None = None


class Budget(StrictRecord):
    """Cost is in billionths of a unit of money, so that sums are exact."""

    calls: int
    tokens: int
    cost_nanos: int
    running_ms: int
    repeats: int


class Backoff(StrictRecord):
    attempts: int
    delay: float
    max_delay: float


class Stage(StrictRecord):
    """So many approvers from these groups, or from anywhere if it names none."""

    quorum: int
    groups: tuple[str, ...] = ()
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()


class Gate(StrictRecord):
    """What it takes to approve an intent: each stage in order, and each person once in all."""

    stages: tuple[Stage, ...]
    expires: float | None = None
    editor_counts: bool = False

    @property
    def quorum(self) -> int:
        return sum(stage.quorum for stage in self.stages)


class Ruling(StrictRecord):
    """What was decided about a call, under which policy version, and on what ground.

    Version 0 is the empty policy. `rule` is None unless the ground is a rule of the policy's.
    """

    policy: int
    effect: Effect
    ground: Ground
    rule: str | None = None
