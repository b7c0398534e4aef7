"""A state machine over one task's two calls, on the real engine and a real PostgreSQL.

Hypothesis plays the workers, the target, the people and the clock. A worker that has lost its lease
plays on, as one that was frozen would. `tests.system.chaos.machine` runs it.
"""

import contextlib
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings
from hypothesis import HealthCheck, seed
from hypothesis import settings as budget
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import counterfoil as cf
from approvals.requests import edits, votes
from console.testing import storage
from counterfoil import codec
from counterfoil._definitions.decorators import agents, tools
from counterfoil.protocol import NotSent, Parked, Prepare, Raised, ReadbackResult, Returned, Run
from counterfoil.supervision.deadlines import Supervision
from ledger import verify
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.errors import Conflict, Forbidden
from ledger.models import Approval, Event
from ledger.store import clock, reading, tables, writer
from ledger.store.queries.leases import next_readback, renew
from tests.system.chaos.calls import KEY_LIFETIME, TOOLS, call_of
from workers import actions
from workers.engine.intents import readbacks
from workers.engine.replay.history import History
from workers.engine.running import leases, session, task_runner
from workers.engine.running.task_lease import TaskLease
from workers.models import Process
from workers.names import catalog
from workers.watchdog import duties

PAID = Returned(codec.encode("paid"))
LOST = Raised("ConnectionResetError", "The reply was lost.")
APPROVERS = ("first", "second")
one = st.integers(0, 3)
reached = Counter()


@dataclass
class Worker:
    hold: TaskLease
    session: session.Session
    flights: list = field(default_factory=list)


@dataclass(eq=False)
class Flight:
    worker: Worker
    call: object
    run: Run
    paid: bool = False


def publish():
    catalog.publish(Process.this("worker"), agents, tools)
    for name in APPROVERS:
        accounts.add(COMMAND_LINE, name, ["approver"])


def nth(items, number):
    """As a list of one or none. No rule has a precondition, since those would depend on time."""
    items = list(items)
    return [items[number % len(items)]] if items else []


class LifeCycle(RuleBasedStateMachine):
    task = None

    @initialize(names=st.lists(st.sampled_from(list(TOOLS)), min_size=1, max_size=2))
    def start(self, names):
        storage.reset("life cycle", publish)
        self.people = [actor_for(accounts.find(name)) for name in APPROVERS]
        self.calls = [call_of(name, f"0/0/{n}") for n, name in enumerate(names, 1)]
        self.workers, self.questions, self.claims = [], [], 0
        self.books, self.stopped, self.first_sent = Counter(), Counter(), {}
        self.consents = defaultdict(set)
        self.task = actions.start(COMMAND_LINE, "payer", {})[0]
        self.work()

    @property
    def state(self):
        return tables.load(self.task, whole=True)

    @property
    def flights(self):
        return [flight for worker in self.workers for flight in worker.flights]

    @rule()
    def work(self):
        name = f"worker:machine.{self.claims + 1}"
        if claimed := leases.Claimer(name, agents).claim((), lambda task: None):
            self.claims += 1
            hold = TaskLease(History(self.task), name, claimed.epoch, Supervision())
            hold.history.load()
            self.workers.append(Worker(hold, session.Session(hold, timeout=60)))
        for worker in list(self.workers):
            try:
                self._go_on(worker)
            except cf.Suspended:
                if not worker.flights:
                    self.workers.remove(worker)

    def _go_on(self, worker):
        if worker.hold.history.current().task.unwinding and not worker.flights:
            worker.hold.unwinding = True
            task_runner.next_effect(worker.hold, worker.session, 60)
        idle = [call for call in self.calls if all(f.call != call for f in worker.flights)]
        for call in idle:
            worker.session.recall(call)
        parked = []
        for call in idle:
            match move := worker.session.ask(call):
                case Run():
                    self._check_leave_to_send(worker, call, move)
                    worker.flights.append(Flight(worker, call, move))
                case Parked():
                    parked.append(call.address)
                case Prepare():  # An edit, of which the tool's own code makes a revision.
                    worker.session.report(call, move, tools[call.name].perform("", move))
                    return self._go_on(worker)
        if parked and not worker.flights:
            worker.session.wait(parked)
        elif not worker.flights:
            task_runner.finish(worker.hold, worker.session, PAID, frozenset())
        return None

    def _check_leave_to_send(self, worker, call, run):
        task = self.state.task
        assert task.worker == worker.hold.worker and task.status == "running" and not task.unwinding
        if call.gate:
            assert len(self.consents[run.key, run.arguments]) >= call.gate.quorum
        may_act = any(f.run.key == run.key and not self._is_stopped(f) for f in self.flights)
        first = self.first_sent.setdefault(run.key, clock.now())
        if self.books[run.key] or may_act:
            assert call.idempotent_for and clock.now() < first + timedelta(seconds=KEY_LIFETIME)

    def _is_stopped(self, flight):
        return flight.run.attempt <= self.stopped[flight.run.key]

    def _send(self, flight):
        key = flight.run.key
        if not (flight.paid or self._is_stopped(flight)):
            flight.paid = True
            self.books[key] += not (flight.call.idempotent_for and self.books[key])

    @rule(which=one)
    def reach_the_target(self, which):
        for flight in nth(self.flights, which):
            self._send(flight)

    @rule(which=one, how=st.sampled_from(["raise", "act and raise", "return", "busy", "refuse"]))
    def end_a_call(self, which, how):
        for flight in nth(self.flights, which):
            if how in ("return", "act and raise"):
                self._send(flight)
            outcome = PAID if flight.paid else NotSent(LOST, retryable=how != "refuse")
            flight.worker.flights.remove(flight)
            with contextlib.suppress(cf.Suspended):
                flight.worker.session.report(
                    flight.call, flight.run, LOST if "raise" in how else outcome
                )
            self.work()

    @rule(which=one)
    def die(self, which):
        for worker in nth(self.workers, which):
            self.workers.remove(worker)
            name = worker.hold.worker
            self._append(
                None, lambda d, name=name: leases.lose(d, name, "worker_died", stopped=True)
            )

    @rule(seconds=st.sampled_from([12, 40, 12, 40, KEY_LIFETIME]))
    def pass_time(self, seconds):
        """12 s outlasts `settle`, 40 s a lease, and the longest a key and an approval."""
        renew({worker.hold.worker: self.task for worker in self.workers})
        storage.skip_to(clock.now() + timedelta(seconds=seconds))
        due = duties.look()[1]
        for duty in (duty for duty in duties.DUTIES if duty.name in due):
            for _, intent, detail in duty.candidates([]):
                self._append(intent, lambda d, f=duty.act, i=intent, x=detail: f(i, x, d))
        self.ask_the_target()

    def ask_the_target(self):
        """The answer is true now, and may be stale by the time that it is recorded."""
        while due := next_readback(agents, (), clock.now()):
            if asked := self._append(due[1], lambda draft, id=due[1]: readbacks.begin(draft, id)):
                found = self.books[str(due[1])]
                self.questions.append(
                    (asked, ReadbackResult("found", PAID) if found else ReadbackResult("absent"))
                )

    @rule(heard=st.sampled_from([True, True, False]))
    def read_back(self, heard):
        self.ask_the_target()
        while self.questions:
            asked, said = self.questions.pop()
            about = asked.intent.id, asked.attempt, asked.asked_at
            said = said if heard else ReadbackResult("inconclusive", LOST)
            self._append(about[0], lambda d, a=about, said=said: readbacks.record(d, *a, said))

    @rule(
        which=one,
        who=st.sampled_from([[0, 1], [0], [1], [0, 0]]),
        what=st.sampled_from(["approve", "approve", "approve", "edit", "reject"]),
    )
    def decide(self, which, who, what):
        """On any request that the task has ever had, the latest first."""
        for request in nth(Approval.objects.order_by("-seq"), which * (which - 1) // 2):
            self._decide(request, who, what)
            self.work()

    def _decide(self, request, who, what):
        shown = reading.part(self.task, request.arguments)
        for person in (self.people[number] for number in who):
            named = person, request.id, request.digest
            with contextlib.suppress(Conflict, Forbidden):
                if what == "approve":
                    votes.approve(*named)
                    self.consents[str(request.intent), shown].add(person.id)
                elif what == "reject":
                    votes.reject(*named, "No.")
                else:
                    edits.propose(*named, {"amount": codec.plain(shown)["amount"] - 1}, "Less.")

    @rule(which=one, otherwise=st.sampled_from(["retry", "fail"]))
    def give_a_verdict(self, which, otherwise):
        """A true one. If the books have nothing, the payment is stopped first."""
        for intent in nth((i for i in self.state.open_intents() if i.status == "in_doubt"), which):
            key, attempt = str(intent.id), len(intent.attempts)
            if self.books[key]:
                actions.resolve(COMMAND_LINE, intent.id, attempt, "happened", "Seen.", "paid")
                continue
            self.stopped[key] = attempt
            with contextlib.suppress(Conflict):
                actions.resolve(COMMAND_LINE, intent.id, attempt, otherwise, "Stopped.")
                for consent in [consent for consent in self.consents if consent[0] == key]:
                    del self.consents[consent]  # It must be approved afresh.

    @rule(action=st.sampled_from(["resume", "pause", "resume", "pause", "cancel", "kill"]))
    def operate(self, action):
        with contextlib.suppress(Conflict):
            getattr(actions, action)(COMMAND_LINE, self.task)

    @invariant()
    def the_ledger_agrees_with_the_books(self):
        for intent in self.state.intents.values():
            key = str(intent.id)
            assert self.books[key] <= 1
            if intent.is_open:
                assert (
                    intent.next
                    or intent.edit
                    or intent.status in ("in_flight", "awaiting_approval")
                )
            elif intent.status == "succeeded":
                assert self.books[key]
            else:
                assert not self.books[key]
                assert all(self._is_stopped(f) for f in self.flights if f.run.key == key)

    def teardown(self):
        """From any state, well-behaved workers and people bring the task to an end."""
        if self.task is None or sys.exception():
            return
        for _ in range(20):
            if (state := self.state).task.ended and not state.open_intents() and not self.flights:
                break
            self.operate("resume")
            self.work()
            self.end_a_call(0, "return")
            self.read_back(heard=True)
            self.give_a_verdict(0, "fail")
            for request in Approval.objects.filter(status="pending"):
                self._decide(request, [0, 1], "approve")
            self.pass_time(12)
        else:
            raise AssertionError(f"The task is stuck: {self.state}")
        self.the_ledger_agrees_with_the_books()
        verify.check_task(self.task)
        reached.update(Event.objects.filter(chain=self.task).values_list("type", flat=True))

    def _append(self, intent, decide):
        return writer.append(writer.FromTables(self.task, intent), "watchdog:machine", decide)


def die_after_the_effect(name):
    """One walk that chance may miss in a short run."""
    machine = LifeCycle()
    machine.start([name])
    machine.decide(0, [0, 1], "approve")
    machine.reach_the_target(0)
    machine.die(0)
    machine.teardown()


def main(examples=25, chosen_seed=1):
    settings.LEASE_SECONDS, session.LONGEST_NAP = 30, 0
    limits = budget(
        max_examples=examples,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    for name in TOOLS:
        die_after_the_effect(name)
    run_state_machine_as_test(seed(chosen_seed)(LifeCycle), settings=limits)
    for type, times in sorted(reached.items()):
        print(type, times)
