"""Runs each duty in a thread and on a connection of its own, so that none can stall another."""

import contextlib
import functools
import logging
import signal
import threading
import time
from collections.abc import Callable, Mapping
from datetime import timedelta

from django.conf import settings

from approvals import stops
from ledger import clock, writer
from ledger.database import Unreachable, reconnect
from workers import duties
from workers.broker import Waker
from workers.models import Process
from workers.processes.bad_rows import BadRows

log = logging.getLogger(__name__)

EVERY = 0.25
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def perform(duty: duties.Duty, actor: str, bad: BadRows) -> None:
    for task, intent, detail in duty.candidates(bad.tasks()):
        try:
            decide = functools.partial(duty.act, intent, detail)
            writer.append(writer.FromTables(task, intent), actor, decide)
        except Unreachable:
            raise
        except Exception:
            bad.set_aside(task)


def run(more: Mapping[str, Callable[[], None]]) -> None:
    """`more` has further duties, by name, from the layers above this one."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    process, wake = Process.this("watchdog"), Waker()
    writer.on_ready.append(wake)

    def wake_workers() -> None:
        for agent, children in duties.ready_work().items():
            wake(agent, children)

    def beat() -> None:
        process.beat()
        Process.objects.filter(alive_until__lt=clock.now() - timedelta(days=1)).delete()

    for duty in duties.DUTIES:
        _repeat(duty.name, functools.partial(perform, duty, process.id, BadRows()), EVERY)
    for name, work in more.items():
        _repeat(name, work, EVERY)
    _repeat("trips", functools.partial(stops.trip_all_due, process.id), 1)
    _repeat("wake-ups", wake_workers, EVERY)
    _repeat("heartbeat", beat, settings.HEARTBEAT_SECONDS)
    log.info("The watchdog is running.")
    signal.sigwait(STOP_SIGNALS)
    with contextlib.suppress(*Unreachable):
        Process.objects.filter(id=process.id).delete()


def _repeat(name: str, work: Callable[[], None], every: float) -> None:
    def loop() -> None:
        reachable = True
        while True:
            try:
                work()
                reachable = True
            except Unreachable:
                if reachable:
                    log.warning("Duty %s cannot reach the database, and will keep trying.", name)
                reachable = False
                reconnect()
            except Exception:
                log.exception("Duty %s failed, and will run again.", name)
                time.sleep(5)
            time.sleep(every)

    threading.Thread(target=loop, name=name, daemon=True).start()
