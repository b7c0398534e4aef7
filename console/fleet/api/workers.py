"""Workers, watchdogs, and how each agent stands."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from console.http.api.lists import Page
from console.http.api.outputs import Output
from console.http.api.routing import route
from ledger.access.actors import Actor
from ledger.format.state import UNFINISHED
from workers.fleet import overview as fleet
from workers.fleet import tool_settings as toolbox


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


class Backlog(Output):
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


class AgentStatus(Output):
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
    backlog: Backlog
    topics: dict[str, Backlog]
    """The share of the backlog that came from each topic that it subscribes to."""


class Tool(Output):
    name: str
    version: str | None
    recovery: list[toolbox.Recovery]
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


class AgentDetail(AgentStatus):
    tools: list[Tool]


def list_workers(actor: Actor) -> Page[Process]:
    """List workers and watchdogs, the live ones first, on one page"""
    return Page[Process](results=[*map(Process.model_validate, fleet.members(actor))], next=None)


def list_backlogs(actor: Actor) -> Page[AgentStatus]:
    """List each agent's workers and backlog, on one page"""
    found = fleet.agents(actor, fleet.members(actor))
    return Page[AgentStatus](results=[AgentStatus(**_fields(one)) for one in found], next=None)


def get_agent(actor: Actor, name: str) -> AgentDetail:
    """Get an agent's workers, backlog and tools"""
    agent = fleet.agent(actor, name)
    tools = [Tool.model_validate(tool) for tool in toolbox.tools(actor, agent)]
    return AgentDetail(**_fields(agent), tools=tools)


def _fields(agent: fleet.AgentStatus) -> dict[str, Any]:
    copied = ("name", "version", "status", "remote", "concurrency")
    return {name: getattr(agent, name) for name in copied} | {
        "workers": [worker.id for worker in agent.workers],
        "backlog": _backlog(agent.backlog),
        "topics": {topic: _backlog(backlog) for topic, backlog in agent.topics.items()},
    }


def _backlog(backlog: fleet.Backlog) -> Backlog:
    counts = {standing: backlog.counts[standing] for standing in UNFINISHED}
    return Backlog(**counts, queued_since=backlog.queued_since, oldest=backlog.oldest)


urlpatterns = [
    route("agents/<name>", get=get_agent),
    route("backlogs", get=list_backlogs),
    route("workers", get=list_workers),
]
