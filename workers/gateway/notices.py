"""The notices by which the web server and the gateway's worker tell each other of a call.

A caller is waiting, so they go by PostgreSQL's NOTIFY, which is much quicker than the broker. The
web server says that an upstream has a new call, and the worker that a call has its outcome. A lost
notice only delays the answer, since the watchdog wakes workers too, and held calls are polled.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from uuid import UUID

import psycopg
from django.conf import settings

from ledger.models import Task
from ledger.store.database import Unreachable, query, reconnect

log = logging.getLogger(__name__)

_CALLS, _OUTCOMES = "counterfoil_gateway_calls", "counterfoil_gateway_outcomes"
POLL_EVERY = 0.25
_REMEMBERED = 1000


def announce_call(upstream: str) -> None:
    _notify(_CALLS, upstream)


def announce_outcome(task: UUID) -> None:
    _notify(_OUTCOMES, str(task))


def _notify(channel: str, text: str) -> None:
    with contextlib.suppress(*Unreachable):
        query(f"SELECT FROM pg_notify('{channel}', %(text)s)", {"text": text})


def wake_on_calls(
    upstreams: Collection[str], wake: Callable[[], None], look: Callable[[], None]
) -> None:
    """Call `wake` for each new call of these upstreams, and `look` if one may have been missed."""

    def heard(upstream: str) -> None:
        if upstream in upstreams:
            wake()

    listen = functools.partial(_listen, _CALLS, heard, look, every=None)
    threading.Thread(target=listen, name="new calls", daemon=True).start()


def _listen(
    channel: str, heard: Callable[[str], None], look: Callable[[], None], every: float | None
) -> None:
    """Pass on each notice. Call `look` this often, and whenever one may have been lost."""
    while True:
        try:
            with psycopg.connect(settings.DATABASE_CONNINFO, autocommit=True) as listener:
                listener.execute(f"LISTEN {channel}")
                while True:
                    look()
                    for notice in listener.notifies(timeout=every):
                        heard(notice.payload)
        except Exception as error:
            if not isinstance(error, psycopg.Error):
                log.exception("Listening on %s failed.", channel)
            time.sleep(POLL_EVERY)
            look()


@dataclass(frozen=True, eq=False)
class _Watch:
    task: UUID
    seen: int
    until: float
    wake: Callable[[], None]


class Watcher:
    """Tells a web process when a held call is worth looking at again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watches: set[_Watch] = set()
        self._recent: dict[str, None] = {}
        """The latest notices, since one may come before its watch has begun."""
        listen = functools.partial(_listen, _OUTCOMES, self._heard, self._poll, POLL_EVERY)
        threading.Thread(target=listen, name="held calls", daemon=True).start()

    def watch(self, task: UUID, seen: int, until: float, wake: Callable[[], None]) -> None:
        """Call `wake` once: at `until`, or when a task that is not running has passed `seen`."""
        with self._lock:
            if is_early := str(task) not in self._recent:
                self._watches.add(_Watch(task, seen, until, wake))
            self._recent.pop(str(task), None)
        if not is_early:
            wake()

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
