"""The state that a task's events fold into.

The fields of the classes in `State` are also the columns of the query tables: `ledger.models.state`
derives them from these annotations. To add one, declare it here and run `makemigrations`. A field
that refers to a payload, such as `input` or `result`, holds the commitment of that part.
"""

from collections import ChainMap
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal
from uuid import UUID, uuid5

from ledger.format import facts as f
from ledger.format.events import ChainEnd
from ledger.format.records import Record, replace

Int32 = Annotated[int, "32 bits"]
"""An integer whose column has 32 bits. That of a plain `int` has 64."""
TaskStatus = Literal["queued", "running", "waiting", "paused", "blocked", f.Ending]
WaitingFor = Literal[
    "reconciliation",
    "approval",
    "question",
    "stop",
    "key",
    "signal",
    "children",
    "turn",
    "conversation",
    "timer",
]
"""If a task has several waits, the one that comes first in this list is shown."""
OpenStatus = Literal["awaiting_approval", "ready", "in_flight", "in_doubt"]
FinalStatus = Literal["succeeded", "failed", "rejected", "withdrawn"]
IntentStatus = Literal[OpenStatus, FinalStatus, "reversed"]
ApprovalStatus = Literal[
    "pending", "approved", "rejected", "returned", "expired", "withdrawn", "void"
]
QuestionStatus = Literal["pending", "answered", "expired", "withdrawn"]

UNFINISHED = ("queued", "running", "waiting", "paused", "blocked")
OPEN_INTENT = ("awaiting_approval", "ready", "in_flight", "in_doubt")


def call_id(task: UUID, address: str, retries: int) -> UUID:
    """The id of an intent, a question or a child. It stays the same after a restore from backup.

    A retry may make a new call at an address that was used before, so the id includes `retries`.
    """
    return uuid5(task, f"{address}#{retries}" if retries else address)


class TaskState(Record):
    id: UUID
    agent: str
    version: str
    starter: str
    input: str
    created_at: datetime
    status_at: datetime
    last_at: datetime
    saved: str
    """The input that replay starts from, which is that of the latest continuation."""
    state_version: Int32
    continuation: int
    budget: f.Budget | None
    on_behalf_of: str | None
    requesters: tuple[str, ...]
    """Who asked for this task or an ancestor. They may not approve any of its calls."""
    origin: f.Origin | None
    source: UUID | None
    """The task that started this one: its parent, a publisher, or the source of a fork."""
    lineage: tuple[UUID, ...]
    root: UUID | None
    """The top task of its tree, if it has a parent or a child."""
    hops: Int32
    lane: str | None
    position: int
    remote: bool
    seq: int = 0
    head: str | None = None
    status: TaskStatus = "queued"
    ended: f.Ending | None = None
    blocked: f.BlockReason | None = None
    paused: bool = False
    worker: str | None = None
    epoch: int = 0
    crashes: Int32 = 0
    """Workers lost since the task last made progress."""
    waits: tuple[f.Wait, ...] = ()
    waiting_for: WaitingFor | None = None
    ready_at: datetime | None = None
    """The time from which a worker may claim it."""
    outcome: str | None = None
    """The part that holds its result or error, or explains its block."""
    summoned: bool = False
    """It is remote, and its latest event is `task.summoned`."""
    held_up: bool = False
    """It waits for a key, a stop or a conversation. Only the watchdog notices when those end."""
    unwinding: Literal["cancelled", "failed"] | None = None
    cause: str | None = None
    """The part with the reason or the error for which it is unwinding."""
    not_done: str | None = None
    flagged: bool = False
    """It failed or left work unfinished, and nobody has acknowledged that."""
    retrying_since: datetime | None = None
    """When a call first failed and was to be retried, if the task has made no progress since."""
    judged_right: bool | None = None
    case: str | None = None
    due_at: datetime | None = None
    children: int = 0
    """How many of its children have not ended."""
    unread: int = 0
    calls: int = 0
    tokens: int = 0
    cost_nanos: int = 0
    running_ms: int = 0
    erased_at: datetime | None = None
    """When all of its parts were erased, unless a later event has added a part."""
    format: Int32 = 1
    retries: Int32 = 0
    unseen_since: datetime | None = None
    """When its parent stopped following it, because it failed or the parent gave up on it."""
    has_unseen: bool = False
    """Its code may not know of an effect, because a result was lost or the task was forked."""
    conversations: dict[str, int] | None = None
    """Its place in the queue of each conversation in which it has or awaits a turn."""

    @property
    def parent(self) -> UUID | None:
        return self.lineage[-1] if self.lineage else None


class _TaskRow(Record):
    """A row that belongs to a task. `seq` is the event that created it."""

    id: UUID
    task: UUID
    seq: int


class AttemptState(Record):
    number: int
    worker: str
    started_at: datetime
    deadline: datetime
    idempotent_until: datetime | None
    readback: bool
    settle: float
    state: Literal["in_flight", "in_doubt", "succeeded", "absent"] = "in_flight"
    witness: f.Witness | None = None
    """Who reported that it `succeeded` or is `absent`."""
    cause: f.Cause | None = None
    doubted_at: datetime | None = None
    stopped_at: datetime | None = None
    retryable: bool = True
    retry_after: float | None = None

    def is_quiet_at(self, moment: datetime) -> bool:
        """Whether, by that moment, anything that it sent must be visible at the target."""
        if self.stopped_at is None:
            return False
        return moment >= self.stopped_at + timedelta(seconds=self.settle)


class IntentState(_TaskRow):
    agent: str
    address: str
    tool: str
    version: str
    requested: str
    """The arguments that the agent asked for, which replay compares."""
    arguments: str
    """The arguments that are sent."""
    digest: str
    backoff: f.Backoff
    attempt_limit: Int32
    ruling: f.Ruling
    gate: f.Gate | None
    own_gate: f.Gate | None
    key: str | None
    key_lifetime: float | None
    holds_key: bool
    created_at: datetime
    status_at: datetime
    before: str | None = None
    summary: str | None = None
    explanation: str | None = None
    revision: Int32 = 1
    edit: str | None = None
    """Proposed changes that await a worker. The last of `editors` proposed them."""
    editors: tuple[str, ...] = ()
    status: IntentStatus = "ready"
    approval: UUID | None = None
    attempts: tuple[AttemptState, ...] = ()
    next: f.Next | None = None
    due_at: datetime | None = None
    why: f.Handover | None = None
    misses: Int32 = 0
    """How many readbacks have begun since the last one that gave an answer."""
    reader: str | None = None
    read_at: datetime | None = None
    """Which remote process began the readback that has no answer yet, and when."""
    absent_at: datetime | None = None
    """When the latest readback that found nothing was begun."""
    result: str | None = None
    form: f.Form | None = None
    error: str | None = None
    conflict: f.ConflictKind | None = None
    verification: Literal["owed", "passed", "failed"] | None = None
    finding: str | None = None
    """Why its verification or its compensation failed."""
    flagged: bool = False
    """It has a conflict or a `finding` that nobody has acknowledged."""
    throttled: bool = False
    abandoned: bool = False
    compensation: Literal["possible", "started", "done", "failed"] | None = None
    undoes: UUID | None = None
    undoer: UUID | None = None
    """The task that began its compensation, if that is not its own."""
    seen_by: dict[UUID, bool] | None = None
    """The tasks whose code received its result (True), or has lost it (False)."""
    reversal: str | None = None
    """The reason that a person gave for reversing it."""
    reversed_from: FinalStatus | None = None
    """The status that it had until then."""

    @property
    def settled_as(self) -> IntentStatus:
        """The status that the agent was given. A reversal must not change what a replay gets."""
        return self.reversed_from or self.status

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_INTENT

    @property
    def may_have_happened(self) -> bool:
        return bool(self.result or self.attempts_in("in_flight", "in_doubt"))

    def unscheduled(self, **changes: Any) -> "IntentState":
        return replace(self, next=None, due_at=None, why=None, throttled=False, **changes)

    def attempts_in(self, *states: str) -> list[AttemptState]:
        return [attempt for attempt in self.attempts if attempt.state in states]


class VoteState(Record):
    actor: str
    approve: bool
    at: datetime
    reason: str | None
    stage: int
    signature: f.Assertion | None = None


class ApprovalState(_TaskRow):
    intent: UUID
    agent: str
    tool: str
    digest: str
    revision: Int32
    arguments: str
    before: str | None
    summary: str | None
    ruling: f.Ruling
    quorum: Int32
    stages: tuple[f.Stage, ...]
    barred: tuple[str, ...]
    """Who may not approve it, whatever roles they hold."""
    expires_at: datetime | None
    created_at: datetime
    status_at: datetime
    status: ApprovalStatus = "pending"
    votes: tuple[VoteState, ...] = ()
    used: bool = False
    stage: Int32 = 1
    escalated: bool = False
    escalate_at: datetime | None = None
    signed: bool = False
    """Each vote needs the signature of the voter's passkey."""

    @property
    def current_stage(self) -> f.Stage:
        return self.stages[self.stage - 1]

    @property
    def audience(self) -> tuple[str, ...]:
        """The groups whose approvers may decide now. Empty means any approver."""
        stage = self.current_stage
        return stage.groups + (stage.escalate_to if self.escalated else ())

    @property
    def stage_is_met(self) -> bool:
        votes = [vote for vote in self.votes if vote.approve and vote.stage == self.stage]
        return len(votes) >= self.current_stage.quorum

    @property
    def is_live(self) -> bool:
        """Whether the approval could still lead to a first attempt."""
        return self.status in ("pending", "approved") and not self.used


class QuestionState(_TaskRow):
    agent: str
    address: str
    arguments: str
    schema: str
    complaint: str | None
    """Why the agent's own types rejected the previous answer."""
    to: tuple[str, ...]
    escalate_to: tuple[str, ...]
    escalate_at: datetime | None
    expires_at: datetime | None
    created_at: datetime
    status_at: datetime
    status: QuestionStatus = "pending"
    escalated: bool = False
    answer: str | None = None
    answered_by: str | None = None

    @property
    def audience(self) -> tuple[str, ...]:
        """Empty means anyone whose role lets them answer."""
        return self.to + (self.escalate_to if self.to and self.escalated else ())


class SignalState(_TaskRow):
    name: str
    sender: str
    value: str
    receipt: UUID | None
    created_at: datetime
    taken: bool = False


class MemoryState(_TaskRow):
    """One version of one key. The value stays in the task that wrote it, and is erased with it."""

    key: str
    version: int
    value: str


class DifferenceState(_TaskRow):
    """One reference about which a statement and the ledger disagree. Its task is the match."""

    agent: str
    tool: str
    number: int
    """Its place among the differences of its event."""
    kind: f.DifferenceKind
    why: f.Discrepancy
    fingerprint: str
    at: datetime
    """When the call was sent, or else the row's day, or else the end of the match's period."""
    calls: tuple[UUID, ...]
    entry: str | None
    repeats: UUID | None
    created_at: datetime
    open: bool
    """Nobody has explained it. A repeat is never open, since the first one stands for it."""
    explanation: str | None = None
    explained_by: str | None = None
    explained_at: datetime | None = None


@dataclass(slots=True)
class State:
    task: TaskState
    intents: MutableMapping[UUID, IntentState] = field(default_factory=dict)
    approvals: MutableMapping[UUID, ApprovalState] = field(default_factory=dict)
    questions: MutableMapping[UUID, QuestionState] = field(default_factory=dict)
    signals: MutableMapping[UUID, SignalState] = field(default_factory=dict)
    memories: MutableMapping[UUID, MemoryState] = field(default_factory=dict)
    differences: MutableMapping[UUID, DifferenceState] = field(default_factory=dict)

    @property
    def link(self) -> ChainEnd:
        return ChainEnd(self.task.id, self.task.seq, self.task.head)

    @property
    def rows(self) -> tuple[MutableMapping[UUID, Any], ...]:
        """Every field except `task`, in order."""
        return (
            self.intents,
            self.approvals,
            self.questions,
            self.signals,
            self.memories,
            self.differences,
        )

    def open_intents(self) -> list[IntentState]:
        return sorted((i for i in self.intents.values() if i.is_open), key=lambda i: i.seq)

    def approval_of(self, intent: IntentState) -> ApprovalState | None:
        return self.approvals.get(intent.approval) if intent.approval else None

    def wants(self, intent: IntentState) -> bool:
        """Whether an attempt at the intent may still start."""
        winding_up = self.task.unwinding and not intent.undoes
        return not (self.task.ended or winding_up or intent.abandoned)


class Overlay(State):
    """A copy-on-write view of another state. `changed` has only the rows that were written."""

    def __init__(self, base: State) -> None:
        self.changed = State(base.task)
        super().__init__(base.task, *map(ChainMap, self.changed.rows, base.rows))
