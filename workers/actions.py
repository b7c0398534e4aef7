"""What people and services do to tasks. Each action checks permission and appends its events."""

from collections.abc import Callable
from uuid import UUID, uuid4

from counterfoil import _codec
from ledger import accounts, keyfile, reading, schemas, writer
from ledger.access import Actor, May
from ledger.draft import TaskDraft, text
from ledger.errors import Conflict, Invalid, NotFound
from ledger.models import Agent, Definition, Intent, Task
from ledger.pure import facts as f
from ledger.pure.state import IntentState
from workers.engine import outcomes, recovery


def start(
    actor: Actor,
    agent: str,
    input: object,
    idempotency_key: str | None = None,
    *,
    on_behalf_of: str | None = None,
) -> tuple[UUID, bool]:
    """The task's id, and whether it is new. A request repeated with its key finds the same one.

    `on_behalf_of` names the account of the person who asked for the work.
    """
    actor.require(May.START, agent)
    stored = schemas.encode(input, "invalid_input")
    task, person = uuid4(), _person(on_behalf_of)
    if idempotency_key is not None:
        seed = keyfile.keys().mac("task", _codec.encode([actor.id, idempotency_key]))
        task = UUID(bytes=seed[:16], version=4)
        if _is_repeat(task, agent, stored, person):
            return task, False
    definition = _definition(actor, agent)
    subject = f"Agent {agent} cannot take this input"
    schemas.check(definition.document["arguments"], input, "invalid_input", subject)
    facts = f.TaskCreated(version=definition.version, on_behalf_of=person)
    created = writer.create(task, actor.id, agent, facts, stored)
    return task, created or not _is_repeat(task, agent, stored, person)


def _person(name: str | None) -> str | None:
    """A misspelt name would let that person approve their own request, so it must be known."""
    try:
        return None if name is None else f"user:{accounts.find(name).id}"
    except NotFound:
        raise Invalid(
            "unknown_account",
            f"on_behalf_of names no account: {str(name)[:100]!r}. Leave it out for someone who "
            "cannot sign in here.",
        ) from None


def _definition(actor: Actor, agent: str) -> Definition:
    published = Agent.objects.exclude(definition=None).select_related("definition")
    known = {row.name: row.definition for row in published if actor.may(May.START, row.name)}
    if definition := known.get(agent):
        return definition
    raise Invalid(
        "unknown_agent",
        f"No worker has published an agent named {agent[:100]!r}. Start a worker whose --app "
        f"defines it, or use one of: {', '.join(sorted(known)) or '(none yet)'}.",
    )


def _is_repeat(task: UUID, agent: str, stored: bytes, person: str | None) -> bool:
    first = Task.objects.filter(id=task).first()
    if first is None:
        return False
    same_input = _codec.canonical(reading.part(task, first.input)) == _codec.canonical(stored)
    if (first.agent, first.on_behalf_of) == (agent, person) and same_input:
        return True
    raise Conflict(
        "idempotency_key_reused",
        f"That Idempotency-Key already started task {task}, with another agent or input. "
        "Use a new key for a new task.",
    )


def _operate(actor: Actor, task: UUID, decide: Callable[[TaskDraft], None]) -> None:
    actor.require(May.OPERATE, actor.get(Task, task).agent)

    def unless_ended(draft: TaskDraft) -> None:
        if ended := draft.state.task.ended:
            raise Conflict("task_ended", f"This task has already ended: it is {ended}.")
        decide(draft)

    writer.append(writer.FromTables(task), actor.id, unless_ended)


def kill(actor: Actor, task: UUID, reason: str = "") -> None:
    """End the task now. A call in flight becomes doubt, which outlives the task."""

    def decide(draft: TaskDraft) -> None:
        draft.add(f.TaskKilled(), reason=text(reason.strip()))
        for intent in draft.state.open_intents():
            for attempt in intent.attempts_in("in_flight"):
                outcomes.doubt(draft, intent.id, attempt, "killed", stopped=False)
            recovery.advance(draft, intent.id)

    _operate(actor, task, decide)


def pause(actor: Actor, task: UUID, reason: str = "") -> None:
    """Let the current call finish and be recorded, and start no other."""

    def decide(draft: TaskDraft) -> None:
        if (status := draft.state.task.status) in ("paused", "blocked"):
            raise Conflict("already_stopped", f"This task is already {status}.")
        draft.add(f.TaskPaused(), reason=text(reason.strip()))

    _operate(actor, task, decide)


def resume(actor: Actor, task: UUID, reason: str = "") -> None:
    def decide(draft: TaskDraft) -> None:
        if (status := draft.state.task.status) not in ("paused", "blocked"):
            message = f"This task is {status}. Only a paused or blocked task can be resumed."
            raise Conflict("not_stopped", message)
        draft.add(f.TaskResumed(), reason=text(reason.strip()))

    _operate(actor, task, decide)


def resolve(
    actor: Actor, intent: UUID, attempt: int, verdict: f.Verdict, reason: str, result: object = None
) -> None:
    """A person's verdict on an intent in doubt. `attempt` is the latest one that they knew of."""
    row = actor.get(Intent, intent)
    actor.require(May.RECONCILE, row.agent)

    def decide(draft: TaskDraft) -> None:
        current = draft.state.intents[intent]
        _check_verdict(draft, current, attempt, verdict)
        if not reason.strip():
            raise Invalid("reason_required", "Say what you checked. A verdict needs a reason.")
        stored = _checked_result(current, result) if verdict == "happened" else None
        resolved = f.IntentResolved(intent=intent, attempt=attempt, verdict=verdict)
        reason_part = draft.add(resolved, reason=text(reason.strip())).facts.parts
        if verdict == "happened":
            doubted = current.attempts_in("in_doubt")[-1].number
            happened = f.IntentSucceeded(
                intent=intent, attempt=doubted, witness="person", form="typed"
            )
            draft.add(happened, result=stored)
        elif verdict == "fail" and not current.attempts_in("succeeded"):
            draft.add(f.IntentFailed(intent=intent, why="verdict", parts=reason_part))
        else:
            recovery.advance(draft, intent)

    writer.append(writer.FromTables(row.task, intent), actor.id, decide)


def acknowledge(actor: Actor, intent: UUID, reason: str) -> None:
    """Take a conflict or a failed check off the attention page, saying what was done about it."""
    row = actor.get(Intent, intent)
    actor.require(May.RECONCILE, row.agent)

    def decide(draft: TaskDraft) -> None:
        if not draft.state.intents[intent].flagged:
            raise Conflict("not_flagged", "This call has no open conflict or failed check.")
        if not reason.strip():
            raise Invalid("reason_required", "Say what you did about it.")
        draft.add(f.IntentAcknowledged(intent=intent), reason=text(reason.strip()))

    writer.append(writer.FromTables(row.task, intent), actor.id, decide)


def _check_verdict(draft: TaskDraft, intent: IntentState, attempt: int, verdict: f.Verdict) -> None:
    if intent.status != "in_doubt":
        status = intent.status.replace("_", " ")
        raise Conflict("not_in_doubt", f"This call is not in doubt: it is {status}.")
    if attempt != len(intent.attempts):
        raise Conflict(
            "stale_attempt",
            f"Your verdict is about attempt {attempt}, but the latest is {len(intent.attempts)}. "
            "Look at the call again before you decide.",
        )
    if verdict == "retry" and (ended := draft.state.task.ended):
        raise Conflict(
            "task_ended",
            f"The task is {ended}, so the call cannot run again. Say whether it happened or not.",
        )


def _checked_result(intent: IntentState, result: object) -> bytes:
    tool = Definition.objects.filter(version=intent.version).first()
    if tool:
        subject = f"The agent needs a result like those that {intent.tool} returns"
        schemas.check(tool.document["result"], result, "invalid_result", subject)
    return schemas.encode(result, "invalid_result")
