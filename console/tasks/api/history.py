"""A task's events, its state at an earlier event, and the forks and retries that start there."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api import payloads
from console.http.api.inputs import Parameters, Reason
from console.http.api.outputs import Output, PlainText, created
from console.http.api.pagination import LimitQuery, Page, link, page
from console.http.api.viewsets import ApiViewSet
from console.tasks.api import shapes
from console.tasks.api.tasks import Idempotency
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.format import records
from ledger.format.events import DamageKind
from ledger.format.facts import BlockReason
from ledger.format.state import IntentStatus, TaskStatus, WaitingFor
from ledger.models import Task
from ledger.sealing import proofs
from ledger.viewing import descriptions, kinds, past, search, timeline
from workers import actions
from workers.actions.previews import Preview
from workers.engine import budgets


class Damage(Output):
    kind: DamageKind
    detail: str


class Event(Output):
    """One that is missing or cannot be trusted has only `seq` and `damage`."""

    seq: int
    type: str | None
    at: datetime | None
    actor: str | None
    actor_name: str | None
    ref: int | None
    """The `seq` of the event that caused this one."""
    action: str | None
    """The digest of the call that it is about."""
    hash: str | None
    facts: dict[str, Any] | None
    """Permanent, and free of payload. Its own `parts` has the commitment to each payload."""
    parts: dict[str, Any]
    """The payloads, by name."""
    omitted: payloads.Omitted
    damage: Damage | None


class EventQuery(LimitQuery):
    after: int = Field(0, ge=0, le=2**53 - 1)
    """Only events whose `seq` is above this. To follow a task, pass the last that you saw."""
    kind: kinds.Kind | None = None


class SeqQuery(Parameters):
    seq: int = Field(ge=1, le=2**53 - 1)
    """The number of an event."""


class ModelCall(Output):
    seq: int
    name: str
    prompt: Any
    """Every argument of the call, whole, however many earlier calls share its messages."""
    reply: Any
    input_tokens: int
    output_tokens: int
    cost: str | None
    """An exact decimal, if the model has a price."""
    took_ms: int
    omitted: payloads.Omitted


class NewFork(Reason):
    seq: int
    """The first event that the fork does not inherit."""


class TaskCall(Output):
    id: UUID
    task: UUID
    seq: int
    tool: str
    status: IntentStatus
    holds_key: bool
    """Whether its business key stops the same call from being made again."""


class PastState(shapes.TaskCase):
    seq: int
    at: datetime
    status: TaskStatus
    waiting_for: WaitingFor | None
    blocked: BlockReason | None
    unwinding: Literal["cancelled", "failed"] | None
    continuation: int
    state: Any
    """The input of its latest continuation, or else of the task."""
    usage: shapes.TaskUsage
    budget: shapes.TaskBudget | None
    children: int
    intents: list[TaskCall]
    """Its latest 50 calls, and any earlier one that was still open."""
    unread_signals: list[shapes.UnreadSignal]
    omitted: payloads.Omitted


class ForkPreview(Output):
    seq: int
    """The first event that it need not agree with."""
    inherited: int
    """How many calls from before that get their recorded answers, and do not run again."""
    already_happened: list[TaskCall]
    """Effects from that point on, and those of its children and `relatives`. A call with the same
    tool and arguments gets such an effect's result, and is not sent."""
    relatives: list[UUID]
    """Tasks that this one was forked from or that were forked from it, at any remove."""
    already_started: list[UUID]
    """Children and subscribers' tasks from that point on. A fork may start others like them."""
    carried_on: list[UUID]
    """For a retry, the failed children that go on too."""


class TaskHistoryViewSet(ApiViewSet):
    @extend_schema("list_events", responses=Page[Event])
    @action(detail=True)
    def events(self, request: Request, id: UUID, query: EventQuery) -> Response:
        """List a task's events, oldest first

        A page ends early once its payloads add up to 16 MiB.
        """
        task = self.actor.get(Task, id)
        if query.kind:
            seqs = kinds.after(id, query.kind, query.after, query.limit + 1)
            found, last = timeline.pick(self.actor, task, seqs[: query.limit]), max(seqs, default=0)
        else:
            found = timeline.read(self.actor, task, query.after, query.limit + 1)
            last = max([task.seq, *(entry.seq for entry in found)])
        entries = found[: query.limit]
        return event_page(request, entries, more=bool(entries) and entries[-1].seq < last)

    @extend_schema("prove_event", responses=PlainText.RESPONSES)
    @action(detail=True)
    def proof(self, request: Request, id: UUID, query: SeqQuery) -> PlainText:
        """Get the proof that an event of a task is sealed

        It is a c2sp.org/tlog-proof, whose `extra` is the event's header.
        """
        return PlainText(proofs.inclusion(self.actor, self.actor.get(Task, id).id, query.seq).text)

    @extend_schema("get_model_call", responses=ModelCall)
    @action(detail=True, url_path="model-call")
    def model_call(self, request: Request, id: UUID, query: SeqQuery) -> Response:
        """Get all that a model saw and said, by the number of its `model.replied` event"""
        facts, parts = timeline.model_call(self.actor, self.actor.get(Task, id), query.seq)
        given, omitted = payloads.plain({"prompt": parts["arguments"], "reply": parts["result"]})
        cost = None if facts.cost_nanos is None else f"{budgets.money(facts.cost_nanos):f}"
        fields = records.fields(facts, "name", "input_tokens", "output_tokens", "took_ms")
        fields |= {"prompt": None, "reply": None, **given, "omitted": omitted}
        return Response(ModelCall(**fields, seq=query.seq, cost=cost))

    @extend_schema("get_state", responses=PastState)
    @action(detail=True)
    def state(self, request: Request, id: UUID, query: SeqQuery) -> Response:
        """Get a task's state as of one of its events"""
        return Response(_past_state(self.actor, id, query.seq))

    @extend_schema("preview_fork", responses=ForkPreview)
    @action(detail=True, url_path="fork")
    def preview_fork(self, request: Request, id: UUID, query: SeqQuery) -> Response:
        """See what a fork from an event would inherit, and what has already happened"""
        return Response(_preview(actions.preview_fork(self.actor, id, query.seq)))

    @extend_schema("preview_retry", responses=ForkPreview)
    @action(detail=True, url_path="retry")
    def preview_retry(self, request: Request, id: UUID) -> Response:
        """See what a retry of a failed task would keep, and what has already happened"""
        return Response(_preview(actions.preview_retry(self.actor, id)))

    @extend_schema("fork_task", responses={201: shapes.TaskDetail})
    @preview_fork.mapping.post
    def fork_task(
        self, request: Request, id: UUID, headers: Idempotency, body: NewFork
    ) -> Response:
        """Fork a task

        The new task inherits the results before the event, and no unused approval. A repeat with
        the same Idempotency-Key answers with the first fork.
        """
        fork = actions.fork(self.actor, id, body.seq, body.reason, headers.key)
        return created(request, shapes.detail(self.actor, fork), f"/api/v1/tasks/{fork}")

    @extend_schema("retry_task", responses={201: shapes.TaskDetail})
    @preview_retry.mapping.post
    def retry_task(
        self, request: Request, id: UUID, headers: Idempotency, body: Reason
    ) -> Response:
        """Retry a failed task

        It goes on under the same id, and makes again only the calls that made it fail. The answer
        is the task to follow. A repeat with the same Idempotency-Key does nothing more.
        """
        task = actions.retry(self.actor, id, body.reason, headers.key)
        return created(request, shapes.detail(self.actor, task), f"/api/v1/tasks/{task}")


def event_page(request: Request, entries: Sequence[timeline.Entry], *, more: bool) -> Response:
    names = accounts.names(entry.event.header.actor for entry in entries if entry.event)
    next = link(request, after=entries[-1].seq) if more else None
    return page([_present(entry, names) for entry in entries], next)


def _present(entry: timeline.Entry, names: Mapping[str, str]) -> Event:
    parts, omitted = payloads.plain(entry.parts)
    return Event.model_validate(event_fields(entry, names) | {"parts": parts, "omitted": omitted})


def event_fields(entry: timeline.Entry | search.Hit, names: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields that a task's events and a search's results are both made from."""
    header = ("type", "at", "agent", "actor", "ref", "action")
    fields: dict[str, Any] = dict.fromkeys((*header, "hash", "facts", "actor_name", "damage"))
    if damage := entry.damage:
        fields["damage"] = Damage(kind=damage.kind, detail=str(damage))
    if event := entry.event:
        fields |= records.fields(event.header, *header)
        fields |= {"hash": event.hash, "facts": records.plain(event.facts)}
        fields["actor_name"] = names[event.header.actor]
    return fields | {"seq": entry.seq}


def _past_state(actor: Actor, id: UUID, seq: int) -> PastState:
    state = past.state_at(actor.get(Task, id), seq)
    task = state.task
    copied = ("seq", "status", "waiting_for", "blocked", "unwinding", "due_at")
    case = shapes.case(descriptions.as_of(actor, task))
    saved = timeline.Payloads(actor, [(id, task.saved)])
    parts = payloads.fields(saved, id, state=task.saved)
    unread = [signal for signal in state.signals.values() if not signal.taken]
    return PastState(
        **{name: getattr(task, name) for name in (*copied, "continuation", "children")},
        **case | parts | {"omitted": case["omitted"] | parts["omitted"]},
        **shapes.spending(task),
        at=task.last_at,
        intents=list(map(TaskCall.model_validate, past.recent_calls(state))),
        unread_signals=list(map(shapes.UnreadSignal.model_validate, unread)),
    )


def _preview(preview: Preview) -> ForkPreview:
    return ForkPreview.of(
        preview,
        inherited=preview.replayed,
        already_happened=preview.happened,
        already_started=preview.started,
    )
