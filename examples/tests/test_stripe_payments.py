from counterfoil.testing import Bench, crash_everywhere
from examples.stripe_payments import renewal, return_desk
from examples.tests.local_stripe import DECLINED_CARD


@crash_everywhere
def test_a_large_refund_is_approved_and_made_once(local_stripe):
    bench, charge = Bench(), local_stripe.charge()
    task = bench.start(return_desk, ticket="42", charge=charge, cents=25_000)
    assert local_stripe.refunds(charge) == []
    bench.approve("refund_charge")
    result = task.result()
    [refund] = local_stripe.refunds(charge)
    assert (result, refund["amount"]) == (f"Refund {refund['id']} has succeeded.", 25_000)


def test_the_same_ticket_again_gets_the_first_refund(local_stripe):
    bench, charge = Bench(), local_stripe.charge()
    first, second = (bench.start(return_desk, ticket="42", charge=charge, cents=900) for _ in "12")
    assert first.result() == second.result()
    assert len(local_stripe.refunds(charge)) == 1


def test_a_rate_limit_is_waited_out_under_one_key(local_stripe):
    charge, local_stripe.rate_limits, local_stripe.keys = local_stripe.charge(), 2, []
    Bench().start(return_desk, ticket="42", charge=charge, cents=900).result()
    [refund] = local_stripe.refunds(charge)
    assert local_stripe.keys == [refund["metadata"]["call"]] * 3


def test_a_refund_of_an_unknown_charge_needs_no_person(local_stripe):
    task = Bench().start(return_desk, ticket="42", charge="ch_unknown", cents=900)
    assert task.result() == "Not refunded: Not Found"


@crash_everywhere
def test_a_good_card_is_charged_once(local_stripe):
    customer = local_stripe.customer()
    result = Bench().start(renewal, customer=customer, cents=1500).result()
    [charge] = local_stripe.charges(customer)
    assert result == f"Paid with {charge['id']}."


def test_a_declined_card_needs_no_person(local_stripe):
    customer = local_stripe.customer(DECLINED_CARD)
    task = Bench().start(renewal, customer=customer, cents=1500)
    assert task.result() == "Ask for another card. Your card was declined."
    assert [charge["status"] for charge in local_stripe.charges(customer)] == ["failed"]
