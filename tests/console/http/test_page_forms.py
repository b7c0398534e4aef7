"""What the pages' forms accept and refuse."""

import pytest

from tests.support.signed_in import signed_in, words


@pytest.mark.parametrize("address", ["/audit/events/?after=", "/audit/retention/?before="])
def test_a_number_of_events_may_have_commas_but_needs_digits(ledger, address):
    admin = signed_in("admin")
    assert admin.get(f"{address}1,000").status_code == 200
    refused = admin.get(f"{address},")
    assert refused.status_code == 400
    assert "must be a whole number of events" in words(refused)
