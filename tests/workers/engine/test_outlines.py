"""What a fork would keep is the same from snapshots as from all of a task's events."""

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from ledger.format import events
from ledger.format import facts as f
from ledger.models import Snapshot
from ledger.sealing import sealer
from ledger.store.database import brief_transaction
from ledger.store.following import Follower
from ledger.viewing import past
from tests.support.tasks import Run, approve, retried, tamper
from tests.support.unattended import Unattended
from tests.support.waiting import unique
from workers import actions
from workers.engine.replay.history import History
from workers.engine.tasks import inheritance, outlines


def from_all_events(task, seq):
    history = History(task)
    history.load_until(seq + 1)
    state, replay = history.current(), history.replay
    calls = {a: outlines.settled_call(r, replay, state) for a, r in replay.records.items()}
    settled = {address: call for address, call in calls.items() if call}
    assert inheritance.answers(history).keys() == {a for a in settled if settled[a].is_inherited}
    return state.task, settled


def check_every_point(task, monkeypatch):
    points = range(1, task.row.seq + 1)
    expected = [from_all_events(task.id, seq) for seq in points]

    def check():
        found = (outlines.at(task.id, seq) for seq in points)
        assert [(outline.state.task, outline.calls) for outline in found] == expected

    monkeypatch.setattr(past, "RECENT_CALLS", 0)
    monkeypatch.setattr(outlines, "STRIDE", 3)
    check()
    tamper("UPDATE ledger_snapshot SET state = '{}' WHERE task = %s AND mark %% 9 = 1", task.id)
    check()


@pytest.mark.slow
def test_through_a_retry_and_a_fork(crew, target, order, monkeypatch):
    target.script(order, "x", "raise", "raise", "fine")
    steps = [("pay", "a"), ("once", "b"), ("once", "b"), ("chance", 0), ("sleep", 0.01)]
    steps += [("look", "x"), ("child", [["pay", "c"]]), ("pay", "d")]
    task = retried(retried(crew.script(order, *steps))).reaches("completed")
    fork = Run(actions.fork(COMMAND_LINE, task.id, task.row.seq - 2)).reaches("completed")
    check_every_point(task, monkeypatch)
    check_every_point(fork, monkeypatch)


@pytest.mark.slow
def test_while_other_calls_are_open(crew, order, monkeypatch):
    task = crew.start_agent("spending", order=order, asked=["a"], free=["b", "c"])
    task.records("intent.succeeded", 2)
    approve(task.pending_approval())
    check_every_point(task.reaches("completed"), monkeypatch)


def stepping(count, continued_after=None):
    def work(draft):
        for number in range(count):
            address = f"{draft.state.task.continuation}/0/{number}"
            step = f.StepCompleted(address=address, name="look", attempt=1, form="value", took_ms=1)
            draft.add(step, arguments=b"{}", result=b"1")
            if number == continued_after:
                draft.add(f.TaskContinued(continuation=1, state_version=1), state=b"{}")

    return Unattended().write(work)


def test_across_a_continuation(ledger, monkeypatch):
    check_every_point(stepping(12, continued_after=5), monkeypatch)


def test_after_the_watchdogs_duty_a_first_look_reads_only_the_last_events(ledger, monkeypatch):
    monkeypatch.setattr(outlines, "STRIDE", 20)
    monkeypatch.setattr(past, "STRIDE", 20)
    monkeypatch.setattr(outlines, "FOLLOWER", Follower(unique("outlines"), ()))
    with brief_transaction():
        outlines.FOLLOWER.skip_the_past()
    task = stepping(105)
    sealer.seal(COMMAND_LINE.id)
    while outlines.advance():
        pass
    assert Snapshot.objects.filter(task=task.id).count() == 10

    read, chains = events.read, []
    monkeypatch.setattr(events, "read", lambda *given: chains.append(given[1]) or read(*given))
    assert past.state_at(task.row, 107).task.calls == 105
    assert actions.preview_fork(COMMAND_LINE, task.id, 108).replayed == 105
    assert chains.count(task.id) < 20


@pytest.mark.slow
@pytest.mark.parametrize("whose", ["own", "child's"])
def test_a_preview_is_refused_where_the_fork_is(crew, order, monkeypatch, whose):
    task = crew.script(order, ("pay", "a"), ("child", [["pay", "b"]]), ("pay", "c"))
    began = task.reaches("completed").events("intent.created")[0]
    effect = began.facts.intent
    if whose == "child's":
        began = task.records("child.started")
        effect = Run(began.facts.child).intent.id
    actions.reverse(COMMAND_LINE, effect, "It bounced.")
    monkeypatch.setattr(past, "RECENT_CALLS", 0)
    monkeypatch.setattr(outlines, "STRIDE", 3)
    end, advice = task.records("task.completed"), f"reversed. Fork from event {began.header.seq} or"
    for action in (actions.preview_fork, actions.preview_fork, actions.fork):
        with pytest.raises(Conflict, match=advice):
            action(COMMAND_LINE, task.id, end.header.seq)
    listed = actions.preview_fork(COMMAND_LINE, task.id, began.header.seq).happened
    assert len(listed) == (2 if whose == "own" else 1)
