"""All that the generator needs of the engine's internals. Import it once Django is loaded."""

import functools
from collections.abc import Callable, Iterator
from uuid import UUID

from counterfoil._definitions.decorators import agents, tools
from counterfoil.supervision.deadlines import Supervision
from ledger.format.state import TaskState
from ledger.store import writer
from workers.engine.replay.history import History
from workers.engine.running import leases, session, task_runner
from workers.engine.running.task_lease import TaskLease
from workers.models import Process
from workers.names import catalog
from workers.watchdog import duties

WATCHDOG = "watchdog:programs"


def publish() -> None:
    catalog.publish(Process.this("worker"), agents, tools)


def claims(worker: str) -> Iterator[TaskState]:
    """Claim each task that is ready, or becomes so meanwhile, once."""
    claimer, taken = leases.Claimer(worker, agents), []
    while task := claimer.claim(taken, lambda task: None):
        taken.append(task.id)
        yield task


def run(task: TaskState, may_stop: Callable[[], bool]) -> None:
    """Run a claimed task. If `may_stop`, the worker shuts down once it has recorded anything."""
    history = History(task.id, task)

    class Watch(Supervision):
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
