"""The server of one `Bench`: its agents, its worker and its clock."""

import contextlib
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID

from approvals.policy import managing, parsing
from console.testing import people, storage, views
from console.testing.worker import Worker
from counterfoil import codec
from counterfoil.hosting import Agent, CrashPlan, EmbeddedServer, Tool
from counterfoil.protocol import NotSent, Returned
from counterfoil.testing import Refused
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Refusal
from ledger.models import Approval, Intent
from ledger.store import clock, tables
from ledger.store.queries.testing import next_due
from workers.engine.running import session
from workers.models import Process
from workers.names import catalog


class Installation(EmbeddedServer):
    def __init__(
        self,
        policy: str,
        groups: list[str],
        plan: CrashPlan,
        agents: dict[str, Agent[..., Any]],
        tools: Mapping[str, Tool[..., Any]],
    ) -> None:
        self.views, self.people = views, people
        self._agents, self._tools = agents, tools
        self._worker = Worker(agents, tools, plan)
        self._sent_again: set[UUID] = set()
        session.LONGEST_NAP = 0  # Even the shortest wait is then skipped, and not slept.
        storage.reset([d.version for d in (*agents.values(), *tools.values())], self._publish)
        with _raising_refused():
            for group in {*groups, *parsing.parse(policy).groups()}:
                people.add_group(group)
            if policy:
                managing.apply(COMMAND_LINE, policy)
        self._drained_at = clock.now()

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        with _raising_refused():
            yield
            self._run_until_idle()

    def _publish(self) -> None:
        catalog.publish(Process.this("worker"), self._agents, self._tools)

    def deploy(self, code: Agent[..., Any]) -> None:
        self._agents[code.name] = code
        self._publish()

    def _run_until_idle(self) -> None:
        """Also skip through any recovery, so that a test sees one state with or without a crash."""
        while True:
            self._drain()
            moment, recovering = next_due(self._drained_at)
            if not (moment and recovering):
                return
            storage.skip_to(moment)

    def skip(self, seconds: float) -> None:
        end = clock.now() + timedelta(seconds=seconds)
        while (moment := next_due(self._drained_at)[0]) and moment < end:
            storage.skip_to(moment)
            self._drain()
        storage.skip_to(end)

    def skip_to_next(self) -> bool:
        if moment := next_due(self._drained_at)[0]:
            with self.acting():
                storage.skip_to(moment)
        return moment is not None

    def _drain(self) -> None:
        while True:
            self._drained_at = clock.now()
            self._worker.drain()
            if not self._reconcile():
                return

    def _reconcile(self) -> bool:
        """Play an operator who finds out what a dead worker really did, and gives that verdict."""
        for request in Approval.objects.filter(status="pending", intent__in=self._sent_again):
            self._sent_again.remove(request.intent)
            people.approve(str(request.id), None)
            return True
        for intent in map(tables.INTENTS.of, Intent.objects.filter(next="person")):
            doubts = intent.attempts_in("in_doubt")
            if any(attempt.cause != "worker_died" for attempt in doubts):
                continue
            seen = (self._worker.outcomes.get((str(intent.id), a.number)) for a in doubts)
            effects = [outcome for outcome in seen if outcome and not isinstance(outcome, NotSent)]
            if not effects:
                wanted = tables.load(intent.task, intent.id).wants(intent)
                people.resolve(intent.id, "retry" if wanted else "fail", None)
                self._sent_again.add(intent.id)
                return True
            if isinstance(effects[0], Returned):
                people.resolve(intent.id, "happened", codec.plain(effects[0].value))
                return True
        return False


@contextlib.contextmanager
def _raising_refused() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refused(refusal.code, str(refusal)) from None
