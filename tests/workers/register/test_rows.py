"""The calls behind a figure of the register."""

import re

import pytest

from approvals.requests import votes
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import actor
from tests.support.unattended import Unattended
from tests.workers.register.support import catch_up

pytestmark = pytest.mark.slow


def test_a_row_has_its_case_and_tells_a_call_that_was_sent_back_from_a_rejected_one(own):
    idle, approver = Unattended(), actor("approver")
    for title, vote in [("Ticket 7", votes.request_changes), ("Ticket 8", votes.reject)]:
        request = idle.approval(title)
        vote(approver, request.id, request.digest, "Too much.")
    catch_up()
    asked = {"agent": idle.agent, "since": "2020-01-01", "figure": "not_done"}
    said = words(signed_in("auditor").get("/audit/calls/", asked))
    assert re.search("Sent back .* Ticket 7 .* Rejected .* Ticket 8", said)
    api = Api.holding("auditor")
    assert [call["state"] for call in api.all("/register/calls", **asked)] == [
        "returned",
        "rejected",
    ]
    report = Bundle.of(agents=[idle.agent])["report.html"].decode()
    assert re.findall("<td>(Sent back|Rejected)<small>", report) == ["Sent back", "Rejected"]
