"""Published agents, their backlogs, and the workers and watchdogs that are running."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api import filters
from console.http.api.outputs import Output
from console.http.api.pagination import Page, PageQuery, page
from console.http.api.viewsets import ApiRouter, ApiViewSet
from counterfoil.protocol.messages import published_as
from ledger.access.actors import May
from ledger.format.state import UNFINISHED
from workers.fleet import overview, tool_settings
from workers.names import managing as names


class Agent(Output):
    name: str
    version: str
    input_schema: dict[str, Any]
    """The JSON Schema that a new task's `input` is checked against."""
    may_start: bool
    """Whether this account may start it."""


class HeldTask(Output):
    id: UUID
    agent: str
    since: datetime


class Process(Output):
    id: str
    kind: Literal["worker", "watchdog"]
    host: str
    pid: int
    release: str
    """Its version of Counterfoil."""
    capacity: int
    started_at: datetime | None
    silent_since: datetime | None
    """Null while it is alive."""
    agents: dict[str, str]
    """The version that it has of each agent."""
    tasks: list[HeldTask]


@published_as("Backlog")
class BacklogOutput(Output):
    queued: int
    """Ready for a worker, which includes tasks whose timer has run out."""
    running: int
    waiting: int
    paused: int
    blocked: int
    queued_since: datetime | None
    """Since when the task at the head of the queue has been ready."""
    oldest: datetime | None
    """When the oldest unfinished task was created."""


@published_as("AgentStatus")
class AgentStatusOutput(Output):
    name: str
    version: str | None
    """The one published last."""
    status: Literal["running", "queued", "idle", "no_worker", "offline", "stopped"]
    """With no live worker it is `no_worker` if tasks are queued, and otherwise `offline`."""
    remote: bool
    """Whether it runs in its owner's processes, and so needs no worker."""
    concurrency: int | None
    """The most tasks that may run at once."""
    workers: list[str]
    backlog: BacklogOutput
    topics: dict[str, BacklogOutput]
    """The share of the backlog that came from each topic that it subscribes to."""


@published_as("Tool")
class ToolOutput(Output):
    name: str
    version: str | None
    recovery: list[tool_settings.Recovery]
    """What can settle a call in doubt."""
    declared: dict[str, Any]
    """From its code: `timeout`, `settle`, `attempts`, `idempotent_for`, `keyed`, `approval`,
    `rate`, `hooks` and `compensation`. Times are in seconds."""
    policy: list[str] | None
    """The rules that can apply, in words. Null if this account may not see the policy."""
    stopped: bool
    calls: int
    throttled: int
    """Calls that are held back by its rate limit."""
    in_doubt: int


class AgentDetail(AgentStatusOutput):
    tools: list[ToolOutput]


class AgentViewSet(ApiViewSet):
    lookup_field = "name"
    ordering = ["name"]

    @extend_schema("list_agents", responses=Page[Agent])
    def list(self, request: Request, query: PageQuery) -> Response:
        """List the agents that this account may see or start, by name"""
        published = filters.known_agents(self.actor).exclude(definition=None)
        rows = self.paginate_queryset(published.select_related("definition"))
        results = [
            Agent(
                name=row.name,
                version=row.definition.version,
                input_schema=row.definition.document["arguments"],
                may_start=self.actor.may(May.START, row.name),
            )
            for row in rows
            if row.definition
        ]
        return self.get_paginated_response(results)

    @extend_schema("get_agent", responses=AgentDetail)
    def retrieve(self, request: Request, name: str) -> Response:
        """Get an agent's workers, backlog and tools"""
        agent = overview.agent(self.actor, name)
        tools = tool_settings.tools(self.actor, agent)
        return Response(AgentDetail.of(_status(agent), tools=tools))

    @extend_schema("remove_agent", responses={204: None})
    def destroy(self, request: Request, name: str) -> Response:
        """Remove an agent that was mistyped or is no longer used

        Its tasks stay. It is refused while it has a live worker, an unfinished task or a schedule.
        """
        names.remove(self.actor, name)
        return Response(status=204)


class FleetViewSet(ApiViewSet):
    @extend_schema("list_workers", responses=Page[Process])
    @action(detail=False)
    def workers(self, request: Request) -> Response:
        """List workers and watchdogs, the live ones first, on one page"""
        return page(map(Process.model_validate, overview.members(self.actor)))

    @extend_schema("list_backlogs", responses=Page[AgentStatusOutput])
    @action(detail=False)
    def backlogs(self, request: Request) -> Response:
        """List each agent's workers and backlog, on one page"""
        found = overview.agents(self.actor, overview.members(self.actor))
        return page(map(_status, found))


def _status(agent: overview.AgentStatus) -> AgentStatusOutput:
    return AgentStatusOutput.of(
        agent,
        workers=[worker.id for worker in agent.workers],
        backlog=_backlog(agent.backlog),
        topics={topic: _backlog(backlog) for topic, backlog in agent.topics.items()},
    )


def _backlog(backlog: overview.Backlog) -> BacklogOutput:
    counts = {status: backlog.counts[status] for status in UNFINISHED}
    return BacklogOutput(**counts, queued_since=backlog.queued_since, oldest=backlog.oldest)


router = ApiRouter()
router.register("agents", AgentViewSet)
router.register("", FleetViewSet)
