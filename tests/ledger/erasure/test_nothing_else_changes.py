"""Erasure and retention change what can be read, and no decision."""

import pytest

from approvals.policy import managing
from ledger.access import encryption
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import requests
from ledger.errors import Conflict, Invalid
from ledger.models import ErasedCapAmount, Task
from tests.ledger.erasure.support import erase, expire, findings, holding
from tests.support.tasks import Run, tamper
from tests.support.waiting import unique, until
from workers import actions

pytestmark = pytest.mark.slow


@pytest.fixture
def cap(office):
    """Applies a cap on refunds. Those of earlier tests are in other orders, and do not count."""

    def apply(order, terms):
        rule = f'name = "cap"\nwhen = "order == \'{order}\'"\ncap = {{ {terms} }}\nthen = "deny"'
        managing.apply(COMMAND_LINE, f'[[rule]]\ntool = "refund{office.suffix}"\n{rule}')

    yield apply
    managing.apply(COMMAND_LINE, "")
    # What was kept for this rule says nothing of the next test's, so let the window pass.
    expire(), expire()


def refund(office, order, customer, amount):
    return office.start_agent("refunding", order=order, customer=customer, amount=amount).result()


@pytest.mark.parametrize("how", ["request", "retention"])
def test_an_erased_call_counts_towards_a_cap_as_before(office, cap, order, paid, how):
    cap(order, 'sum = "amount", per = "customer", over = 500, window = "3d"')
    who = unique("someone")
    assert refund(office, order, who, 400) == "paid"
    erase(subject=who) if how == "request" else expire("refunding" + office.suffix)
    assert holding(who) == set()
    assert not any(who in encryption.decrypt(row.sealed) for row in ErasedCapAmount.objects.all())
    cap(order, 'sum = "amount", per = "customer", over = 550, window = "3d"')
    asked = [(who.upper(), 151), (who, 150), (unique("another"), 550)]
    assert [refund(office, order, *one) for one in asked] == ["denied", "paid", "paid"]
    assert len(paid()) == 3
    expire(), expire()
    assert not ErasedCapAmount.objects.exists()


@pytest.mark.parametrize(
    "loss", ["DELETE FROM ledger_capshare", "UPDATE ledger_capshare SET sealed = sealed || '00'"]
)
def test_an_erased_amount_that_was_not_kept_makes_no_room(office, cap, order, paid, loss):
    cap(order, 'sum = "amount", over = 500, window = "3d"')
    who = unique("someone")
    assert refund(office, order, who, 400) == "paid"
    erase(subject=who), tamper(loss)  # The first release kept nothing either.
    assert (refund(office, order, "another", 400), len(paid())) == ("denied", 1)


def test_a_later_cap_on_the_number_of_calls_counts_an_erased_one(office, cap, order):
    who = unique("someone")
    assert refund(office, order, who, 1) == "paid"
    erase(subject=who)
    cap(order, 'over = 2, window = "3d"')
    assert [refund(office, order, "another", 1) for _ in "12"] == ["paid", "denied"]


@pytest.mark.parametrize("how", ["request", "retention"])
def test_an_erased_memory_value_is_refused_until_it_is_written_again(office, how):
    first = office.start_agent("takings", key=(key := unique("k"))).reaches("completed")
    erase(task=first.id) if how == "request" else expire(first.row.agent)
    adding, locking = (office.start_agent(a, key=key) for a in ("takings", "locking"))
    for task in (adding, locking):
        assert f"was erased with task {first.id}" in task.reaches("failed").outcome["message"]
    office.start_agent("setting", key=key, value=100).reaches("completed")
    actions.retry(COMMAND_LINE, adding.id)
    assert adding.result() == 200


def test_a_key_that_was_emptied_is_still_empty(office):
    task = office.start_agent("setting", key=(key := unique("k")), value=None).reaches("completed")
    erase(task=task.id)
    assert office.start_agent("locking", key=key).result() is True


def test_a_repeated_delivery_to_an_erased_task_does_nothing(office):
    def deliver():
        agent, input = "echo" + office.suffix, {"data": "x"}
        return actions.deliver(COMMAND_LINE, agent, "k", "go", 1, "once", input=input)

    task, _ = deliver()
    erase(task=Run(task).reaches("completed").id)
    assert deliver() == (task, False)


def waiting_parent(office, order):
    parent = office.start_agent("patient_parent", order=order, what=unique("a private thing"))
    parent.reaches("waiting", "signal")
    return parent, Run(Task.objects.get(root=parent.id, agent="failing" + office.suffix).id)


def test_what_unfinished_work_depends_on_is_kept_until_it_ends(office, order, paid):
    parent, grandchild = waiting_parent(office, order)
    expire(grandchild.row.agent)
    with pytest.raises(Conflict, match=f"has effects that task {parent.id}"):
        erase(task=grandchild.id)
    actions.signal(COMMAND_LINE, parent.id, "go")
    assert parent.result().startswith("a private thing")
    assert len(paid()) == 1

    plan = requests.preview(COMMAND_LINE, grandchild.id)
    assert {entry.task.id: entry.why for entry in plan.entries}[parent.id] == "repeat"
    expire(grandchild.row.agent)
    assert grandchild.row.erased_at


def test_children_of_a_task_that_never_ends_expire_unless_it_needs_them(office, order, paid):
    parent = office.start_agent("dispatcher", order=order)
    errands = Task.objects.filter(source=parent.id).order_by("created_at")

    def run_errand(what, then_continue=True):
        count = errands.count()
        actions.signal(COMMAND_LINE, parent.id, "errand", what)
        until(lambda: errands.exclude(ended=None).count() > count, "the errand")
        if then_continue:
            actions.signal(COMMAND_LINE, parent.id, "continue")
            until(lambda: parent.row.continuation > count, "the continuation")

    for what in ("plain", "undoable", "failing"):
        run_errand(what)
    run_errand("latest", then_continue=False)
    expire("errand" + office.suffix)
    assert [bool(task.erased_at) for task in errands.all()] == [True, False, False, False]

    actions.signal(COMMAND_LINE, parent.id, "continue")
    run_errand("plain")  # The code means this repeat, and it is sent.
    run_errand("failing")  # The work never saw the first one, so this one is not.
    actions.cancel(COMMAND_LINE, parent.id, "Enough.")
    parent.reaches("cancelled")
    assert paid() == ["plain", "undoable", "failing", "latest", "plain", "undo undoable"]


def continued_after_its_child(office, agent, order):
    parent = office.start_agent(agent, order=order)
    if agent == "dispatcher":
        actions.signal(COMMAND_LINE, parent.id, "errand", "plain")
    child = until(Task.objects.filter(source=parent.id, ended="completed").first, "the errand")
    actions.signal(COMMAND_LINE, parent.id, "continue")
    parent.records("task.continued")
    return parent, Run(child.id)


def test_a_child_that_the_saved_state_names_is_kept_for_its_join(office, order):
    parent, child = continued_after_its_child(office, "collector", order)
    expire("errand" + office.suffix)
    assert not child.row.erased_at
    actions.signal(COMMAND_LINE, parent.id, "collect")
    parent.reaches("completed")


def test_a_damaged_parent_keeps_its_children_and_delays_no_other_expiry(office, order):
    parent, child = continued_after_its_child(office, "dispatcher", order)
    other = office.start_agent("errand", order=order, what="other").reaches("completed")
    change = "UPDATE ledger_event SET facts = {} WHERE chain = %s AND type = 'task.continued'"
    tamper(change.format("facts || ' '::bytea"), parent.id)
    try:
        expire("errand" + office.suffix)
    finally:
        tamper(change.format("rtrim(facts, ' '::bytea)"), parent.id)
    assert other.row.erased_at and not child.row.erased_at


def test_a_reason_that_names_the_subject_is_refused(office, order):
    who = unique("someone")
    assert refund(office, order, who, 1) == "paid"
    digest = requests.preview(COMMAND_LINE, subject=who).digest
    with pytest.raises(Invalid, match="The reason names the person"):
        requests.erase(COMMAND_LINE, f"Asked for by {who.upper()}.", digest, subject=f" {who}")
    assert holding(who)


def test_a_fork_does_not_repeat_an_effect_that_has_expired(office, order, paid):
    parent, grandchild = waiting_parent(office, order)
    actions.kill(COMMAND_LINE, parent.id, "Enough.")
    expire(grandchild.row.agent)
    fork = Run(actions.fork(COMMAND_LINE, parent.id, parent.row.seq))
    actions.signal(COMMAND_LINE, fork.id, "go")
    assert "whose record has been erased" in fork.result()
    assert (len(paid()), findings()) == (1, [])


def test_an_erased_call_still_counts_towards_a_rate_and_a_budget(office, order, paid):
    first = office.start_agent("paying_hourly", order=order).reaches("completed")
    erase(task=first.id)
    office.start_agent("paying_hourly", order=order).records("intent.throttled")
    assert (len(paid()), first.row.calls) == (1, 1)
