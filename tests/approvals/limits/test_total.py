"""The running total, against simply adding up the calls."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.limits.total import Amount, OpenCall, Total

START = datetime(2027, 1, 1, tzinfo=UTC)
AMOUNTS = st.none() | st.decimals(0, 10**30, places=6)
CALLS = st.lists(st.tuples(AMOUNTS, st.sampled_from(["open", "succeeded", "failed"])), max_size=20)


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(CALLS, st.integers(-1, 20), st.integers(0, 20))
def test_it_is_the_sum_of_the_open_calls_and_the_successes_in_the_window(calls, since, saved):
    total = Total()
    for second, (amount, end) in enumerate(calls):
        id = uuid4()
        total.open[id] = OpenCall(task=id, seq=1, digest="", amount=Amount.of(amount))
        if end != "open":
            total.settle(id, START + timedelta(seconds=second), succeeded=end == "succeeded")
    stored, total.unsaved = total.unsaved[:saved], total.unsaved[saved:]

    def find(series, moment):
        return next(entry for entry in stored if entry.at > moment)

    counted = [
        Amount.of(amount)
        for second, (amount, end) in enumerate(calls)
        if end == "open" or (end == "succeeded" and second > since)
    ]
    first = total.first_after(START + timedelta(seconds=since), find)
    assert total.used(first) == Amount.sum(counted)


def test_an_absurd_amount_leaves_no_trace_once_it_is_out_of_the_window():
    total = Total()
    for second, amount in enumerate(["1E+999999999", "1E-999999999", "0.10"]):
        total.add(Amount.of(Decimal(amount)), START + timedelta(seconds=second))
    windows = (total.first_after(START + timedelta(seconds=n), None) for n in (-1, 0, 1))
    whole, rounded_up, last = (total.used(first).value for first in windows)
    assert (whole, last) == (None, Decimal("0.10")) and last < rounded_up < Decimal("0.1001")
