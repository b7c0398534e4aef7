"""All that the generator needs of the engine's internals. Import it once Django is loaded."""

import functools
import os
from collections.abc import Callable
from uuid import UUID

from counterfoil._definitions.decorators import agents, tools
from counterfoil.supervision.deadlines import Supervision
from counterfoil.supervision.outcome_boxes import OutcomeBox, OutcomeWatch
from ledger.format.state import TaskState
from ledger.store import writer
from workers.engine.replay.history import History
from workers.engine.running import leases, session, task_runner
from workers.engine.running.task_lease import TaskLease
from workers.models import Process
from workers.names import catalog
from workers.watchdog import duties

WATCHDOG = "watchdog:programs"
_watch = functools.cache(OutcomeWatch)


def publish() -> None:
    catalog.publish(Process.this("worker"), agents, tools)


def run_each(begin: Callable[[UUID], Callable[[], bool]]) -> None:
    """Run each task that is ready, or becomes so meanwhile, once.

    `begin` is given the task's root, and returns `may_stop`. While that is true, the worker shuts
    down once it has recorded anything.
    """
    claimer, taken = leases.Claimer(f"worker:programs.{os.getpid()}", agents), []
    while task := claimer.claim(taken, lambda task: None):
        taken.append(task.id)
        _run(task, begin(task.lineage[0] if task.lineage else task.id))


def _run(task: TaskState, may_stop: Callable[[], bool]) -> None:
    history = History(task.id, task)

    # Outcomes are held as on a worker. Programs die only inside a tool, when none is held.
    _watch().sleep(0, [])

    class Watch(Supervision):
        outcome_box = OutcomeBox(_watch())

        @property
        def stopping(self) -> bool:
            return may_stop() and history.current().task.seq > task.seq

    session.LONGEST_NAP = 0  # Every wait lets go of the task, so that the clock can be moved.
    task_runner.run(TaskLease(history, task.worker, task.epoch, Watch()), agents, tools)


def record_death(task: UUID, worker: str) -> None:
    """What a supervisor does when its child has died."""
    lose = functools.partial(leases.lose, worker=worker, cause="worker_died", stopped=True)
    writer.append(writer.FromTables(task), WATCHDOG, lose)


def watch() -> None:
    """Do the watchdog's duties until none has anything to add."""
    before = None
    while (found := duties.look())[0] != before:
        before, names = found
        for duty in (duty for duty in duties.DUTIES if duty.name in names):
            for task, intent, detail in duty.candidates([]):
                act = functools.partial(duty.act, intent, detail)
                writer.append(writer.FromTables(task, intent), WATCHDOG, act)
