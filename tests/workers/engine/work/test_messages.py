"""A message or a signal that the work has lost sight of does not reach its receiver twice."""

import pytest

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run
from workers import actions

pytestmark = pytest.mark.slow


@pytest.fixture(params=["message", "signal"])
def receiver(request, staff, order):
    """The id of a task that pays at each signal, or "" where subscribers pay."""
    if request.param == "message":
        return ""
    return str(staff.start_agent("paying_on_signal", order=order).id)


def let_receivers_finish(receiver, senders):
    if receiver:
        actions.signal(COMMAND_LINE, Run(receiver).row.id, "pay", "stop")
    subscribers = Task.objects.filter(source__in=[s.id for s in senders], origin__kind="topic")
    for id in [receiver] if receiver else subscribers.values_list("id", flat=True):
        Run(id).result()


def test_forks_send_what_their_source_would_alone(staff, order, paid, receiver):
    source = staff.start_agent("announcing", order=order, to=receiver).reaches("waiting", "signal")
    kind = "signal.sent" if receiver else "message.published"
    after_first = source.events(kind)[0].header.seq + 1
    forks = [Run(actions.fork(COMMAND_LINE, source.id, seq)) for seq in (2, after_first)]
    forks.append(Run(actions.fork(COMMAND_LINE, forks[1].reaches("waiting", "signal").id, 2)))
    for task in (*forks, source):
        actions.signal(COMMAND_LINE, task.id, "go")
    for task in (*forks, source):
        task.result()
        verify.check_task(task.id)
    let_receivers_finish(receiver, [*forks, source])
    assert paid() == ["x"] * 3
    assert "was not sent again" in words(signed_in("operator").get(f"/tasks/{forks[0].id}/"))


def test_a_fork_sends_the_repeat_that_it_means(staff, order, paid, receiver):
    source = staff.start_agent("announcing", order=order, to=receiver).reaches("waiting", "signal")
    fork = Run(actions.fork(COMMAND_LINE, source.id, source.row.seq))
    actions.signal(COMMAND_LINE, fork.id, "go")
    fork.result()
    let_receivers_finish(receiver, [fork, source])
    assert paid() == ["x"] * 3


def test_a_child_does_not_repeat_the_one_that_it_replaces(staff, target, order, paid, receiver):
    target.script(order, "x", "raise")
    parent = staff.start_agent("replacing", order=order, to=receiver)
    parent.result()
    let_receivers_finish(receiver, [Run(e.facts.child) for e in parent.events("child.started")])
    assert paid() == ["x"] * 3


def test_a_parent_hears_from_the_child_that_replaces_a_failed_one(staff, target, order):
    target.script(order, "x", "raise")
    assert staff.start_agent("listening", order=order).result() == 2
