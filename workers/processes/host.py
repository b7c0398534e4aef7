"""A worker as its supervisor sees it. It reaches the ledger through the database."""

import contextlib
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from uuid import UUID

from django.conf import settings

from counterfoil import Unreachable
from counterfoil.supervision import current_task
from counterfoil.supervision.code import DefinitionSummary, ImportedCode
from counterfoil.supervision.host import Host, Loss
from counterfoil.supervision.slot import CurrentJob, JobSlot
from ledger.models import Task
from ledger.store import database
from ledger.store.queries.leases import renew
from workers import broker
from workers.engine.running import leases
from workers.engine.running.held_outcomes import HeldOutcome
from workers.models import Process
from workers.names import catalog
from workers.processes import child
from workers.processes.embedded_database import is_embedded_database


@contextlib.contextmanager
def _reconnecting() -> Iterator[None]:
    try:
        yield
    except database.Unreachable as error:
        database.reconnect()
        raise Unreachable("The database cannot be reached.") from error


class WorkerHost(Host):
    kind = "worker"
    log = logging.getLogger(__name__)

    def __init__(self, process: Process, import_apps: Callable[[], None]) -> None:
        self._process, self._import_apps, self.id = process, import_apps, process.id
        self.lease_seconds = settings.LEASE_SECONDS
        self.heartbeat_seconds = settings.HEARTBEAT_SECONDS
        broker.preload()

    def import_apps(self) -> None:
        self._import_apps()

    def serve(self, slots: list[JobSlot]) -> None:
        child.serve(slots)

    def before_fork(self) -> None:
        database.reconnect()  # A connection must never be shared with a child.

    def publish(self, code: ImportedCode) -> None:
        catalog.publish(self._process, code.agents, code.tools)

    @_reconnecting()
    def introduce(self, definition: DefinitionSummary) -> None:
        catalog.introduce(self.id, definition.document())

    @_reconnecting()
    def beat(self, held: Mapping[str, CurrentJob], *, serving: bool) -> None:
        renew({worker: job.task for worker, job in held.items()})
        if serving:
            self._process.beat()

    @_reconnecting()
    def poll(self, running: Collection[UUID]) -> set[UUID]:
        return set(Task.objects.filter(id__in=running, ended="killed").values_list("id", flat=True))

    @_reconnecting()
    def has_missed_work(self, code: ImportedCode, seconds: float) -> bool:
        versions = {name: agent.state_version for name, agent in code.agents.items()}
        return leases.neglected(versions, seconds)

    def record_outcome(self, worker: str, outcome: bytes, *, wait: bool) -> bool:
        held = HeldOutcome.from_bytes(outcome)
        with self._recording(held.task, "A tool's outcome in task %s could not be recorded."):
            return held.commit_for(worker, wait=wait)
        return True  # It was logged, and another try would fail in the same way.

    def record_loss(self, loss: Loss) -> None:
        with self._recording(loss.job.task, "The loss of task %s's worker could not be recorded."):
            leases.record_loss(self.id, loss)

    @contextlib.contextmanager
    def _recording(self, task: UUID, failure: str) -> Iterator[None]:
        """Try again after an outage, but let no other fault of one task stop the supervisor."""
        try:
            with _reconnecting():
                yield
        except Unreachable:
            raise
        except Exception:
            with current_task.for_task(task):
                self.log.exception(failure, task)

    @_reconnecting()
    def leave(self) -> None:
        self._process.delete()

    def is_another_part(self, pid: int) -> bool:
        return is_embedded_database(pid)
