"""Workers, agents and their backlogs as they are now, and as one account may see them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from approvals.stops import emergency
from ledger.access.actors import EVERY_AGENT, Actor, May, agent_filter
from ledger.errors import not_found
from ledger.format.state import UNFINISHED
from ledger.models import Agent, Definition, Task
from ledger.store import clock
from ledger.store.database import query
from workers.models import Process

# A task whose timer has run out keeps its status until it is claimed, but it is in the queue.
_BACKLOGS = f"""
SELECT agent, origin->>'topic', CASE WHEN ready_at <= %(now)s THEN 'queued' ELSE status END,
       count(*), min(ready_at) FILTER (WHERE ready_at <= %(now)s), min(created_at)
  FROM ledger_task
 WHERE status IN {UNFINISHED} AND (%(every)s OR agent = ANY(%(agents)s::text[])) GROUP BY 1, 2, 3
"""


@dataclass
class Backlog:
    """Unfinished tasks."""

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
    """A worker or a watchdog. One that stopped cleanly is gone, and a silent one stays a day."""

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


@dataclass
class AgentStatus:
    name: str
    definition: Definition | None = None
    concurrency: int | None = None
    tools: dict[str, str] = field(default_factory=dict)
    backlog: Backlog = field(default_factory=Backlog)
    topics: dict[str, Backlog] = field(default_factory=dict)
    workers: list[ProcessStatus] = field(default_factory=list)
    """The live ones."""
    stopped: bool = False

    @property
    def version(self) -> str | None:
        return self.definition.version if self.definition else None

    @property
    def remote(self) -> bool:
        """It runs in its owner's processes, so it needs no worker."""
        return bool(self.definition and self.definition.document.get("remote"))

    @property
    def outdated(self) -> int:
        """Live workers with another version than the one published last."""
        return sum(worker.agents[self.name] != self.version for worker in self.workers)

    @property
    def status(self) -> str:
        if self.stopped:
            return "stopped"
        if not (self.workers or self.remote):
            return "no_worker" if self.backlog.counts["queued"] else "offline"
        return next((busy for busy in ("running", "queued") if self.backlog.counts[busy]), "idle")


def members(actor: Actor) -> list[ProcessStatus]:
    """Live ones first. Of a worker, an account sees only the agents and tasks that are its own."""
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
    """Those that are published or have unfinished tasks, by name. `crew` is from `members`."""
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
    wanted = {"now": clock.now(), "every": EVERY_AGENT in seen, "agents": list(seen)}
    for name, topic, *tasks in query(_BACKLOGS, wanted):
        agent = found.setdefault(name, AgentStatus(name))
        agent.backlog.add(*tasks)
        if topic:
            agent.topics.setdefault(topic, Backlog()).add(*tasks)
    for member in processes:
        for name in member.agents.keys() & found.keys() if member.silent_since is None else ():
            found[name].workers.append(member)
    halted = {stop.agent for stop in emergency.visible(actor) if stop.tool is None}
    for agent in found.values():
        agent.stopped = not halted.isdisjoint((None, agent.name))
    return [found[name] for name in sorted(found)]


def agent(actor: Actor, name: str) -> AgentStatus:
    for found in agents(actor, members(actor)):
        if found.name == name:
            return found
    raise not_found("agent", repr(name[:100]))
