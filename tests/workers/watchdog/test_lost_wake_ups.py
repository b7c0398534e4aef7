"""No task suspends on a wait that is over, and the watchdog wakes any that once did."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django import db

import counterfoil as cf
from approvals import questions
from approvals.stops import emergency
from counterfoil.supervision.deadlines import Supervision
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Agent, Question
from ledger.store import statement, writer
from tests.support.tasks import Run, actor
from tests.support.unattended import WORKER, Unattended, put_question
from tests.support.waiting import unique
from workers import actions
from workers.engine.intents import recovery
from workers.engine.replay.history import History
from workers.engine.running import leases, task_runner
from workers.engine.running.task_lease import TaskLease
from workers.engine.tasks import endings, waits
from workers.names import catalog


@cf.agent(name=unique("child"))
def child() -> str:
    return "done"


@cf.agent(name=unique("waiter"))
def waiter(on: str) -> object:
    if on == "children":
        return cf.join([cf.spawn(child) for _ in range(3)])
    if on == "child":
        cf.spawn(waiter, on="signal")
        return cf.join(cf.spawn(child))
    if on == "signal":
        return cf.wait_for_signal("go").value
    return cf.ask("How many?", int).value


def work_off(agent):
    """Run the agent's ready tasks in this process, as a worker's child does."""
    agents, name = {agent.name: agent}, unique("worker:test")
    while claimed := leases.Claimer(name, agents).claim((), lambda task: None):
        task_runner.run(
            TaskLease(History(claimed.id), name, claimed.epoch, Supervision()), agents, {}
        )


def append(task, decide):
    return writer.append(writer.FromTables(task), WORKER, decide)


def answer(task):
    questions.answer(actor("operator"), Question.objects.get(task=task).id, 7)


@pytest.mark.parametrize(
    ("on", "awaited", "end_the_wait", "result"),
    [
        ("children", f.ChildrenAwaited, lambda task: work_off(child), ["done"] * 3),
        ("child", f.ChildrenAwaited, lambda task: work_off(child), "done"),
        ("signal", f.SignalAwaited, lambda task: actions.signal(COMMAND_LINE, task, "go", 7), 7),
        ("question", f.QuestionAsked, answer, 7),
    ],
)
def test_a_wait_that_ends_while_a_commits_reply_is_lost(
    ledger, monkeypatch, on, awaited, end_the_wait, result
):
    for agent in (child, waiter):
        definition = catalog.introduce(WORKER, agent.document())
        Agent.objects.update_or_create(name=agent.name, defaults={"definition": definition})
    task, write, lost = Run.start(waiter.name, {"on": on}), statement.write, []

    def lose_the_reply(draft, epoch):
        written = write(draft, epoch)
        if draft.after.chain == task.id and isinstance(draft.events[-1].facts, awaited):
            lost.append(draft)
            end_the_wait(task.id)
            raise db.OperationalError("server closed the connection unexpectedly")
        return written

    monkeypatch.setattr(statement, "write", lose_the_reply)
    work_off(waiter)
    assert len(lost) == 1
    assert "task.suspended" not in task.types()
    assert task.result() == result


class Waits:
    """Each method gives a running task something to wait for: the wait, and how to end it."""

    def __init__(self, **created):
        self.idle = Unattended()
        self.task = self.create(**created)
        append(self.task.id, lambda draft: draft.add(f.TaskClaimed(worker=WORKER, epoch=1)))

    def create(self, **facts):
        created = f.TaskCreated(version="1", **facts)
        writer.create(id := uuid4(), WORKER, self.idle.agent, lambda d: d.add(created, input=b"{}"))
        return Run(id)

    def spawn(self):
        child = self.create(lineage=(self.task.id,))
        started = f.ChildStarted(address="0/0/1", name="spawn", child=child.id, agent="idle")
        append(self.task.id, lambda draft: draft.add(started))
        return child

    def children(self):
        child = self.spawn()
        return f.Wait(kind="children"), lambda: actions.kill(COMMAND_LINE, child.id)

    def child(self):
        child, _ = self.spawn(), self.spawn()
        return f.Wait(kind="children", task=child.id), lambda: actions.kill(COMMAND_LINE, child.id)

    def descendant(self):
        """A task that is being wound up waits for these even when it has no child left."""
        below = self.create(lineage=(self.task.id, (child := self.spawn()).id))
        append(child.id, lambda draft: endings.end(draft, f.TaskCompleted(), result=b"null"))
        return f.Wait(kind="children", task=below.id), lambda: append(
            below.id, lambda draft: draft.add(f.TaskKilled())
        )

    def signal(self):
        def send(name="go"):
            actions.signal(COMMAND_LINE, self.task.id, name, None)

        send("other")
        return f.Wait(kind="signal", signal="go"), send

    def question(self):
        return f.Wait(kind="question", question=put_question(self.task.id)), self._answer

    def _answer(self):
        answer(self.task.id)

    def turn(self):
        first = self.create(lane=self.task.row.lane, position=0)
        return f.Wait(kind="turn"), lambda: actions.kill(COMMAND_LINE, first.id)

    def key(self):
        first = self.idle.approval()
        return f.Wait(kind="key", intent=first.intent), lambda: actions.kill(
            COMMAND_LINE, first.task
        )

    def _call(self):
        created = f.IntentCreated(
            intent=uuid4(),
            address="0/0/1",
            tool="refund",
            version="1",
            backoff=f.Backoff(attempts=3, delay=1, max_delay=1),
            ruling=f.Ruling(policy=0, effect="allow", ground="default"),
        )
        append(self.task.id, lambda draft: draft.add(created, arguments=b"{}"))
        return created.intent

    def intent(self):
        id = self._call()
        return f.Wait(kind="intent", intent=id), lambda: append(
            self.task.id, lambda draft: recovery.advance(draft, id)
        )

    def stop(self):
        stop = emergency.engage(COMMAND_LINE, "A test.")
        wait = f.Wait(kind="stop", intent=self._call(), stop=stop)
        return wait, lambda: emergency.lift(COMMAND_LINE, stop)

    def suspend_regardless(self, wait):
        append(self.task.id, lambda draft: draft.add(f.TaskSuspended(waits=(wait,))))


KINDS = ["children", "child", "descendant", "signal", "question", "turn", "key", "intent", "stop"]


def waiting(kind):
    scene = Waits(lane=unique("lane"), position=1)
    return scene, *getattr(scene, kind)()


@pytest.mark.parametrize("kind", KINDS)
def test_a_task_suspends_only_on_a_wait_that_is_not_over(policy, kind):
    for is_over in (True, False):
        scene, wait, end = waiting(kind)
        if is_over:
            end()
        suspended = append(scene.task.id, lambda draft: waits.suspend(draft, [wait]))  # noqa: B023
        assert (suspended, scene.task.row.status) == (
            (False, "running") if is_over else (True, "waiting")
        )


def test_a_task_does_not_suspend_on_a_timer_that_is_due(ledger):
    def sleep(draft, seconds):
        until = draft.at + timedelta(seconds=seconds)
        return waits.suspend(draft, [f.Wait(kind="timer", until=until)])

    task = Waits().task
    assert not append(task.id, lambda draft: sleep(draft, 0))
    assert append(task.id, lambda draft: sleep(draft, 600))


def test_a_new_watchdog_wakes_the_stranded_tasks_and_no_others(commands, policy):
    stranded, patient = [], []
    for kind in KINDS:
        scene, wait, end = waiting(kind)
        end()
        scene.suspend_regardless(wait)
        stranded.append(scene.task)
        scene, wait, _ = waiting(kind)
        scene.suspend_regardless(wait)
        patient.append(scene.task)
    commands.watchdog()
    for task in stranded:
        verify.check_task(task.reaches("queued").id)
    assert {task.row.status for task in patient} == {"waiting"}


def test_a_running_watchdog_wakes_a_stranded_task(watchdog):
    scene, wait, end = waiting("children")
    end()
    scene.suspend_regardless(wait)
    scene.task.reaches("queued")
    assert scene.task.events("task.woken")[0].facts.missed


def test_a_parent_looks_again_when_a_child_that_it_did_not_await_is_retried(ledger):
    scene, wait, _ = waiting("children")
    scene.suspend_regardless(wait)
    append(scene.task.id, lambda draft: draft.add(f.ChildRetried(child=uuid4())))
    assert scene.task.row.status == "queued"
