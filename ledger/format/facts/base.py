"""The base class of facts, their traits, and the fixed words and records that they are made of."""

from datetime import datetime
from typing import Any, ClassVar, Literal, get_args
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
BlockReason = Literal[
    "diverged", "crash_loop", "damaged", "budget", "repeating", "would_repeat", "prompt_changed"
]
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

Category = Literal["tools", "models", "steps", "notes", "messages", "workers"]
"""What the event is about. The timeline filters by it, and the fold has a module for "messages"."""
Trait = Literal[
    "after_end",  # It may be added to a task that has ended.
    "ends_task",  # It gives the task its final status.
    "settles",  # It gives an intent its final status.
    "frees_key",  # The intent may give up its business key.
    "progress",  # It resets the task's count of crashes, and the time spent retrying.
    "setback",  # A call failed, and may or may not be tried again.
    "budgeted",  # It counts as one call against the budget, although it is not a call.
    "problem",  # It can report that something went wrong.
    "logged",  # The writer logs it, as it does every event that ends a task.
    "copies",  # Its parts may be copied to or from another task, so an erasure must trace them.
    "privileged",  # Verification checks that the system chain allowed it.
    # Indexes are built on these two, so giving one to another event needs a migration.
    "routine",  # A long task has very many, so the index of notable events leaves it out.
    "mentions",  # Its facts name another task that shares a payload with it.
    # The rest are for events of the system chain.
    "roles",  # It changes who holds a role or belongs to a group.
    "retention",  # It changes what may be erased.
    "controls",  # It changes which tool calls may be sent.
    "state",  # `SystemState` has a rule for it.
    "bundled",  # Every export includes it, as it does the events of "roles" and "retention".
    "heartbeat",  # It shows that the log was alive at its time.
]

TYPES: dict[str, type["Facts"]] = {}


def types_with(*traits: Trait) -> tuple[str, ...]:
    """The sorted names of the event types that have any of these traits."""
    return tuple(sorted(name for name, facts in TYPES.items() if facts.TRAITS & set(traits)))


class StrictRecord(records.Record, forbid_unknown_fields=True):
    """Refuses unknown fields, since a release that ignored one could misread the event."""


class _FactsMeta(records.RecordMeta):
    """Turns the class keywords `type`, `category` and `traits` into attributes."""

    def __new__(cls, name: str, bases: Any, body: Any, **keywords: Any) -> Any:
        type, category = keywords.pop("type", None), keywords.pop("category", None)
        traits = keywords.pop("traits", set())
        assert traits <= set(get_args(Trait)) and category in (None, *get_args(Category)), name
        facts = super().__new__(cls, name, bases, body, **keywords)
        facts.TRAITS, facts.CATEGORY = facts.TRAITS | traits, category or facts.CATEGORY
        if type:
            facts.TYPE, TYPES[type] = type, facts
        return facts


class Facts(StrictRecord, metaclass=_FactsMeta):
    TYPE: ClassVar[str]
    CATEGORY: ClassVar[Category | None] = None
    TRAITS: ClassVar[frozenset[Trait]] = frozenset()
    parts: dict[str, str] = {}
    """The commitment of each encrypted part that the event has, by the part's name."""


class Wait(StrictRecord):
    """One thing that a task waits for.

    - `key`: another task's intent with the same business key.
    - `children`: the child `task`, or all children if none is named.
    - `turn`: the tasks of earlier messages with the same ordering key.
    - `conversation`: the `task` whose turn in the same conversation comes first.
    """

    kind: Literal[
        "intent", "key", "timer", "stop", "signal", "question", "children", "turn", "conversation"
    ]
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
    """How many attempts a call may have, and the seconds between them."""

    attempts: int
    delay: float
    max_delay: float


class Stage(StrictRecord):
    """Needs `quorum` approvers from these groups, or from any group if it names none."""

    quorum: int
    groups: tuple[str, ...] = ()
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()


class Gate(StrictRecord):
    """What it takes to approve an intent: every stage in order, with one vote for each person.

    With `signed`, each vote needs the signature of the voter's passkey.
    """

    stages: tuple[Stage, ...]
    expires: float | None = None
    editor_counts: bool = False
    signed: bool = False

    @property
    def quorum(self) -> int:
        return sum(stage.quorum for stage in self.stages)


class Ruling(StrictRecord):
    """What was decided about a call, under which policy version, and why.

    Version 0 is the empty policy. `rule` is set only if a rule of the policy made the decision.
    """

    policy: int
    effect: Effect
    ground: Ground
    rule: str | None = None
