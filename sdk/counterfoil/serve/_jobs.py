"""A runner's child: it takes one task or readback at a time from the server, and runs it."""

import contextlib
import logging
import math
import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from counterfoil import protocol as p
from counterfoil._definitions.agent import Agent
from counterfoil._definitions.decorators import agents, tools
from counterfoil._errors import Error, Suspended, Unreachable
from counterfoil._remote import encoding
from counterfoil._remote.connection import Connection
from counterfoil._remote.undoing import Undoer
from counterfoil._tracing.nesting import note_task_span
from counterfoil.protocol import messages as m
from counterfoil.protocol import runners as r
from counterfoil.serve import _django
from counterfoil.serve._backend import ServedBackend
from counterfoil.serve._channel import ServedChannel, SupervisedLease
from counterfoil.serve._publish import as_message
from counterfoil.supervision import current_task
from counterfoil.supervision.code import DefinitionSummary
from counterfoil.supervision.slot import UNKNOWN_TASK, JobSlot

log = logging.getLogger("counterfoil")

PAUSE_IN_OUTAGE = 1.0


class JobLoop:
    def __init__(self, connection: Connection, runner: str, slot: JobSlot) -> None:
        self._connection, self._runner, self._slot = connection, runner, slot
        self._agents = {
            str(name): r.ServedAgent.build(
                name=str(name),
                version=agent.version,
                state_version=agent.state_version,
                code=agent.fingerprint,
            )
            for name, agent in agents.items()
        }

    def run_next(self, taken: Callable[[], None] = lambda: None) -> bool:
        """Run one job, and return whether there was one. `taken` is called before it runs."""
        lease = SupervisedLease(self._connection, self._runner, self._slot)
        # If this process dies before the reply comes, the holder tells the server what it took.
        self._slot.begin(UNKNOWN_TASK, holder=UUID(lease.holder))
        job = self._take(lease)
        if job.task:
            taken()
            self._agents[job.task.agent] = self._agents.pop(job.task.agent)  # Now last in turn.
            note_task_span(str(job.task.standing.task), job.traceparent)
            self._run_task(lease, job.task)
        elif job.readback:
            taken()
            note_task_span(str(job.readback.task), job.traceparent)
            self._read_back(lease, job.readback)
        elif job.unpublished:
            self._publish_again(job.unpublished)
        # An unexpected error ends the process with its slot still set, so the loss is recorded.
        self._slot.clear()
        _django.close_connections()
        return bool(job.task or job.readback)

    def _take(self, lease: SupervisedLease) -> r.Taken:
        message = r.TakeRequest.build(agents=list(self._agents.values()))
        while not self._slot.stopping:
            try:
                return lease.post("runner/take", message, r.Taken, patience=0)[0]
            except Unreachable:
                time.sleep(PAUSE_IN_OUTAGE)  # The same holder then gets what a lost reply gave it.
            except Error as error:
                log.error("No task could be taken. %s", error)
                time.sleep(PAUSE_IN_OUTAGE)
                break
        return r.Taken()

    def _publish_again(self, names: list[str]) -> None:
        """A restored database may lack this deploy, and then gives us none of its agents' tasks."""
        definitions = [as_message(DefinitionSummary(agents[name])) for name in names]
        message = r.RunnerPublication.build(runner=self._runner, definitions=definitions)
        try:
            self._connection.exchange("runner/publish", message, r.Acknowledged)
        except Error as error:  # The next poll brings us here again.
            log.error("%s could not be published again. %s", ", ".join(names), error)

    def _run_task(self, lease: SupervisedLease, taken: r.TakenTask) -> None:
        id, agent = taken.standing.task, agents[taken.agent]
        self._slot.begin(id, holder=UUID(lease.holder))
        with current_task.for_task(id):
            while True:
                channel = ServedChannel(self._connection, lease, taken)
                try:
                    taken = self._execute(channel, agent, taken)
                except Suspended:
                    break
            self._slot.allow(math.inf)
            failure = channel.halted if isinstance(channel.halted, Exception) else None
            try:
                if failure is None:
                    channel.hand_back()
            except Error as error:
                failure = error
            if failure:
                self._give_up(id, lease, failure)

    def _execute(
        self, channel: ServedChannel, agent: Agent[..., Any], taken: r.TakenTask
    ) -> r.TakenTask:
        """Run the agent's function once. Return its next continuation, or raise `Suspended`."""
        backend = ServedBackend(
            channel, compensate=agent.compensate_on_failure, before_work=_django.check_connections
        )
        channel.lease.limit_agent(agent.timeout)
        undoer = Undoer(channel, backend)
        while channel.undoing:
            undoer.undo_next()
        saved = p.SavedState(taken.state.encode(), taken.state_version, taken.continuation)
        ending = agent.run(backend, saved)
        if not isinstance(ending, p.Continued):
            backend.finish(ending)
        message = r.ContinueRequest.build(
            state=ending.saved.state.decode(),
            state_version=ending.saved.version,
            secret=sorted(agent.secret),
        )
        following = channel.send("continue", message, r.Taken)[0].task
        if following is None:
            channel.lease.end()
            raise Suspended
        return following

    def _give_up(self, task: UUID, lease: SupervisedLease, error: Exception) -> None:
        """Count it as a lost worker, so that a task which always fails here ends up blocked."""
        log.error("Task %s cannot go on in this runner. %s", task, error)
        message = r.RunnerLoss.build(
            runner=self._runner, holder=lease.holder, task=str(task), cause="worker_failed"
        )
        with contextlib.suppress(Error):  # Its lease then runs out.
            self._connection.exchange("runner/lost", message, r.Acknowledged)

    def _read_back(self, lease: SupervisedLease, taken: r.TakenReadback) -> None:
        instruction, work = taken.instruction, encoding.unpack(taken.instruction)
        assert isinstance(work, p.ReadBack)
        self._slot.begin(taken.task, instruction.key, UUID(lease.holder))
        with current_task.for_task(taken.task):
            if tool := tools.get(instruction.tool):
                _django.check_connections()
                self._slot.allow(taken.timeout)
                result = tool.perform(str(taken.task), work)
            else:
                why = p.Raised("Inconclusive", f"This runner has no tool {instruction.tool}.")
                result = p.ReadbackResult("inconclusive", why)
            answer = encoding.readback_answer(instruction.ticket, result)
            try:
                lease.post(f"{taken.task}/readback", answer, m.InstructionReply)
            except Error as error:  # The readback is asked for again at its deadline.
                log.error("A readback of task %s could not be recorded. %s", taken.task, error)
