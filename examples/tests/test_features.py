from datetime import timedelta

import pytest

import counterfoil as cf
from counterfoil.testing import Bench, Refused, crash_everywhere
from examples import outbox
from examples.checks import glossary
from examples.compensation import conference
from examples.continuations import READERS, newsletter
from examples.deploys import onboarding, savings
from examples.helpdesk import ticket
from examples.limits import campaign, stubborn
from examples.mail import send_mail
from examples.parallel import cheapest, trip
from examples.repeats import chase, purchase
from examples.retrying import shipment
from examples.state_driven import invoice
from examples.waiting import checkout, trial

HELD_AND_LET_GO = [
    "Held the hall",
    "Held the caterer",
    "Let go of the caterer",
    "Let go of the hall",
]


def mails():
    return [line.partition(": ")[2] for line in outbox.lines()]


@crash_everywhere
def test_approvals_are_decided_in_any_order():
    outbox.clear()
    bench = Bench()
    task = bench.start(trip)
    flight, hotel = bench.requests
    bench.approve(hotel)
    bench.reject("Take the train.", flight)
    assert task.result() == ["Take the train.", "booked"]
    assert outbox.lines() == ["Booked the hotel"]


@crash_everywhere
def test_plain_code_runs_in_parallel():
    assert Bench().start(cheapest).result() == 95


@crash_everywhere
def test_each_reader_gets_one_newsletter():
    outbox.clear()
    task = Bench().start(newsletter)
    assert task.result() == 3
    assert outbox.lines() == [f"To {reader}: This month's news" for reader in READERS]
    assert task.events.count("task.continued") == 2


@crash_everywhere
def test_a_late_invoice_gets_one_reminder():
    outbox.clear()
    bench = Bench()
    task = bench.start(invoice)
    bench.skip(timedelta(days=15))
    task.signal("paid")
    assert task.result() == "paid"
    assert mails() == ["Your invoice", "Reminder 1"]


def test_an_unpaid_invoice_is_given_up():
    assert Bench().start(invoice).result() == "given_up"
    assert mails() == ["Your invoice", "Reminder 1", "Reminder 2"]


@crash_everywhere
def test_a_signal_from_another_task_waits_to_be_read():
    outbox.clear()
    bench = Bench()
    task = bench.start(trial)
    assert bench.start(checkout, task=task.id, plan="Pro").result() is True
    assert outbox.lines() == []
    assert task.result() == "Upgraded to Pro"
    assert len(outbox.lines()) == 1


@crash_everywhere
def test_the_third_text_waits_a_minute():
    outbox.clear()
    assert Bench().start(campaign).result() >= 60
    assert outbox.lines() == ["Texted 101", "Texted 102", "Texted 103"]


@crash_everywhere
def test_a_loop_is_blocked():
    task = Bench().start(stubborn)
    assert "brought nothing new" in task.error()
    task.raise_budget(calls=51, repeats=4)
    assert (task.status, task.events.count("budget.raised")) == ("blocked", 1)


@crash_everywhere
def test_checks_fail_a_task_and_a_result_can_be_partial():
    bench = Bench()
    task = bench.start(glossary)
    assert (task.result(), task.not_done) == ({"invoice": "Rechnung"}, ["No word for counterfoil"])
    assert "is_short" in bench.start(glossary, words=["long"]).error()
    assert "is_not_empty" in bench.start(glossary, words=[]).error()


@crash_everywhere
def test_cancel_undoes_in_reverse():
    outbox.clear()
    task = Bench().start(conference)
    task.cancel()
    assert (task.status, outbox.lines()) == ("cancelled", HELD_AND_LET_GO)


@crash_everywhere
def test_failure_undoes_in_reverse():
    outbox.clear()
    assert Bench().start(conference).error().startswith("TimeoutError")
    assert outbox.lines() == HELD_AND_LET_GO


@crash_everywhere
def test_neither_a_retry_nor_a_fork_charges_again():
    outbox.clear()
    task = Bench().start(shipment)
    assert "The printer is off" in task.error()
    outbox.write("Printer is on")
    assert task.retry().result() == "shipped"
    assert task.fork(2).result() == "shipped"
    assert outbox.lines().count("Charged for 1042") == 1
    assert outbox.lines().count("Printed a label for 1042") == 1


@cf.agent
def old_onboarding(customer: str = "customer@example.org") -> None:
    send_mail(customer, "Welcome")
    cf.wait_for_signal("signed")


@crash_everywhere
def test_only_a_new_task_takes_the_patched_branch():
    outbox.clear()
    bench = Bench()
    bench.deploy(old_onboarding, instead_of=onboarding)
    old = bench.start(onboarding)
    bench.deploy(onboarding)
    old.signal("signed")
    assert (old.status, mails()) == ("completed", ["Welcome"])
    bench.start(onboarding)
    assert mails() == ["Welcome", "Our terms", "Welcome"]


@cf.agent
def old_savings(euros: int = 0) -> cf.Continue:
    return cf.Continue(euros=euros + cf.wait_for_signal("deposit").value)


@crash_everywhere
def test_saved_state_is_migrated():
    bench = Bench()
    bench.deploy(old_savings, instead_of=savings)
    task = bench.start(savings)
    task.signal("deposit", 7)
    bench.deploy(savings)
    task.signal("deposit", 50)
    task.signal("deposit", 0)
    assert task.result() == 750


@crash_everywhere
def test_a_ticket_is_handed_to_a_person():
    outbox.clear()
    bench = Bench(groups=["support", "leads"])
    task = bench.deliver(ticket, "T-7", "message", "It is late.", customer="c@example.org")
    assert bench.answer({"reply": "Sorry."}).text == "The customer writes: It is late."
    assert (task.result(), mails()) == (1, ["Sorry. (Credit: 0)"])


def test_a_ticket_is_found_by_its_number_and_escalates():
    bench = Bench(groups=["support", "leads"])
    task = bench.deliver(ticket, "T-7", "message", "It is late.", customer="c@example.org")
    assert bench.deliver(ticket, "T-7", "message", "Hello?", customer="c@example.org").id == task.id
    bench.answer({"reply": "Sorry."})
    with pytest.raises(Refused, match="is for support"):
        bench.answer({"reply": "Here."}, by="leads")
    bench.skip(timedelta(hours=5))
    bench.answer({"reply": "Here.", "goodwill": "5.50"}, by="leads")
    assert (task.result(), task.case.key, task.case.stage) == (2, "T-7", "closed")
    assert mails() == ["Sorry. (Credit: 0)", "Here. (Credit: 5.50)"]


@crash_everywhere
def test_a_payment_that_a_timeout_hid_is_not_taken_again():
    outbox.clear()
    bench = Bench()
    task = bench.start(purchase, order="7")
    bench.skip(timedelta(minutes=2))
    assert task.result() is None
    assert outbox.lines() == ["Charged for 7"]


@crash_everywhere
def test_a_reminder_that_the_code_means_goes_out_each_week():
    outbox.clear()
    assert Bench().start(chase, invoice="7").result() is None
    assert outbox.lines() == ["Sent a reminder of 7"] * 3
