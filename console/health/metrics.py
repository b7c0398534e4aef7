"""/metrics, for Prometheus. All of it is read from the database, so any web server has the same."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, cast

from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from rest_framework.exceptions import APIException

from console.http.api import problems
from console.http.api.authentication import BearerToken
from ledger.access.actors import Actor, May
from ledger.errors import Refusal
from ledger.format.events import Damaged
from ledger.format.state import UNFINISHED
from ledger.sealing import alarms, sealer
from ledger.store import clock
from workers.fleet import overview
from workers.health import reports, rollups
from workers.health.figures import FIGURES, Sums
from workers.schedules import managing

_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_WINDOWS = ("1h", "24h")

_COUNTS = {
    "tasks_completed": ("completed", "Tasks that completed."),
    "tasks_failed": ("failed", "Tasks that failed."),
    "tasks_cancelled": ("cancelled", "Tasks that were cancelled."),
    "tasks_killed": ("killed", "Tasks that were killed."),
    "runs": ("runs", "Times that a worker took a task up."),
    "crashes": ("crashes", "Runs whose worker died, failed or fell silent."),
    "recoveries": ("recoveries", "Recoveries from a crash or a call in doubt."),
    "attempts": ("tries", "Attempts at tools, steps and model calls."),
    "retries": ("retries", "Attempts that were not a call's first."),
    "key_hits": ("key_hits", "Keyed calls that got an earlier call's result."),
    "key_misses": ("key_misses", "Keyed calls that made an intent."),
    "approvals_ended": ("approvals", "Requests that were decided or expired."),
}
_AMOUNTS = {
    "completion_seconds": ("completed", 1000, "Time from creation to completion."),
    "recovery_seconds": ("recoveries", 1000, "Time spent recovering."),
    "approval_seconds": ("approvals", 1000, "Time that ended requests waited."),
    "model_cost": ("spend", 10**9, "The recorded cost of model calls."),
    "model_tokens": ("tokens", 1, "Input and output tokens of model calls."),
}


@csrf_exempt
@require_safe
def serve(request: HttpRequest) -> HttpResponse:
    bearer = BearerToken()
    try:
        _, actor = bearer.authenticate(cast(Any, request))
        if not actor.agents(May.SEE):
            actor.require(May.SEE)
        return HttpResponse(generate_latest(_Visible(actor)), _MEDIA_TYPE)
    except (APIException, Refusal, Damaged) as error:
        response = problems.handle(error, {"request": request})
        if response.status_code == 401:
            response["WWW-Authenticate"] = bearer.authenticate_header(cast(Any, request))
        return response


class _Visible(Collector):
    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def collect(self) -> Iterator[Metric]:
        actor = self._actor
        processes = overview.members(actor)
        agents = overview.agents(actor, processes)
        yield from _figures(actor)
        yield from _counters({agent.name: {} for agent in agents} | reports.ever(actor))
        yield from _backlogs(agents)
        due = managing.visible(actor).exclude(next_at=None).values_list("agent", "name", "next_at")
        late = {(agent, name): _age(next_at) for agent, name, next_at in due}
        yield _gauge("schedule_late_seconds", "How late its next tick is.", "agent schedule", late)
        if actor.may(May.SEE):
            yield from _installation(actor, processes)


def _figures(actor: Actor) -> Iterator[Metric]:
    found = {window: reports.report(actor, window).agents for window in _WINDOWS}
    for name, figure in FIGURES.items():
        values = {
            (agent, window): value
            for window, agents in found.items()
            for agent, sums in agents.items()
            if (value := figure.read(sums).value) is not None
        }
        suffix = "_seconds" if figure.unit == "seconds" else ""
        yield _gauge(name + suffix, figure.definition, "agent window", values)


def _counters(ever: Mapping[str, Sums]) -> Iterator[Metric]:
    sources = [(name, measure, 0, 1, about) for name, (measure, about) in _COUNTS.items()]
    sources += [(name, measure, 1, per, about) for name, (measure, per, about) in _AMOUNTS.items()]
    for name, measure, column, per, about in sources:
        family = CounterMetricFamily(f"counterfoil_{name}", about, labels=["agent"])
        for agent, sums in ever.items():
            family.add_metric([agent], sums.get(measure, (0, 0))[column] / per)
        yield family


def _backlogs(agents: list[overview.AgentStatus]) -> Iterator[Metric]:
    counts = {(a.name, s): a.backlog.counts[s] for a in agents for s in UNFINISHED}
    yield _gauge("tasks", "Unfinished tasks.", "agent status", counts)
    ages = {(a.name,): _age(a.backlog.queued_since) for a in agents}
    yield _gauge("queue_age_seconds", "How long the first task in line has waited.", "agent", ages)
    topics = {(a.name, topic): own.total for a in agents for topic, own in a.topics.items()}
    yield _gauge("topic_backlog", "Unfinished tasks from a topic.", "agent topic", topics)
    yield _gauge("workers", "Live workers.", "agent", {(a.name,): len(a.workers) for a in agents})
    stopped = {(a.name,): a.stopped for a in agents}
    yield _gauge("stopped", "1 while an emergency stop covers all its tools.", "agent", stopped)


def _installation(actor: Actor, processes: list[overview.ProcessStatus]) -> Iterator[Metric]:
    lag = round(sealer.lag(), 3)
    yield _gauge("sealing_lag_seconds", "The age of the oldest unsealed event.", "", {(): lag})
    behind = {(): rollups.FOLLOWER.backlog()}
    yield _gauge("figures_behind_events", "Sealed events not yet in the figures.", "", behind)
    watchdogs = sum(member.kind == "watchdog" and not member.silent_since for member in processes)
    yield _gauge("watchdogs", "Live watchdogs.", "", {(): watchdogs})
    if actor.may(May.INSPECT):
        yield _gauge("alarms", "Integrity alarms in force.", "", {(): len(alarms.visible(actor))})


def _gauge(name: str, about: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"counterfoil_{name}", about, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _age(moment: datetime | None) -> float:
    return max(round((clock.now() - moment).total_seconds(), 3), 0) if moment else 0
