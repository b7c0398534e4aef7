"""Tasks of an agent that no worker runs, taken by real events to where they need someone."""

from datetime import timedelta
from uuid import uuid4

from approvals import questions
from approvals.requests import lifecycle
from counterfoil import codec
from ledger.format import facts as f
from ledger.models import Agent, Approval
from ledger.store import cases, writer
from ledger.store.draft import text
from tests.support.tasks import Run
from tests.support.waiting import unique
from workers.engine.intents import recovery

WORKER = "worker:0a1b2c3d4e5f.1"


def put_question(task, words="How many?", schema=None, **options):
    defaults = dict.fromkeys(["expires", "escalate_after", "complaint"])
    options = (
        defaults | {"to": [], "escalate_to": [], "schema": schema or {"type": "integer"}} | options
    )
    id, asked = uuid4(), codec.encode({"question": words})
    writer.append(
        writer.FromTables(task), WORKER, lambda d: questions.ask(d, id, "0/q/1", asked, options)
    )
    return id


class Unattended:
    def __init__(self, agent=None):
        self.agent = Agent.objects.get_or_create(name=agent or unique("idle"))[0].name

    def start(self, **input):
        return Run.unserved(self.agent, codec.encode(input))

    def write(self, decide, title=None):
        """A task whose worker has added whatever `decide` does."""
        task = self.start()

        def work(draft):
            draft.add(f.TaskClaimed(worker=WORKER, epoch=1))
            if title:
                cases.change(draft, {"title": title})
            decide(draft)
            if draft.state.task.worker:
                draft.add(f.TaskSuspended(waits=(f.Wait(kind="signal", signal="never"),)))

        writer.append(writer.FromTables(task.id), WORKER, work)
        return task

    def question(self, words="How many?", schema=None, title=None, **options):
        return put_question(self.write(lambda _: None, title).id, words, schema, **options)

    def failed(self, error="It broke.", title=None):
        return self.write(lambda d: d.add(f.TaskFailed(), error=text(error)), title)

    def partial(self, left="The ticket is still open.", title=None):
        parts = {"result": codec.encode(None), "not_done": text(left)}
        return self.write(lambda d: d.add(f.TaskCompleted(), **parts), title)

    def blocked(self, title=None):
        return self.write(lambda d: d.add(f.TaskBlocked(why="crash_loop")), title)

    def retrying(self, title=None):
        def fail(draft):
            again = draft.at + timedelta(hours=1)
            failed = f.StepFailed(address="0/0/1", name="look", attempt=1, retry_at=again)
            draft.add(failed, error=text("Busy."))
            draft.add(f.TaskSuspended(waits=(f.Wait(kind="timer", until=again),)))

        return self.write(fail, title)

    def approval(
        self, title=None, summary=None, expires=None, signed=False, blocked=False, **arguments
    ):
        def ask(draft):
            gate = f.Gate(stages=(f.Stage(quorum=1),), expires=expires, signed=signed)
            id = _call(draft, summary, arguments, gate=gate)
            lifecycle.request(draft, draft.state.intents[id])
            if blocked:
                draft.add(f.TaskBlocked(why="crash_loop"))

        return Approval.objects.get(task=self.write(ask, title).id)

    def doubt(self, title=None, summary=None, **arguments):
        def lose(draft):
            id = _attempt(draft, summary, arguments)
            draft.add(f.AttemptDoubted(intent=id, attempt=1, cause="worker_silent", stopped=False))
            recovery.advance(draft, id)

        return self.write(lose, title).intent

    def succeeded(self, result, title=None):
        def call(draft):
            id = _attempt(draft, None, {})
            done = f.IntentSucceeded(intent=id, attempt=1, witness="tool", form="value")
            draft.add(done, result=codec.encode(result))

        return self.write(call, title)

    def flagged(self, kind, title=None, summary=None):
        def go_wrong(draft):
            id = _attempt(draft, summary, {})
            done = f.IntentSucceeded(intent=id, attempt=1, witness="tool", form="value")
            draft.add(done, result=codec.encode(None))
            if kind == "conflict":
                draft.add(f.IntentConflicted(intent=id, attempt=1, kind="second_success"))
            elif kind == "verification":
                draft.add(f.IntentVerified(intent=id, passed=False), finding=text("Not there."))
            else:
                draft.add(f.CompensationEnded(intent=id, undone=False), reason=text("Too late."))

        return self.write(go_wrong, title).intent


def _call(draft, summary, arguments, gate=None):
    created = f.IntentCreated(
        intent=uuid4(),
        address="0/0/1",
        tool="refund",
        version="1",
        backoff=f.Backoff(attempts=3, delay=1, max_delay=1),
        ruling=f.Ruling(policy=0, effect="ask" if gate else "allow", ground="default"),
        gate=gate,
    )
    draft.add(created, arguments=draft.hide_typed(codec.encode(arguments)), summary=text(summary))
    return created.intent


def _attempt(draft, summary, arguments):
    started = f.AttemptStarted(
        intent=_call(draft, summary, arguments),
        attempt=1,
        worker=WORKER,
        policy=0,
        approval=None,
        deadline=draft.at + timedelta(hours=1),
        idempotent_until=None,
        readback=False,
        settle=60,
    )
    draft.add(started)
    return started.intent
