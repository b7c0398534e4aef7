"""Finds or starts a remote task, and gives a process its lease, keeps it and takes it back."""

import contextlib
from dataclasses import dataclass
from uuid import UUID

from counterfoil import Suspended, codec
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import State
from ledger.models import Task
from ledger.store import cases, keyfile, reading, writer
from ledger.store.draft import TaskDraft
from workers.actions import retrying
from workers.actions.starting import person_named
from workers.engine.intents import readbacks
from workers.engine.running import leases
from workers.engine.tasks import creation
from workers.remote import definitions, standing
from workers.remote.holding import Caller, holding
from workers.remote.standing import Standing


@dataclass(frozen=True)
class Past:
    """What a process needs in order to run a task from the top."""

    key: str | None
    input: bytes
    recorded: list[str]


def find_or_start(
    actor: Actor,
    holder: UUID,
    agent: str,
    key: str,
    *,
    input: bytes | None = None,
    on_behalf_of: str | None = None,
    budget: f.Budget | None = None,
    code: str | None = None,
) -> UUID:
    """The agent's task with this key. A new one is claimed in the commit that makes it."""
    actor.require(May.REPORT, agent)
    if not key.strip():
        raise Invalid("invalid_case", "Give the key that the task is known by.")
    # The id follows from the key, so the key stays used even once the task is erased.
    seed = keyfile.keys().mac("remote task", codec.encode([agent, cases.tag("key", key)]))
    derived = UUID(bytes=seed[:16], version=4)
    if (row := _find(agent, key, derived)) is None:

        def begin(draft: TaskDraft) -> None:
            cases.change(draft, {"key": key})
            _take(draft, Caller(actor, derived, holder, code=code))

        facts = {
            "on_behalf_of": person_named(on_behalf_of),
            **({"budget": budget} if budget else {}),
        }
        definition = definitions.agent(actor, agent)
        if creation.create(derived, actor.id, definition, input or b"{}", begin, **facts):
            return derived
        row = Task.objects.get(id=derived)
    _check_input(row, input)
    return retrying.enter_again(actor, row.id) if row.ended == "failed" else row.id


def _find(agent: str, key: str, derived: UUID) -> Task | None:
    keyed = Task.objects.filter(id__in=cases.tagged("key", key), agent=agent, remote=True)
    latest = max(keyed, key=lambda row: (row.ended is None, row.created_at), default=None)
    return latest or Task.objects.filter(id=derived).first()


def _check_input(row: Task, input: bytes | None) -> None:
    first = reading.values([(row.id, row.input)], secrets=True).get(row.input) if input else None
    if input and first and codec.canonical(first) != codec.canonical(input):
        message = f"That key belongs to task {row.id}, which has other input."
        raise Conflict("idempotency_key_reused", f"{message} Use a new key for new work.")


def claim(caller: Caller, *, when_ready: bool) -> tuple[Standing, Past | None]:
    """With `when_ready`, a task that waits is left alone until it has something to do."""
    caller.checked()

    def decide(draft: TaskDraft) -> State:
        task = draft.state.task
        free = not (task.worker or task.ended or task.blocked or task.paused)
        if free and (not when_ready or _is_ready(draft)):
            _take(draft, caller)
        return draft.state

    state = writer.append(writer.FromTables(caller.task), caller.actor.id, decide)
    if state.task.worker == caller.worker:
        _check_is_new(caller, state)
    elif not standing.is_replayable(state.task):
        return standing.of(caller, state), None
    with contextlib.suppress(Suspended), holding(caller, afresh=True) as hold, hold.in_control():
        history = hold.history
        task = history.current().task
        case = cases.Case.of(history.part(task.case) if task.case else None)
        past = Past(case.key, history.part(task.input), history.replay.required())
        return standing.of(caller, state), past
    return standing.of(caller), None


def _is_ready(draft: TaskDraft) -> bool:
    task, intents = draft.state.task, draft.state.intents
    awaited = [intents[w.intent] for w in task.waits if w.intent and w.intent in intents]
    due = task.ready_at is not None and task.ready_at <= draft.at
    return due or (not task.unwinding and any(readbacks.is_due(i, draft.at) for i in awaited))


def _take(draft: TaskDraft, caller: Caller) -> None:
    epoch = draft.state.task.epoch + 1
    draft.add(f.TaskClaimed(worker=caller.worker, epoch=epoch, code=caller.code))


def _check_is_new(caller: Caller, state: State) -> None:
    """A restarted process that kept its holder would be handed the same attempt a second time."""
    running = (a for intent in state.open_intents() for a in intent.attempts_in("in_flight"))
    if any(attempt.worker == caller.worker for attempt in running):
        message = "This holder has a call in flight. Make up a new holder for each claim."
        raise Conflict("holder_reused", message)


def heartbeat(caller: Caller) -> Standing:
    caller.checked()
    leases.renew({caller.worker: caller.task})
    return standing.of(caller)


def release(caller: Caller, *, overdue: bool, step: str | None) -> Standing:
    """`overdue` says that its code, perhaps a `step`, is still running past its deadline."""

    def decide(draft: TaskDraft) -> None:
        if overdue:
            leases.lose(draft, caller.worker, "timeout", stopped=False, step=step)
        elif draft.state.task.worker == caller.worker:
            draft.add(f.TaskReleased(why="shutdown"))

    caller.checked()
    writer.append(writer.FromTables(caller.task), caller.worker, decide)
    return standing.of(caller)
