"""Which changes to a rule count as dropping its need for signed votes."""

import pytest

from approvals.policy import parsing, signing

RULE = """[[rule]]
name = "large"
then = "ask"
signed = true
tool = "refund*"
when = ["amount > 5000", 'currency in ["EUR", "USD"]']
cap = { sum = "amount", over = 9000, window = "1d" }
"""


@pytest.mark.parametrize(
    ("old", "new", "is_dropped"),
    [
        (RULE, "", True),
        ("signed = true", "", True),
        ("signed = true", "signed = true\nobserve = true", True),
        ("signed = true", 'signed = true\nagent = "support"', True),
        ('"ask"\nsigned = true', '"deny"', True),
        ("refund*", "refund", True),
        ("> 5000", "> 5001", True),
        ("> 5000", "< 5000", True),
        (', "USD"', "", True),
        ("when = [", 'when = ["fee > 1", ', True),
        ("9000", "9001", True),
        ("1d", "1h", True),
        ("large", "renamed", False),
        ("signed = true", "signed = true\nquorum = 2", False),
        ("refund*", "re*", False),
        ("> 5000", ">4000", False),
        ('"USD"', '"USD", "GBP"', False),
        ('"amount > 5000", ', "", False),
        ("9000", "8000", False),
        ("cap =", "# cap =", False),
    ],
)
def test_a_rule_is_named_unless_all_of_its_calls_still_need_signed_votes(old, new, is_dropped):
    changed = parsing.parse(RULE.replace(old, new))
    assert signing.dropped(parsing.parse(RULE), changed) == (("large",) if is_dropped else ())
