"""A runner as its supervisor sees it. It reaches the ledger through the server's API.

Only the supervisor polls, so an idle runner costs the server the same however many children it has.
When a poll finds work, one child is woken through a pipe, and a child that gets work wakes another.
"""

import contextlib
import logging
import os
import socket
import time
from collections.abc import Collection, Mapping
from importlib import metadata
from uuid import UUID, uuid4

from counterfoil._errors import DefinitionError, Error, RequestRefused, Unreachable
from counterfoil._remote.connection import Connection, R
from counterfoil.protocol import runners as r
from counterfoil.serve import _django
from counterfoil.serve._jobs import JobLoop
from counterfoil.serve._publish import as_message
from counterfoil.supervision.code import DefinitionSummary, ImportedCode
from counterfoil.supervision.errors import StartupError
from counterfoil.supervision.host import Host, Loss
from counterfoil.supervision.slot import UNKNOWN_TASK, CurrentJob, JobSlot

REPLY_TIMEOUT = 5.0
"""The supervisor enforces no deadline while it waits for a reply, so it does not wait long."""
PUBLISH_TIMEOUT = 120.0
JOIN_EVERY = 1.0

_FIXES = {
    "invalid_token": "Set COUNTERFOIL_TOKEN to a token from: counterfoil token add ACCOUNT",
    "unknown_route": "This server is too old to have runners. Upgrade it.",
}


class RunnerHost(Host):
    kind = "runner"
    log = logging.getLogger("counterfoil")

    def __init__(self, url: str, token: str, modules: list[str], capacity: int) -> None:
        self._secret_id, self._modules, self._capacity = str(uuid4()), modules, capacity
        if not (token.isascii() and token.isprintable()):
            raise StartupError(f"That is not a token. {_FIXES['invalid_token']}")
        try:
            self._connection = Connection(url, token, 0, timeout=REPLY_TIMEOUT, retry_faults=False)
        except DefinitionError:
            message = "COUNTERFOIL_URL must be the console's address, such as http://127.0.0.1:8000"
            raise StartupError(message) from None
        self._for_publishing = Connection(url, token, 0, timeout=PUBLISH_TIMEOUT)
        # The supervisor never uses this one, so each child inherits it with no socket open.
        self._for_children = Connection(url, token, 0, retry_faults=False)
        self._wake_ups, self._wake_ups_sender = os.pipe()
        os.set_blocking(self._wake_ups_sender, False)
        self._is_reachable = True
        self._process: r.RunnerProcess | None = None
        self._agents: dict[str, int] = {}
        """The state version of each agent that it still serves."""

    def join(self) -> str:
        """Wait for the server, and learn its settings. Returns the installation's hash seed."""
        while True:
            with contextlib.suppress(Unreachable):
                settings = self._send("join", r.RunnerRequest.build(), r.RunnerSettings)
                break
            time.sleep(JOIN_EVERY)
        self.id, self.lease_seconds = settings.id, settings.lease_seconds
        self.heartbeat_seconds = settings.heartbeat_seconds
        return settings.hash_seed

    # In a child

    def import_apps(self) -> None:
        _django.load(self._modules)

    def serve(self, slots: list[JobSlot]) -> None:
        [slot] = slots
        jobs = JobLoop(self._for_children, self._secret_id, slot)
        while True:
            while not slot.stopping and jobs.run_next(taken=self._wake_a_child):
                pass
            os.read(self._wake_ups, 1 << 16)  # All that are waiting mean the same as one.

    def _wake_a_child(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake_ups_sender, b"!")

    # In the supervisor

    def before_fork(self) -> None:
        """Nothing needs closing, since a child never uses the supervisor's connections."""

    def publish(self, code: ImportedCode) -> None:
        self._agents = {name: agent.state_version for name, agent in code.agents.items()}
        self._process = r.RunnerProcess.build(
            host=socket.gethostname(),
            pid=os.getpid(),
            release=_release(),
            capacity=self._capacity,
            agents={name: agent.version for name, agent in code.agents.items()},
            tools={name: str(tool.__module__) for name, tool in code.tools.items()},
        )
        definitions = [*map(as_message, [*code.agents.values(), *code.tools.values()])]
        message = r.RunnerPublication.build(definitions=definitions, process=self._process)
        self._send("publish", message, r.Acknowledged, self._for_publishing)

    def introduce(self, definition: DefinitionSummary) -> None:
        message = r.RunnerPublication.build(definitions=[as_message(definition)])
        self._send("publish", message, r.Acknowledged)

    def beat(self, held: Mapping[str, CurrentJob], *, serving: bool) -> None:
        tasks = [
            r.HeldLease.build(task=str(job.task), holder=str(job.holder))
            for job in held.values()
            if job.task != UNKNOWN_TASK
        ]
        message = r.RunnerBeat.build(held=tasks, process=self._process if serving else None)
        self._send("beat", message, r.Acknowledged)

    def poll(self, running: Collection[UUID]) -> set[UUID]:
        message = r.RunnerPoll.build(agents=self._agents, running=[*map(str, running)])
        orders = self._send("poll", message, r.RunnerOrders)
        if gone := sorted(self._agents.keys() - orders.agents):
            self._agents = {name: self._agents[name] for name in orders.agents}
            why = (
                f"This runner may no longer serve {', '.join(gone)}. An admin has released the "
                "name, or has taken the service role from its account."
            )
            if not self._agents:
                raise StartupError(why)
            self.log.warning("%s", why)
        if orders.has_work:
            self._wake_a_child()
        return set(orders.killed)

    def has_missed_work(self, code: ImportedCode, seconds: float) -> bool:
        return False  # Every poll wakes a child for as long as there is work.

    def record_outcome(self, worker: str, outcome: bytes, *, wait: bool) -> bool:
        raise NotImplementedError("A runner's children report each outcome at once.")

    def record_loss(self, loss: Loss) -> None:
        job = loss.job
        message = r.RunnerLoss.build(
            holder=str(job.holder),
            task=None if job.task == UNKNOWN_TASK else str(job.task),
            readback=job.readback and str(job.readback),
            cause=loss.cause,
            stopped=loss.stopped,
            step=job.step,
        )
        try:
            self._exchange("lost", message, r.Acknowledged)
        except RequestRefused as refused:
            # Trying again would hold up every later request. The task's lease runs out instead.
            self.log.error("The loss of task %s could not be recorded. %s", job.task, refused)

    def leave(self) -> None:
        if self._is_reachable:
            self._send("leave", r.RunnerRequest.build(), r.Acknowledged)

    def is_another_part(self, pid: int) -> bool:
        return False

    def _send(
        self, route: str, message: r.RunnerRequest, reply: type[R], via: Connection | None = None
    ) -> R:
        """Like `_exchange`, but a refusal stops the runner."""
        try:
            return self._exchange(route, message, reply, via)
        except Unreachable:
            raise
        except RequestRefused as refused:
            if refused.status >= 500:
                raise Unreachable(str(refused)) from None
            fix = _FIXES.get(refused.problem, "")
            raise StartupError(f"The server refused this runner. {refused} {fix}".strip()) from None
        except Error as error:
            raise StartupError(str(error)) from None

    def _exchange(
        self, route: str, message: r.RunnerRequest, reply: type[R], via: Connection | None = None
    ) -> R:
        """Try once, and log the start and the end of an outage."""
        connection = via or self._connection
        message = message.model_copy(update={"runner": self._secret_id})
        try:
            answer, _ = connection.exchange(f"runner/{route}", message, reply)
        except Unreachable:
            if self._is_reachable:
                text = "Counterfoil at %s cannot be reached (%s). Waiting for it."
                self.log.warning(text, connection.url, connection.last_failure)
            self._is_reachable = False
            raise
        if not self._is_reachable:
            self.log.info("Counterfoil can be reached again.")
        self._is_reachable = True
        return answer


def _release() -> str:
    for distribution in ("counterfoil-sdk", "counterfoil"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(distribution)
    return ""
