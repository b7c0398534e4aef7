"""Runs each duty in a thread of its own, so that none can stall another.

One query each tick tells which duties have anything to do, so an idle watchdog costs little.
"""

import contextlib
import functools
import logging
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from datetime import timedelta

from django.conf import settings

from approvals.stops import emergency
from ledger.store import clock, writer
from ledger.store.database import Unreachable, reconnect, release_connection, use_pool
from workers.bad_rows import BadRows
from workers.broker import Waker
from workers.health import rollups
from workers.models import Process
from workers.schedules import ticking
from workers.watchdog import duties, lost_wake_ups

log = logging.getLogger(__name__)

EVERY = 0.25
AT_LEAST_EVERY = 2.0
DutyFunction = Callable[[], bool | None]
"""It returns True to be run again at the next tick."""

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def perform(duty: duties.Duty, actor: str, bad: BadRows) -> bool:
    """True if it found anything to do."""
    candidates = duty.candidates(bad.tasks())
    for task, intent, detail in candidates:
        try:
            decide = functools.partial(duty.act, intent, detail)
            writer.append(writer.FromTables(task, intent), actor, decide)
        except Unreachable:
            raise
        except Exception:
            bad.set_aside(task)
    return bool(candidates)


def run(more: Mapping[str, DutyFunction]) -> None:
    """`more` has further duties, by name, from the layers above. They run after new events."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    use_pool(100)  # More than there are duties, so that none waits for another.
    process, wake = Process.this("watchdog"), Waker()
    writer.on_ready.append(wake)

    def wake_workers() -> None:
        for agent, children in duties.ready_work().items():
            wake(agent, children)

    def beat() -> None:
        process.beat()
        Process.objects.filter(alive_until__lt=clock.now() - timedelta(days=1)).delete()

    due = {
        duty.name: _repeat(duty.name, functools.partial(perform, duty, process.id, BadRows()), None)
        for duty in duties.DUTIES
    }
    others = dict(more, trips=lambda: emergency.trip_all_due(process.id))
    after_news = [_repeat(name, work, AT_LEAST_EVERY) for name, work in others.items()]
    due[duties.READY] = _repeat("wake-ups", wake_workers, None)
    start_due = functools.partial(ticking.start_due, process.id, BadRows())
    due[duties.SCHEDULES] = _repeat("schedules", start_due, None)
    due[duties.FIGURES] = _repeat("figures", rollups.advance, None)
    sweep = lost_wake_ups.WaitSweep(
        functools.partial(perform, lost_wake_ups.DUTY, process.id, BadRows())
    )
    _repeat(lost_wake_ups.DUTY.name, sweep, AT_LEAST_EVERY)
    latest = deque([0, 0], maxlen=2)  # An event is counted a moment before it is committed.

    def look() -> None:
        events, names = duties.look()
        for bell in (*(due[name] for name in names), *(after_news if events != latest[0] else ())):
            bell.set()
        latest.append(events)

    _repeat("look", look, EVERY, keep_connection=True)  # Each other would plan it anew.
    _repeat("heartbeat", beat, settings.HEARTBEAT_SECONDS)
    log.info("The watchdog is running.")
    signal.sigwait(STOP_SIGNALS)
    with contextlib.suppress(*Unreachable):
        Process.objects.filter(id=process.id).delete()


def _repeat(
    name: str, work: DutyFunction, every: float | None, *, keep_connection: bool = False
) -> threading.Event:
    """It runs again after `every` seconds, or when the event that is returned is set."""
    bell = threading.Event()

    def loop() -> None:
        reachable = True
        while True:
            again = False
            try:
                again, reachable = bool(work()), True
            except Unreachable:
                if reachable:
                    log.warning("Duty %s cannot reach the database, and will keep trying.", name)
                reachable = False
                reconnect()
            except Exception:
                log.exception("Duty %s failed, and will run again.", name)
                time.sleep(5)
            if not keep_connection:
                release_connection()
            bell.wait(EVERY if again else every)
            bell.clear()

    threading.Thread(target=loop, name=name, daemon=True).start()
    return bell
