"""Timers, signals and questions hold no process, and each is taken once."""

import threading
from decimal import Decimal

import pytest
from django.db import connection

from approvals import group_deletion, questions
from approvals.requests import votes
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.models import Question, Task
from ledger.store.database import query
from tests.support.tasks import Run, actor, approve, group
from tests.support.waiting import unique
from workers import actions, broker


def together(*functions):
    barrier, results = threading.Barrier(len(functions)), []

    def run(function):
        barrier.wait()
        results.append(function())
        connection.close()

    threads = [threading.Thread(target=run, args=[function]) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def test_a_sleep_outlasts_an_emptied_broker_and_chance_replays(crew, order, paid):
    task = crew.script(order, ("chance", 0), ("sleep", 2), ("pay", "after"))
    assert task.reaches("waiting", "timer").row.worker is None
    recorded = [task.part(event.facts.parts["result"]) for event in task.events("value.recorded")]
    queue = {"queue": broker.queue_for(task.row.agent)}
    query("SELECT pgmq.counterfoil_open(%(queue)s)", queue)  # The worker may not have, yet.
    query("SELECT pgmq.purge_queue(%(queue)s)", queue)
    assert task.result()[0][:2] == recorded[:2]
    [started], [fired] = task.events("timer.started"), task.events("timer.fired")
    assert (fired.header.at >= started.facts.until, paid()) == (True, ["after"])


def test_signals_sent_early_are_read_once_each_and_in_order(crew, target, order):
    hold, sender = target.hold(order, "start"), actor("operator")
    task = crew.script(order, ("point", "start"), ("signal", None), ("signal", None), ("signal", 0))
    for value in (1, 1, 2):
        actions.signal(sender, task.id, "go", value, idempotency_key=str(value))
    with pytest.raises(Conflict, match="another signal"):
        actions.signal(sender, task.id, "go", 3, idempotency_key="2")
    hold.release()
    name = accounts.names([sender.id])[sender.id]
    assert task.result()[1:] == [[1, name], [2, name], None]
    with pytest.raises(Conflict, match="completed"):
        actions.signal(sender, task.id, "go")


def test_a_signal_sent_at_the_instant_of_its_wait_is_never_missed(crew, target, order):
    for round in range(15):
        hold = target.hold(order, "start")
        task = crew.script(order, ("point", "start"), ("signal", None))
        assert hold.pid
        hold.release()
        threading.Event().wait(round / 1000)
        actions.signal(COMMAND_LINE, task.id, "go", round)
        assert task.result()[1][0] == round


def test_a_task_signals_another_and_an_operator_interrupts_it(crew, order):
    waiter = crew.script(order, ("signal", None), ("interrupts", 0), ("interrupts", 0))
    waiter.reaches("waiting", "signal")
    actions.interrupt(COMMAND_LINE, waiter.id, "Offer a voucher.")
    assert waiter.row.status == "waiting"
    sender = crew.script(order, ("send", str(waiter.id)))
    told = [[order, f"task:{sender.id}"], [["Offer a voucher.", "command line"]], []]
    assert (sender.result(), waiter.result()) == ([True], told)
    assert crew.script(order, ("send", str(waiter.id))).result() == [False]


def test_one_call_signals_the_live_task_with_a_key_or_starts_it(crew, order):
    service, agent = actor("service"), "script" + crew.suffix
    input = {"order": order, "steps": [["signal", None]] * 4}

    def deliver(n):
        return actions.deliver(service, agent, f" {order}", "go", n, f"{order}{n}", input=input)

    results = together(*(lambda n=n: deliver(n) for n in (1, 2, 3, 3)))
    [task] = {Run(id).id for id, _ in results}
    assert sorted(started for _, started in results) == [False, False, False, True]
    with pytest.raises(Conflict, match="has the key"):
        actions.start(service, agent, input, case={"key": order})
    assert deliver(4) == (task, False)
    assert sorted(value for value, _ in Run(task).result()) == [1, 2, 3, 4]
    assert deliver(4) == (task, False)
    assert deliver(5)[1] is True
    assert Task.objects.filter(starter=service.id).count() == 2


def asked(task):
    task.reaches("waiting", "question")
    return Question.objects.get(task=task.id, status="pending")


def test_a_question_takes_one_valid_answer_from_whom_it_asks(crew):
    buyers = group(unique("buyers")).name
    buyer, other = actor("approver", groups=[buyers]), actor("approver")
    task = crew.start_agent("asker", options={"to": buyers})
    question = asked(task)
    assert [question in questions.inbox(who) for who in (buyer, other)] == [True, False]
    with pytest.raises(Forbidden, match=buyers):
        questions.answer(other, question.id, {"supplier": "north", "price": "1"})
    with pytest.raises(Invalid, match="price"):
        questions.answer(buyer, question.id, {"supplier": "north", "price": "cheap"})
    questions.answer(buyer, question.id, {"supplier": "nobody", "price": "1"})
    with pytest.raises(Conflict, match="already answered"):
        questions.answer(buyer, question.id, {"supplier": "north", "price": "1"})
    task.records("question.asked", 2)
    again = asked(task)
    assert "that supplier is closed" in task.part(again.complaint)
    questions.answer(buyer, again.id, {"supplier": "north", "price": "9.50"})
    assert task.result() == ["north", Decimal("9.50"), accounts.names([buyer.id])[buyer.id]]


def test_a_group_cannot_be_deleted_while_a_question_names_it(crew):
    names = first, later = [group(unique("buyers")).name for _ in range(2)]
    options = {"to": first, "escalate_after": 3600, "escalate_to": later}
    asked(task := crew.start_agent("asker", options=options))
    for name in names:
        with pytest.raises(Conflict, match=f"open question .* names the group {name}"):
            group_deletion.delete(COMMAND_LINE, name)
    actions.kill(COMMAND_LINE, task.id)
    for name in names:
        group_deletion.delete(COMMAND_LINE, name)


def test_a_question_escalates_and_then_expires(crew):
    first, later = (group(unique("buyers")).name for _ in range(2))
    boss = actor("operator", groups=[later])
    options = {"to": first, "escalate_after": 0.5, "escalate_to": later, "expires": 4}
    task = crew.start_agent("asker", options=options)
    task.records("question.escalated")
    assert questions.inbox(boss).filter(task=task.id).exists()
    assert task.result() == "unanswered"
    assert crew.start_agent("asker", options={"to": "no such group"}).result() == "invalid_input"


def test_a_call_that_is_sent_back_never_runs_and_the_agent_gets_the_comment(crew, order, paid):
    task = crew.start_agent("reviser", order=order)
    request = task.pending_approval()
    with pytest.raises(Invalid, match="what should change"):
        votes.request_changes(actor("approver"), request.id, request.digest, " ")
    votes.request_changes(actor("approver"), request.id, request.digest, "second")
    task.records("approval.requested", 2)
    approve(task.pending_approval())
    assert (task.result(), paid()) == ("second", ["second"])


def test_a_task_that_completes_with_a_signal_unread_needs_attention(crew, target, order):
    hold = target.hold(order, "last")
    task = crew.script(order, ("point", "last"))
    actions.signal(COMMAND_LINE, task.id, "reply", "One more thing.")
    hold.release()
    task.result()
    assert task.row.flagged
