"""A call through the gateway is sent only on a genuine signature, as any other is."""

import pytest

from tests.support.passkeys import SIGNED, Signer, write_vote
from tests.support.unattended import Unattended

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("genuine", [True, False])
def test_the_gateway_checks_the_signature_before_it_sends(caller, policy, order, paid, genuine):
    policy(SIGNED)
    task, signer = caller.call("refund", order=order, amount=250).task, Signer()
    request = task.pending_approval()
    signed = signer.assertion(request if genuine else Unattended().approval(signed=True))
    write_vote(request, signer.actor.id, signed)
    task.until(lambda: task.row.blocked or task.intent.status == "succeeded", "its outcome")
    assert (len(paid()), task.row.blocked) == ((1, None) if genuine else (0, "damaged"))
