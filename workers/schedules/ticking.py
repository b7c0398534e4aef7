"""Turns due ticks into tasks, once each however many watchdogs run.

A tick's task and the schedule's move to its next tick are one commit, made under the lock on the
schedule's row. The task's id derives from the tick too, so a row set back repeats nothing. Nor
does moving the row's `next_at` start a task at another time: see `_align`.
"""

import logging
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any
from uuid import UUID, uuid5

from counterfoil import codec
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import authorised, cases, clock, system_chain, writer
from ledger.store.database import brief_transaction
from workers.engine.tasks import creation
from workers.models import Schedule
from workers.schedules import cron, inputs

log = logging.getLogger(__name__)

GRACE = timedelta(minutes=5)
"""With missed=skip, how late a tick may still start."""
MOST_MADE_UP = 100
_AT_ONCE = 10_000


def tick(id: UUID, actor: str, now: datetime) -> None:
    """Start or skip the due ticks of one schedule, unless another watchdog is doing so."""
    with brief_transaction():
        rows = Schedule.objects.select_for_update(skip_locked=True)
        if not (schedule := rows.filter(id=id, next_at__lte=now).first()):
            return
        try:
            input = inputs.require_input(schedule)
            # The tag shows that the row was once valid, and the system chain that it still is.
            state = system_chain.current()
            is_live = authorised.schedule(schedule, state)
            if not is_live or state.schedules[id].input != inputs.fingerprint(schedule, input):
                message = f"Schedule {schedule.name} was set back in the database. Remove it."
                raise Conflict("schedule_damaged", message)
        except Conflict as damage:
            log.warning("%s", damage)
            schedule.next_at = None
            writer.record(actor, f.SchedulePaused(**schedule.about, damaged=True))
        else:
            _align(schedule, state.ticks_from.get(id))
            _advance(schedule, input, actor, now)
        schedule.save()


def pass_over_missed(actor: str) -> None:
    """Skip the due ticks after a restore, since nobody knows which of them have run."""
    now = clock.now()
    with brief_transaction():
        for schedule in list(Schedule.objects.select_for_update().filter(next_at__lte=now)):
            while due := _due(schedule, now):
                _skip(schedule, actor, "restore", due)
            schedule.save()


def _align(schedule: Schedule, not_before: datetime | None) -> None:
    """Move `next_at` back to a true tick, and past any that were skipped or fell in a pause.

    It is out of place only if the row was altered, or the rules of the time zone have changed.
    """
    assert schedule.next_at
    schedule.next_at = cron.latest_tick(schedule.cron, schedule.zone, schedule.next_at)
    if not_before and schedule.next_at < not_before:
        _move_past(schedule, not_before - timedelta(seconds=1))


def _advance(schedule: Schedule, input: dict[str, Any], actor: str, now: datetime) -> None:
    if schedule.overlap == "wait" and _is_busy(schedule):
        return
    if not (due := _due(schedule, now)):
        return
    if len(due) == _AT_ONCE:  # The next round takes up the rest of a long outage.
        _skip(schedule, actor, "missed", due[:-MOST_MADE_UP])
        return
    wanted = due[-MOST_MADE_UP:] if schedule.missed == "all" else due[-1:]
    if schedule.missed == "skip" and now - due[-1] > GRACE:
        wanted = []
    _skip(schedule, actor, "missed", due[: len(due) - len(wanted)])
    if schedule.overlap == "skip" and _is_busy(schedule):
        _skip(schedule, actor, "overlap", wanted)
        return
    for moment in wanted[:1] if schedule.overlap == "wait" else wanted:
        _start(schedule, input, moment)


def _due(schedule: Schedule, now: datetime) -> list[datetime]:
    if schedule.next_at is None or schedule.next_at > now:
        return []
    later = cron.ticks(schedule.cron, schedule.zone, schedule.next_at)
    return [schedule.next_at, *islice(takewhile(now.__ge__, later), _AT_ONCE - 1)]


def _is_busy(schedule: Schedule) -> bool:
    last = schedule.last_task
    return last is not None and Task.objects.filter(id=last, ended=None).exists()


def _skip(schedule: Schedule, actor: str, why: f.SkipReason, ticks: list[datetime]) -> None:
    if ticks:
        span: dict[str, Any] = {"count": len(ticks), "first": ticks[0], "last": ticks[-1]}
        writer.record(actor, f.TicksSkipped(**schedule.about, why=why, **span))
        schedule.skipped += len(ticks)
        schedule.skipping_since = schedule.skipping_since if schedule.skipping else ticks[0]
        schedule.skipping += len(ticks)
        schedule.skipped_at, schedule.skipped_for = ticks[-1], why
        _move_past(schedule, ticks[-1])


def _start(schedule: Schedule, input: dict[str, Any], moment: datetime) -> None:
    """The input is not checked here. If newer code cannot take it, the task fails visibly."""
    agent = creation.definition(schedule.agent)
    task = uuid5(schedule.id, str(int(moment.timestamp())))
    case = {"title": f"{schedule.name}, {cron.on_the_clock(moment, schedule.zone)}"}
    if not Task.objects.filter(id=task).exists():
        creation.create(
            task,
            schedule.actor,
            agent,
            codec.encode(inputs.for_tick(agent, input, moment)),
            lambda draft: cases.change(draft, case),
            requesters=tuple(schedule.authors),
            tick=moment,
        )
        schedule.started += 1
        schedule.recent = [str(task), *schedule.recent][:10]
    schedule.last_task, schedule.skipping = task, 0
    _move_past(schedule, moment)


def _move_past(schedule: Schedule, moment: datetime) -> None:
    schedule.next_at = next(cron.ticks(schedule.cron, schedule.zone, moment))
