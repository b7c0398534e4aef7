import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.models import Task
from tests.support.tasks import Run, actor
from workers import actions


@pytest.mark.parametrize(
    ("input", "said"),
    [
        ({}, "'order' is a required property"),
        ({"order": 7}, "order: 7 is not of type 'string'"),
        ({"order": "o", "amuont": 1}, "it takes: order, tool, amount"),
        ({"order": "o", "amount": "12,50"}, "amount: '12,50'"),
        ({"order": "o", "amount": "NaN"}, "amount: 'NaN'"),
        (["o"], "not of type 'object'"),
    ],
)
def test_input_that_does_not_fit_the_signature_makes_no_task(shop, input, said):
    starter = actor("operator")
    with pytest.raises(Invalid) as refusal:
        actions.start(starter, shop.agent, input)
    assert said in str(refusal.value)
    assert not Task.objects.filter(starter=starter.id).exists()


def test_an_unknown_agent_is_refused_with_those_that_the_account_may_start(shop):
    limited = actor("service", agents=[shop.agent, "absent"])
    with pytest.raises(Invalid, match=f"use one of: {shop.agent}.$"):
        actions.start(limited, "absent", {})
    with pytest.raises(Forbidden):
        actions.start(limited, "nested" + shop.suffix, {"order": "o"})


def test_an_idempotency_key_starts_one_task(shop, target, order):
    first, new = actions.start(COMMAND_LINE, shop.agent, {"order": order}, order)
    assert actions.start(COMMAND_LINE, shop.agent, {"order": order}, order) == (first, False)
    with pytest.raises(Conflict, match="another agent or input"):
        actions.start(COMMAND_LINE, shop.agent, {"order": "other"}, order)
    assert (new, [Run(first).result()]) == (True, target.refunds[order])
