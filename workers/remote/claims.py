"""Finds or starts a remote task, and grants, renews and releases its lease."""

import contextlib
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction

from counterfoil import Budget, Suspended, codec
from counterfoil.hosting import budget_limits, version_of
from counterfoil.protocol import messages as m
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import State
from ledger.models import Agent, Definition
from ledger.store import cases, keyfile, reading, writer
from ledger.store.draft import TaskDraft
from ledger.store.queries import brief_tasks
from ledger.store.queries.catalog import agent_definition
from ledger.store.queries.leases import renew
from workers.actions.starting import person_named
from workers.engine.intents import readbacks
from workers.engine.running import leases
from workers.engine.tasks import creation, retries
from workers.engine.work import relatives
from workers.names import catalog
from workers.remote import decoding, runner_identity, status
from workers.remote.caller import Caller, open_task
from workers.tracing.context import traceparent_of, valid_traceparent


def claim(actor: Actor, body: m.RemoteClaim) -> m.Claimed:
    if body.runner:
        raise Invalid("invalid_field", "A runner gets its tasks from /remote/runner/take.")
    if body.task and body.key is None:
        task, is_new = body.task, False
        if body.agent not in (None, actor.get_brief(task).agent):
            raise Invalid("invalid_field", f"Task {task} belongs to another agent.")
    elif body.agent and body.key is not None and not body.task:
        task, is_new = _find_or_start(actor, body, body.agent, body.key)
    else:
        raise Invalid("invalid_field", "Give agent and key, or else task.")
    caller = Caller(actor, task, body)
    if not is_new:  # A new task was claimed by the commit that started it.
        state = _take_if_free(caller, body)
        if state.task.worker != caller.worker and not status.is_replayable(state.task):
            return _claimed(status.of(caller, state))
    with (
        contextlib.suppress(Suspended),
        open_task(caller, reload=True) as lease,
        lease.in_control(),
    ):
        if is_new:
            lease.check()  # It may have been killed already.
        history = lease.history
        current = history.current().task
        case = cases.Case.of(history.part(current.case) if current.case else None)
        input = caller.encode(history.part(current.input))
        of_task = status.of(caller, history.current() if is_new else state)
        return _claimed(of_task, history.replay.required(), case.key, input)
    return _claimed(status.of(caller))


def _take_if_free(caller: Caller, body: m.RemoteClaim) -> State:
    def decide(draft: TaskDraft) -> State:
        task = draft.state.task
        is_free = not (task.worker or task.ended or task.blocked or task.paused)
        if is_free and (not body.when_ready or _is_ready(draft)):
            _take_lease(draft, caller, body.code)
        return draft.state

    caller.authorize()
    state = writer.append(writer.FromTables(caller.task), caller.actor.id, decide)
    if state.task.worker == caller.worker:
        # A restarted process that kept its holder would be given the same attempt a second time.
        running = (a for intent in state.open_intents() for a in intent.attempts_in("in_flight"))
        if any(attempt.worker == caller.worker for attempt in running):
            message = "This holder has a call in flight. Make up a new holder for each claim."
            raise Conflict("holder_reused", message)
    return state


def _claimed(
    of_task: m.RemoteStatus,
    recorded: list[str] | None = None,
    key: str | None = None,
    input: object = None,
) -> m.Claimed:
    return m.Claimed(
        **dict(of_task),
        lease_seconds=settings.LEASE_SECONDS,
        heartbeat_seconds=settings.HEARTBEAT_SECONDS,
        recorded=recorded,
        key=key,
        input=input,
        traceparent=traceparent_of(of_task.task),
    )


def _find_or_start(actor: Actor, body: m.RemoteClaim, agent: str, key: str) -> tuple[UUID, bool]:
    """Return the agent's task with this key, and whether this request started and claimed it."""
    input = decoding.named_values("input", body.input, body.encoding)
    actor.require(May.REPORT, agent)
    if not key.strip():
        raise Invalid("invalid_case", "Give the key that the task is known by.")
    # The id is derived from the key, so the key stays used even after the task is erased.
    seed = keyfile.keys().mac("remote task", codec.encode([agent, cases.tag("key", key)]))
    id = UUID(bytes=seed[:16], version=4)
    keyed = [row for row in brief_tasks.with_key(agent, cases.tag("key", key)) if row.remote]
    row = max(keyed, key=lambda row: (row.ended is None, row.created_at), default=None)
    row = row or brief_tasks.get(id)
    if row is None:
        # The task would share that agent's tools, and so take its business keys.
        if runner_identity.is_another_accounts(actor, agent):
            message = f"Agent {agent} belongs to another account's runners."
            raise Conflict("name_taken", f"{message} Give yours another name.")

        def begin(draft: TaskDraft) -> None:
            cases.change(draft, {"key": key})
            _take_lease(draft, Caller(actor, id, body), body.code)

        facts: dict[str, Any] = {"on_behalf_of": person_named(body.on_behalf_of)}
        facts["traceparent"] = valid_traceparent(body.traceparent)
        if body.budget:
            budget = Budget(**body.budget.model_dump(exclude_none=True))
            facts["budget"] = f.Budget(**budget_limits(budget))
        if creation.create(id, actor.id, _agent_definition(actor, agent), input, begin, **facts):
            return id, True
        row = actor.get_brief(id)  # Another request has just started it.
    if body.input is not None:
        first = reading.values([(row.id, row.input)], secrets=True).get(row.input)
        if first and codec.canonical(first) != codec.canonical(input):
            message = f"That key belongs to task {row.id}, which has other input."
            raise Conflict("idempotency_key_reused", f"{message} Use a new key for new work.")
    if row.ended != "failed":
        return row.id, False
    # Entering a failed task retries it if its own code raised the error, which may now be mended.
    actor.require(May.REPORT, actor.get_brief(row.id).agent)
    failed = relatives.state_of((relatives.successor(row.id) or row).id)
    if failed.ended == "failed" and failed.cause is None and not retries.blamed(failed)[1]:
        with contextlib.suppress(Conflict):
            retries.retry(retries.load(failed.id), actor.id, "It was entered again.")
    return failed.id, False


def _agent_definition(actor: Actor, name: str) -> Definition:
    """The server knows only a remote agent's name, so its definition accepts any input."""
    document = {
        "kind": "agent",
        "name": name,
        "secret": [],
        "arguments": {"type": "object"},
        "result": {},
        "state_version": 1,
        "budget": budget_limits(Budget()),
        "concurrency": None,
        "topics": [],
        "remote": True,
    }
    # A definition that a worker has published is never replaced.
    if (published := agent_definition(name)) is None:
        Agent.objects.get_or_create(name=name)
        with transaction.atomic():
            writer.lock_system_chain()  # A worker that publishes takes this lock first too.
            if unpublished := Agent.objects.filter(name=name, definition=None):
                unpublished.update(definition=catalog.make_current(actor.id, document))
    elif published.version == version_of(document):
        return published
    return catalog.introduce(actor.id, document)


def _is_ready(draft: TaskDraft) -> bool:
    """Whether the task can go on now, or waits for a call whose readback is due."""
    task, intents = draft.state.task, draft.state.intents
    awaited = [intents[w.intent] for w in task.waits if w.intent and w.intent in intents]
    due = task.ready_at is not None and task.ready_at <= draft.at
    return due or (not task.unwinding and any(readbacks.is_due(i, draft.at) for i in awaited))


def _take_lease(draft: TaskDraft, caller: Caller, code: str | None) -> None:
    draft.add(f.TaskClaimed(worker=caller.worker, epoch=draft.state.task.epoch + 1, code=code))


def heartbeat(actor: Actor, task: UUID, body: m.HolderRequest) -> m.RemoteStatus:
    caller = Caller(actor, task, body)
    caller.authorize()
    renew({caller.worker: task})
    return status.of(caller)


def release(actor: Actor, task: UUID, body: m.LeaseRelease) -> m.RemoteStatus:
    def decide(draft: TaskDraft) -> None:
        if body.overdue:
            leases.lose(draft, caller.worker, "timeout", stopped=False, step=body.step)
        elif draft.state.task.worker == caller.worker:
            draft.add(f.TaskReleased(why="shutdown"))

    caller = Caller(actor, task, body)
    caller.authorize()
    writer.append(writer.FromTables(task), caller.worker, decide)
    return status.of(caller)
