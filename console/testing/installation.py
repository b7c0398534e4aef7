"""One bench: its code, its worker and its clock."""

import copy
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, ClassVar
from uuid import UUID

from approvals.policy import managing, parsing
from console.testing import people, storage, views
from console.testing.worker import Worker
from counterfoil import codec
from counterfoil.hosting import Agent, agents, tools
from counterfoil.protocol import NotSent, Returned
from counterfoil.testing import Refused, Unavailable
from counterfoil.testing._crashes import Plan
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Refusal
from ledger.models import Approval, Intent
from ledger.store import clock, tables
from ledger.store.database import query
from workers import actions
from workers.engine.running import session
from workers.models import Process
from workers.names import catalog

# Each moment to come, and whether it is one of the engine's own: a retry, a readback or a rate.
_DUE = """
SELECT min(at), coalesce(bool_or(own), false) FROM (
    SELECT due_at, true FROM ledger_intent WHERE next IN ('attempt', 'readback')
    UNION ALL SELECT ready_at, false FROM ledger_task
    UNION ALL SELECT unnest(ARRAY[expires_at, escalate_at]), false
                FROM ledger_approval WHERE status = 'pending'
    UNION ALL SELECT unnest(ARRAY[expires_at, escalate_at]), false
                FROM ledger_question WHERE status = 'pending'
) due (at, own) WHERE at > %(since)s
"""


class Installation:
    _current: ClassVar["Installation | None"] = None

    def __init__(self, plan: Plan) -> None:
        Installation._current = self
        self._agents = dict(agents)
        self._worker = Worker(self._agents, plan)
        self._drained_at = clock.now()
        self._sent_again: set[UUID] = set()

    def call(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        """Run the method, the decision or the view that has this name."""
        if Installation._current is not self:
            raise Unavailable("A later Bench has emptied this one's ledger. Use one at a time.")
        function: Callable[..., Any] = next(
            found
            for owner in (self, views, people)
            if callable(found := getattr(owner, name, None))
        )
        try:
            return function(*arguments, **options)
        except Refusal as refusal:
            raise Refused(refusal.code, str(refusal)) from None

    def prepare(self, policy: str, groups: list[str]) -> None:
        session.LONGEST_NAP = 0  # Even the shortest wait is then skipped, and not slept.
        storage.reset([d.version for d in (*agents.values(), *tools.values())], self._publish)
        for group in {*groups, *parsing.parse(policy).groups()}:
            people.add_group(group)
        if policy:
            managing.apply(COMMAND_LINE, policy)
        self._drained_at = clock.now()

    def _publish(self) -> None:
        catalog.publish(Process.this("worker"), self._agents, tools)

    def deploy(self, code: Agent[..., Any], name: str) -> None:
        self._agents[name] = renamed = copy.copy(code)
        renamed.name = name
        vars(renamed).pop("version", None)
        self._publish()

    def start(self, agent: str, input: dict[str, Any]) -> str:
        return str(actions.start(COMMAND_LINE, agent, people.as_json(input))[0])

    def deliver(self, agent: str, key: str, name: str, value: object, input: object) -> str:
        sent, given = people.as_json(value), people.as_json(input)
        return str(actions.deliver(COMMAND_LINE, agent, key, name, sent, input=given)[0])

    def signal(self, task: str, name: str, value: object) -> None:
        actions.signal(COMMAND_LINE, UUID(task), name, people.as_json(value))

    def operate(self, action: str, task: str, /, *arguments: Any, **options: Any) -> Any:
        return getattr(actions, action)(COMMAND_LINE, UUID(task), *arguments, **options)

    def settle(self) -> None:
        """Recovery is played to its end, so that a test's next line meets the same state."""
        while True:
            self._drain()
            moment, recovering = self._next()
            if not (moment and recovering):
                return
            storage.skip_to(moment)

    def skip(self, seconds: float) -> None:
        end = clock.now() + timedelta(seconds=seconds)
        while (moment := self._next()[0]) and moment < end:
            storage.skip_to(moment)
            self._drain()
        storage.skip_to(end)

    def skip_to_next(self) -> bool:
        if moment := self._next()[0]:
            storage.skip_to(moment)
            self.settle()
        return moment is not None

    def _next(self) -> tuple[datetime | None, bool]:
        [(moment, recovering)] = query(_DUE, {"since": self._drained_at})
        return moment, recovering

    def _drain(self) -> None:
        while True:
            self._drained_at = clock.now()
            self._worker.drain()
            if not self._reconcile():
                return

    def _reconcile(self) -> bool:
        """Be the operator who looks up what a dead worker did, and tells the truth."""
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
