from decimal import Decimal

from counterfoil.testing import Bench, crash_everywhere
from examples import outbox
from examples.tests.scripted_model import REFUND
from examples.tool_calling import refund_assistant


@crash_everywhere
def test_the_refund_is_approved_and_paid_once(model):
    outbox.clear()
    bench = Bench()
    task = bench.start(refund_assistant)
    assert outbox.lines() == []
    request = bench.approve("refund_order")
    assert request.arguments == {"order": "1042", "amount": Decimal("180.00")}
    assert task.result() == "That is done."
    assert outbox.lines() == ["Refunded 180.00 for order 1042"]


def test_the_model_hears_of_a_rejection_and_from_an_operator(model):
    bench = Bench()
    task = bench.start(refund_assistant)
    task.interrupt("Offer a voucher.")
    bench.reject("It was delivered.")
    task.result()
    refusal, interruption = model.requests[-1]["messages"][-2:]
    assert "It was delivered." in refusal["content"]
    assert interruption == {"role": "user", "content": "Offer a voucher."}
    assert outbox.lines() == []


def test_what_the_model_makes_up_runs_nothing(model, monkeypatch):
    made_up = [
        ("wire_money", "{}"),
        ("refund_order", '{"order": "1042", "amount": "NaN"}'),
        ("refund_order", '{"order": "1042", "amount": -5}'),
        ("refund_order", "{not json"),
    ]
    monkeypatch.setattr(model, "script", [(None, made_up), REFUND[-1]])
    Bench().start(refund_assistant).result()
    assert all("error" in told["content"] for told in model.requests[-1]["messages"][-4:])
    assert outbox.lines() == []
