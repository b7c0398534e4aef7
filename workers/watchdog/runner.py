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
from ledger.store.queries import watchdog as queries
from workers.bad_rows import BadRows
from workers.broker import Waker
from workers.engine.tasks import outlines
from workers.health import rollups
from workers.models import Process
from workers.register import keeping
from workers.search import word_index
from workers.watchdog import duties

log = logging.getLogger(__name__)

EVERY = 0.25
AT_LEAST_EVERY = 2.0
DutyFunction = Callable[[], bool | None]
"""A duty returns True to be run again at the next tick."""

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def run(more: Mapping[str, DutyFunction]) -> None:
    """`more` has the duties of the layers above, by name. They run after new events."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    use_pool(100)  # More than there are duties, so that none waits for another.
    process, wake = Process.this("watchdog"), Waker()
    writer.on_ready.append(wake)

    def wake_workers() -> None:
        for agent, children in queries.ready_work(clock.now()).items():
            wake(agent, children)

    def beat() -> None:
        process.beat()
        Process.objects.filter(alive_until__lt=clock.now() - timedelta(days=1)).delete()

    triggers = {
        duty.name: _repeat(duty.name, functools.partial(duty.perform, process.id, BadRows()), None)
        for duty in duties.DUTIES
    }
    others = dict(more, trips=lambda: emergency.trip_all_due(process.id))
    after_events = [_repeat(name, work, AT_LEAST_EVERY) for name, work in others.items()]
    triggers[queries.READY] = _repeat("wake-ups", wake_workers, None)
    start_scheduled = functools.partial(duties.start_scheduled, process.id, BadRows())
    triggers[queries.SCHEDULES] = _repeat("schedules", start_scheduled, None)
    triggers[queries.FIGURES] = _repeat("figures", rollups.advance, None)
    triggers[queries.WORDS] = _repeat("word index", word_index.advance, None)
    triggers[queries.REGISTER] = _repeat("register", keeping.advance, None)
    _repeat("outlines", outlines.advance, AT_LEAST_EVERY)
    _repeat(queries.LOST_WAKE_UPS, duties.WaitSweep(process.id).run_if_due, AT_LEAST_EVERY)
    # The counter rises just before an event commits, so each rise triggers two rounds.
    counts = deque([0, 0], maxlen=2)

    def look() -> None:
        count, names = duties.look()
        for name in names:
            triggers[name].set()
        if count != counts[0]:
            for trigger in after_events:
                trigger.set()
        counts.append(count)

    _repeat("look", look, EVERY, keep_connection=True)  # Another would plan the query again.
    _repeat("heartbeat", beat, settings.HEARTBEAT_SECONDS)
    log.info("The watchdog is running.")
    signal.sigwait(STOP_SIGNALS)
    with contextlib.suppress(*Unreachable):
        Process.objects.filter(id=process.id).delete()


def _repeat(
    name: str, work: DutyFunction, every: float | None, *, keep_connection: bool = False
) -> threading.Event:
    """Run `work` in a thread: now, every `every` seconds, and when the returned event is set."""
    trigger = threading.Event()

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
            trigger.wait(EVERY if again else every)
            trigger.clear()

    threading.Thread(target=loop, name=name, daemon=True).start()
    return trigger
