"""Starts tasks for people and services."""

from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID, uuid4

from counterfoil import codec
from ledger import schemas
from ledger.access import accounts
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid, NotFound
from ledger.store import cases, durability, keyfile, reading
from ledger.store.draft import TaskDraft
from ledger.store.queries import brief_tasks
from workers.engine.tasks import creation
from workers.tracing.context import valid_traceparent


def start(
    actor: Actor,
    agent: str,
    input: object,
    idempotency_key: str | None = None,
    *,
    on_behalf_of: str | None = None,
    case: Mapping[str, object] | None = None,
    traceparent: str | None = None,
    then: Callable[[TaskDraft], object] = lambda draft: None,
) -> tuple[UUID, bool]:
    """The task's id, and whether it is new. A request repeated with its key finds the same one.

    `on_behalf_of` names the account of the person who asked for the work. `case` is as
    `ledger.store.cases.change` takes it. `then` may add to the commit that creates the task.
    The task continues the trace of `traceparent`.
    """
    actor.require(May.START, agent)
    stored = schemas.encode(input, "invalid_input")
    person = person_named(on_behalf_of)
    task = derived_id("task", actor, idempotency_key) or uuid4()
    if idempotency_key is not None and _is_repeat(task, agent, stored, person):
        durability.confirm()
        return task, False
    definition = creation.definition(agent, lambda name: actor.may(May.START, name), actor.system)
    creation.check_input(definition, input)

    def describe(draft: TaskDraft) -> None:
        if case and any(value is not None for value in case.values()):
            cases.change(draft, case)
        then(draft)

    facts: dict[str, Any] = {"on_behalf_of": person, "keyed": idempotency_key is not None}
    facts["traceparent"] = valid_traceparent(traceparent)
    created = creation.create(task, actor.id, definition, stored, describe, **facts)
    return task, created or not _is_repeat(task, agent, stored, person)


def derived_id(purpose: str, actor: Actor, idempotency_key: str | None) -> UUID | None:
    if idempotency_key is None:
        return None
    seed = keyfile.keys().mac(purpose, codec.encode([actor.id, idempotency_key]))
    return UUID(bytes=seed[:16], version=4)


def person_named(name: str | None) -> str | None:
    """The name must be known, since a misspelt one would let that person approve their own work."""
    try:
        return None if name is None else f"user:{accounts.find(name).id}"
    except NotFound:
        raise Invalid(
            "unknown_account",
            f"on_behalf_of names no account: {str(name)[:100]!r}. Leave it out for someone who "
            "cannot sign in here.",
        ) from None


def _is_repeat(task: UUID, agent: str, stored: bytes, person: str | None) -> bool:
    first = brief_tasks.get(task)
    if first is None:
        return False
    # An erased input cannot be compared, and its key must still start nothing.
    erased = reading.erased([(task, first.input)])
    given = stored if erased else reading.part(task, first.input, secrets=True)
    same_input = codec.canonical(given) == codec.canonical(stored)
    if (first.agent, first.on_behalf_of) == (agent, person) and same_input:
        return True
    raise Conflict(
        "idempotency_key_reused",
        f"That Idempotency-Key already started task {task}, with another agent or input. "
        "Use a new key for a new task.",
    )
