"""How each worker's connection to an upstream is doing. It is only shown, and grants nothing."""

from datetime import timedelta
from typing import Literal

from django.db.models import QuerySet

from ledger.store import clock
from ledger.store.database import query
from workers.models import Process, UpstreamStatus

State = Literal["starting", "ready", "down"]


def save(
    worker: str, agent: str, transport: str, state: State, detail: str, pid: int | None
) -> None:
    now = clock.now()
    fields = {"transport": transport, "state": state, "detail": detail, "pid": pid, "since": now}
    UpstreamStatus.objects.update_or_create(agent=agent, worker=worker, defaults=fields)


def forget_dead_workers() -> None:
    """A worker that is still starting has no row of its own yet, so recent rows stay."""
    old = UpstreamStatus.objects.filter(since__lt=clock.now() - timedelta(days=1))
    old.exclude(worker__in=Process.objects.values("id")).delete()


def of_live_workers() -> QuerySet[UpstreamStatus]:
    rows = UpstreamStatus.objects.filter(worker__in=Process.alive("worker").values("id"))
    return rows.order_by("agent", "worker")


def has_worker(agent: str) -> bool:
    """Whether a live worker has the upstream. Every call asks this, so it avoids the ORM."""
    sql = """SELECT FROM workers_process
              WHERE kind = 'worker' AND alive_until > %(now)s AND agents ? %(agent)s LIMIT 1"""
    return bool(query(sql, {"now": clock.now(), "agent": agent}))
