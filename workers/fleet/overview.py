"""Workers, agents and their backlogs as they are now, and as one account may see them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db.models import Case, Count, Min, Q, TextField, Value, When
from django.db.models.fields.json import KT

from approvals.stops import emergency
from ledger.access.actors import EVERY_AGENT, Actor, May, agent_filter
from ledger.errors import not_found
from ledger.format.state import UNFINISHED
from ledger.models import Agent, Definition, Task
from ledger.store import clock
from workers.models import Process


@dataclass
class Backlog:
    """Counts of unfinished tasks, by status."""

    counts: Counter[str] = field(default_factory=Counter)
    queued_since: datetime | None = None
    oldest: datetime | None = None

    @property
    def total(self) -> int:
        return self.counts.total()

    def add(self, status: str, count: int, ready: datetime | None, created: datetime) -> None:
        self.counts[status] += count
        self.queued_since = min(filter(None, (self.queued_since, ready)), default=None)
        self.oldest = min(self.oldest or created, created)


@dataclass(frozen=True)
class RunningTask:
    id: UUID
    agent: str
    worker: str
    since: datetime


@dataclass(frozen=True)
class ProcessStatus:
    """A worker or a watchdog. One that stopped cleanly is not listed. A silent one stays a day."""

    id: str
    kind: str
    host: str
    pid: int
    release: str
    capacity: int
    started_at: datetime | None
    silent_since: datetime | None
    agents: dict[str, str]
    """The version that it has of each agent."""
    tasks: list[RunningTask]

    @property
    def title(self) -> str:
        """A runner's `kind` is "worker", and only its id tells it from one."""
        called, _, id = self.id.partition(":")
        return f"{called.capitalize()} {id[:4]}"


@dataclass
class AgentStatus:
    name: str
    definition: Definition | None = None
    concurrency: int | None = None
    tools: dict[str, str] = field(default_factory=dict)
    backlog: Backlog = field(default_factory=Backlog)
    topics: dict[str, Backlog] = field(default_factory=dict)
    workers: list[ProcessStatus] = field(default_factory=list)
    """Only the workers that are alive."""
    stopped: bool = False

    @property
    def version(self) -> str | None:
        return self.definition.version if self.definition else None

    @property
    def remote(self) -> bool:
        """Whether the agent runs in its owner's processes, and so needs no worker."""
        return bool(self.definition and self.definition.document.get("remote"))

    @property
    def is_upstream(self) -> bool:
        """Whether the agent stands for an MCP server behind the gateway."""
        return bool(self.definition and "gateway" in self.definition.document)

    @property
    def outdated(self) -> int:
        """How many live workers have another version than the one published last."""
        return sum(worker.agents[self.name] != self.version for worker in self.workers)

    @property
    def status(self) -> str:
        if self.stopped:
            return "stopped"
        if not (self.workers or self.remote):
            return "no_worker" if self.backlog.counts["queued"] else "offline"
        return next((busy for busy in ("running", "queued") if self.backlog.counts[busy]), "idle")


def members(actor: Actor) -> list[ProcessStatus]:
    """The processes, live ones first, with only the agents and tasks that the actor may see."""
    if not actor.agents(May.SEE):
        return []
    held = defaultdict(list)
    tasks = Task.objects.filter(agent_filter(actor.agents(May.SEE))).exclude(worker=None)
    for id, agent, worker, since in tasks.values_list("id", "agent", "worker", "status_at"):
        held[str(worker).partition(".")[0]].append(RunningTask(id, agent, str(worker), since))
    now, found = clock.now(), []
    for row in Process.objects.order_by("-kind", "host", "pid"):
        agents = {a: row.versions.get(a, "") for a in row.agents if actor.may(May.SEE, a)}
        if agents or row.kind == "watchdog":
            silent_since = None if row.alive_until > now else row.seen_at or row.alive_until
            about = (row.id, row.kind, row.host, row.pid, row.release, row.capacity, row.started_at)
            own = sorted(held[row.id], key=lambda task: (task.since, task.id))
            found.append(ProcessStatus(*about, silent_since, agents, own))
    return sorted(found, key=lambda member: member.silent_since is not None)


def agents(actor: Actor, processes: list[ProcessStatus]) -> list[AgentStatus]:
    """The agents that are published or have unfinished tasks. `processes` is from `members`."""
    seen = actor.agents(May.SEE)
    rows = Agent.objects.exclude(definition=None).select_related("definition")
    found = {
        row.name: AgentStatus(
            row.name,
            row.definition,
            row.concurrency,
            row.tools,
            topics={topic: Backlog() for topic in row.topics},
        )
        for row in (rows if EVERY_AGENT in seen else rows.filter(name__in=seen))
    }
    # A task whose timer has run out keeps its status until it is claimed, but it is in the queue.
    ready = Q(ready_at__lte=clock.now())
    status = Case(When(ready, then=Value("queued")), default="status", output_field=TextField())
    unfinished = Task.objects.filter(agent_filter(seen), status__in=UNFINISHED)
    groups = unfinished.values_list("agent", KT("origin__topic"), status)
    counted = groups.annotate(n=Count("*"), due=Min("ready_at", filter=ready), at=Min("created_at"))
    for name, topic, *tasks in counted:
        agent = found.setdefault(name, AgentStatus(name))
        agent.backlog.add(*tasks)
        if topic:
            agent.topics.setdefault(topic, Backlog()).add(*tasks)
    alive = [process for process in processes if process.silent_since is None]
    halted = {stop.agent for stop in emergency.visible(actor) if stop.tool is None}
    for agent in found.values():
        agent.workers = [process for process in alive if agent.name in process.agents]
        agent.stopped = not halted.isdisjoint((None, agent.name))
    return [found[name] for name in sorted(found)]


def agent(actor: Actor, name: str) -> AgentStatus:
    for found in agents(actor, members(actor)):
        if found.name == name:
            return found
    raise not_found("agent", repr(name[:100]))
