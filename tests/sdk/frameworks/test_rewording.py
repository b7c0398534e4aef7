"""Which recorded message a changed one replaces."""

import pytest

from counterfoil.frameworks._replies import pair_up


def test_a_message_that_waits_alone_is_the_next_one_whatever_it_says():
    assert pair_up(["Wholly new."], ["First.", "Second."]) == [("Wholly new.", "First.")]


def test_unless_it_has_the_data_of_a_later_one():
    assert pair_up(["See to B2"], ["Refund A1", "Refund B2"]) == [("See to B2", "Refund B2")]


@pytest.mark.parametrize("data", [("A1", "B2"), ("丢", "坏"), ("lost parcel", "torn parcel")])
def test_messages_side_by_side_are_paired_by_their_data_and_not_their_order(data):
    was, now = [f"Refund {each}" for each in data], [f"Please see to {each}" for each in data]
    assert sorted(pair_up(now[::-1], was)) == sorted(zip(now, was, strict=True))


@pytest.mark.parametrize("now", [["One.", "Two."], ["Move 2 to 1", "Move 1 to 2"]])
def test_no_reply_is_given_out_on_a_guess(now):
    assert pair_up(now, ["From 1 to 2", "From 2 to 1"]) == []
