"""What a supervisor needs from the worker or the runner that it belongs to."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol
from uuid import UUID

from counterfoil.supervision.code import DefinitionSummary, ImportedCode
from counterfoil.supervision.slot import CurrentJob, JobSlot

LossCause = Literal["worker_died", "worker_failed", "shutdown", "timeout", "killed"]


@dataclass(frozen=True)
class Loss:
    """A job whose process has died."""

    worker: str
    job: CurrentJob
    cause: LossCause
    stopped: bool
    """Whether everything that the process started is known to have ended too."""


class Host(Protocol):
    """A method that cannot reach the ledger raises `cf.Unreachable`, and is called again later.

    One that raises `StartupError` makes the supervisor stop, and exit with that message.
    """

    kind: str
    """What messages call it: "worker" or "runner"."""
    id: str
    log: logging.Logger
    lease_seconds: float
    heartbeat_seconds: float

    # In a child

    def import_apps(self) -> None:
        """Import the agents' modules, or raise a `StartupError` that says why not."""

    def serve(self, slots: list[JobSlot]) -> None:
        """Run jobs, with one thread for each slot, until the supervisor ends the process."""

    # In the supervisor

    def before_fork(self) -> None: ...

    def publish(self, code: ImportedCode) -> None: ...

    def introduce(self, definition: DefinitionSummary) -> None:
        """Record another version of a definition that is already published."""

    def beat(self, held: Mapping[str, CurrentJob], *, serving: bool) -> None:
        """Renew each worker's lease. If a child is `serving`, also say that this host is alive."""

    def poll(self, running: Collection[UUID]) -> set[UUID]:
        """Return those of the running tasks that were killed. It is called twice a second."""

    def has_missed_work(self, code: ImportedCode, seconds: float) -> bool:
        """Whether work has been ready for that long, and no child was woken for it."""

    def record_outcome(self, worker: str, outcome: bytes, *, wait: bool) -> bool:
        """Record what a child left in its `OutcomeBox`, unless it has done so itself.

        Without `wait`, do nothing and return False while another commit of the task is under way.
        """

    def record_loss(self, loss: Loss) -> None: ...

    def leave(self) -> None:
        """Say that this host has stopped."""

    def is_another_part(self, pid: int) -> bool:
        """Whether an orphan came from the host itself, and not from an agent's code."""
