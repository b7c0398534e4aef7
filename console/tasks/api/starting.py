"""Starting a task, and describing it."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.http.api.inputs import Body, Parameters
from console.http.api.outputs import Created, absolute
from console.tasks.api import shapes
from ledger.access.actors import Actor
from ledger.errors import Invalid
from workers import actions


class CaseChanges(Body):
    key: str | None = None
    """What other systems know it by. One unfinished task of an agent can have it at a time."""
    title: str | None = None
    stage: str | None = None
    """Stored in clear."""
    due: int | None = Field(None, ge=0, le=10**9)
    """In how many seconds the stage is due."""
    labels: list[str] | None = None
    """Stored in clear. They replace those that it has."""
    subjects: list[str] | None = None
    """Whose personal data it holds. They add to those that it has."""

    def case(self) -> dict[str, Any]:
        return self.model_dump(include=set(CaseChanges.model_fields), exclude_none=True)


class NewTask(CaseChanges):
    agent: str = Field(min_length=1, max_length=100)
    input: dict[str, Any] = {}
    """The agent's keyword arguments."""
    on_behalf_of: str | None = Field(None, min_length=1, max_length=254)
    """The name of the account of whoever asked for the work. They cannot approve its calls."""


class Idempotency(Parameters):
    key: str | None = Field(None, alias="Idempotency-Key", min_length=1, max_length=255)
    """Makes the request safe to repeat. Keys belong to the account, and never expire."""


def start_task(
    request: HttpRequest, actor: Actor, headers: Idempotency, body: NewTask
) -> Created[shapes.TaskDetail] | shapes.TaskDetail:
    """Start a task

    A repeat with the same Idempotency-Key, agent and input answers 200 with the first task.
    """
    id, new = actions.start(
        actor, body.agent, body.input, headers.key, on_behalf_of=body.on_behalf_of, case=body.case()
    )
    task = shapes.detail(actor, id)
    return Created(task, location(request, id)) if new else task


def change_case(actor: Actor, id: UUID, body: CaseChanges) -> shapes.TaskDetail:
    """Change a task's key, title, stage, labels or data subjects

    What is not given stays. Empty text clears a key, a title or a stage.
    """
    if not body.case():
        raise Invalid(
            "invalid_case", f"Give one or more of: {', '.join(CaseChanges.model_fields)}."
        )
    actions.describe(actor, id, body.case())
    return shapes.detail(actor, id)


def location(request: HttpRequest, task: UUID) -> str:
    return absolute(request, f"/api/v1/tasks/{task}")
