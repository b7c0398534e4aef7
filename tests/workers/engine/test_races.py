"""A branch that is cancelled, fails or is left behind causes no second effect and no stall."""

import pytest

from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE
from ledger.store import clock
from tests.support.processes import Commands
from tests.support.tasks import Crew, Run, approve
from tests.support.waiting import until
from workers import actions


@pytest.fixture(scope="module")
def racers(ledger, target, watchdog):
    """One child, so that whatever a process remembers meets the next task."""
    with Commands() as commands:
        crew = Crew(commands, target)
        commands.worker("tests.support.racers", 1, **crew.env, DJANGO_ALLOW_ASYNC_UNSAFE="")
        yield crew


def go(task):
    actions.signal(COMMAND_LINE, task.reaches("waiting", "signal").id, "go")
    return task.result()


@pytest.mark.parametrize(("block", "reply"), [(False, None), (False, "raise"), (True, None)])
def test_a_timeout_round_a_sent_call_waits_for_it(racers, target, order, paid, block, reply):
    sent = target.hold(order, "paid first")
    task = racers.start_agent("impatient", order=order, block=block)
    task.records("intent.abandoned")
    sent.release(reply)
    if reply:
        actions.resolve(COMMAND_LINE, task.left_to_a_person().id, 1, "happened", "Seen.", "first")
    assert (go(task), paid()) == ("first", ["first"])


def test_a_cancelled_branch_ends_after_the_call_that_it_had_sent(racers, target, order, paid):
    sent, failing = target.hold(order, "paid first"), target.hold(order, "x")
    task = racers.start_agent("grouped", order=order)
    assert sent.pid
    failing.release("raise")
    task.records("intent.abandoned")
    sent.release()
    assert (go(task), paid()) == ("stopped", ["first"])


@pytest.mark.parametrize(("how", "reply"), [("plain", "raise"), ("verified", None)])
def test_a_retry_keeps_an_effect_that_was_open_at_the_failure(
    racers, target, order, paid, how, reply
):
    sent, failing = target.hold(order, "paid once"), target.hold(order, "x")
    source = racers.start_agent("failing_beside", order=order, how=how)
    assert sent.pid
    failing.release("raise")
    source.records("intent.abandoned")
    sent.release(reply)
    source.reaches("failed")
    if reply:
        actions.resolve(COMMAND_LINE, source.left_to_a_person().id, 1, "happened", "Seen.", "once")
    assert (Run(actions.retry(COMMAND_LINE, source.id)).result(), paid()) == ("once", ["once"])


def test_a_fork_does_not_inherit_that_a_call_was_withdrawn(racers, target, order):
    target.script(order, "x", "wrong")
    source = racers.start_agent("failing_beside", order=order, how="gated").reaches("failed")
    assert source.intent.status == "withdrawn"
    fork = Run(actions.fork(COMMAND_LINE, source.id, source.row.seq))
    assert "tool" not in [event.facts.kind for event in fork.events("call.inherited")]


def test_the_loser_of_a_race_takes_no_signal(racers):
    task = racers.start_agent("either")
    for name in "ab":
        actions.signal(COMMAND_LINE, task.id, name)
    assert go(task) == ["a", "b"]


def test_a_call_left_in_a_thread_does_not_outlive_its_continuation(racers, order, paid):
    task = racers.start_agent("leaving", order=order)
    task.pending_approval()
    actions.signal(COMMAND_LINE, task.id, "go")
    task.records("approval.requested", 2)
    approve(task.pending_approval())
    assert (task.result(), paid()) == ("once", ["once"])


@pytest.mark.parametrize("thread", [False, True])
def test_a_failed_check_fails_its_task_from_any_branch(racers, order, thread):
    task = racers.start_agent("checked_in", order=order, thread=thread).reaches("failed")
    assert task.outcome["type"] == "CheckFailed"
    assert not {"lease.lost", "attempt.doubted"} & set(task.types())


def test_the_child_that_met_a_stop_sees_it_lifted(racers, order, paid):
    stop = emergency.engage(COMMAND_LINE, "Look first.", agent="script" + racers.suffix)
    task = racers.script(order, ("pay", "held")).reaches("waiting", "stop")
    emergency.lift(COMMAND_LINE, stop)
    assert (task.result(), task.types().count("task.woken")) == (["held"], 1)


@pytest.mark.parametrize("idempotent", [False, True])
def test_no_later_attempt_starts_once_the_approval_has_expired(racers, order, target, idempotent):
    first = target.hold(order, "paying x")
    task = racers.start_agent("late", order=order, idempotent=idempotent)
    approve(approval := task.pending_approval())
    until(lambda: first.pid and clock.now() > approval.expires_at, "the expiry")
    first.release("raise" if idempotent else "busy")
    if idempotent:
        assert task.left_to_a_person().why == "approval_expired"
    else:
        assert task.result() == "rejected"
    assert target.requests[order] == []


def test_a_retry_does_not_repeat_an_effect_with_other_arguments(racers, target, order, paid):
    target.script(order, "quote", "raise", "quoted")
    source = racers.start_agent("falling_back", order=order).reaches("failed")
    retry = Run(actions.retry(COMMAND_LINE, source.id)).reaches("blocked")
    assert (retry.row.blocked, paid()) == ("would_repeat", ["default"])
