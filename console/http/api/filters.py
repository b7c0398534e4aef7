"""The filters that the lists of tasks, calls, approvals and questions share."""

from uuid import UUID

from django.db.models import Q, QuerySet

from console.http.api.inputs import quoted
from console.http.api.pagination import PageQuery
from ledger.access.actors import EVERY_AGENT, Actor, May, R
from ledger.errors import Invalid
from ledger.models import Agent, Task


class CallQuery(PageQuery):
    """Each list narrows the type of `status` to its own statuses."""

    status: str | None = None
    agent: str | None = None
    """Only those of this agent."""
    task: UUID | None = None
    """Only those of this task."""


def known_agents(actor: Actor) -> QuerySet[Agent]:
    """Return the agents that the actor may see or start."""
    names = actor.agents(May.SEE) | actor.agents(May.START)
    return Agent.objects.all() if EVERY_AGENT in names else Agent.objects.filter(name__in=names)


def check_agent(actor: Actor, agent: str) -> None:
    names = sorted(known_agents(actor).values_list("name", flat=True))
    if agent not in names:
        raise Invalid(
            "invalid_parameter",
            f'The parameter "agent" cannot be {quoted(agent)}. '
            f"This account can see: {', '.join(names) or 'no agent'}.",
        )


def matching(actor: Actor, model: type[R], query: CallQuery) -> QuerySet[R]:
    """Return the rows that match and that the actor may see.

    A filter that can never match for this actor is refused. An empty list would hide the mistake.
    """
    rows = actor.visible(model)
    if query.status is not None:
        rows = rows.filter(status=query.status)
    if query.agent is not None:
        check_agent(actor, query.agent)
        actor.require(May.SEE, query.agent)
        rows = rows.filter(agent=query.agent)
    if query.task is not None:
        task = actor.visible(Task).filter(id=query.task).first()
        if task is None:
            raise Invalid(
                "invalid_parameter",
                f'The parameter "task" cannot be {query.task}. This account can see no such task.',
            )
        actor.require(May.SEE, task.agent)
        rows = rows.filter(Q(task=query.task))
    return rows
