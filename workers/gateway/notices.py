"""Tells the web server when a held call is worth looking at again.

A worker sends a notice through PostgreSQL as soon as a call has its outcome. One thread in each web
process listens for those. It also polls the held tasks, so a lost notice only delays the answer.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

import psycopg
from django.conf import settings

from ledger.models import Task
from ledger.store.database import Unreachable, query, reconnect, release_connection

log = logging.getLogger(__name__)

CHANNEL = "counterfoil_gateway"
POLL_EVERY = 0.25
_REMEMBERED = 1000


def send(task: str) -> None:
    with contextlib.suppress(*Unreachable):
        query(f"SELECT FROM pg_notify('{CHANNEL}', %(task)s)", {"task": task})
    release_connection()


@dataclass(frozen=True, eq=False)
class _Watch:
    task: UUID
    seen: int
    until: float
    wake: Callable[[], None]


class Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watches: set[_Watch] = set()
        self._recent: dict[str, None] = {}
        """The latest notices, since one may come before its watch has begun."""
        threading.Thread(target=self._run, name="held calls", daemon=True).start()

    def watch(self, task: UUID, seen: int, until: float, wake: Callable[[], None]) -> None:
        """Call `wake` once: at `until`, or when a task that is not running has passed `seen`."""
        with self._lock:
            if is_early := str(task) not in self._recent:
                self._watches.add(_Watch(task, seen, until, wake))
            self._recent.pop(str(task), None)
        if not is_early:
            wake()

    def _run(self) -> None:
        while True:
            try:
                with psycopg.connect(settings.DATABASE_CONNINFO, autocommit=True) as listener:
                    listener.execute(f"LISTEN {CHANNEL}")
                    while True:
                        for notice in listener.notifies(timeout=POLL_EVERY):
                            self._heard(notice.payload)
                        self._poll()
            except Exception as error:
                if not isinstance(error, psycopg.Error):
                    log.exception("The watch on held calls failed.")
                time.sleep(POLL_EVERY)
                self._poll()

    def _heard(self, task: str) -> None:
        with self._lock:
            self._recent[task] = None
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]
        self._wake(lambda watch: str(watch.task) == task)

    def _poll(self) -> None:
        with self._lock:
            tasks = {watch.task for watch in self._watches}
        at_rest: dict[UUID, int] = {}
        try:
            if tasks:
                rows = Task.objects.filter(id__in=tasks).exclude(status="running")
                at_rest = dict(rows.values_list("id", "seq"))
        except Exception:  # Whatever is wrong with the database, each hold must still end.
            reconnect()
        now = time.monotonic()
        self._wake(lambda watch: watch.until <= now or at_rest.get(watch.task, 0) > watch.seen)

    def _wake(self, is_due: Callable[[_Watch], bool]) -> None:
        with self._lock:
            due = set(filter(is_due, self._watches))
            self._watches -= due
        for watch in due:
            watch.wake()


_starting = threading.Lock()
_start = functools.cache(Watcher)


def watcher() -> Watcher:
    """This process's watcher. Call it only after the web server has forked."""
    with _starting:
        return _start()
