import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy import parsing
from ledger.errors import Invalid

POLICY = """\
# Refunds
[agent.support]
tools = ["refund", "notify"]

[[rule]]
name = "large"
tool = "refund"
when = ["amount > 100", 'currency in ["EUR", "GBP"]']
then = "ask"
quorum = 2
expires = "4h"

[[rule]]
name = "daily"  # quorum = 1
cap = { sum = "amount", over = 1000.50, window = "24h", per = "customer.id" }
then = "ask"
quorum = 3
"""


def read(source):
    return parsing.parse(parsing.normalise(source))


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + POLICY.encode(),
        POLICY.replace("\n", "\r\n").encode(),
        POLICY.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + POLICY.encode("utf-16-be"),
        "\ufeff" + POLICY.rstrip(),
    ],
)
def test_however_an_editor_saved_it_the_rules_are_the_same(saved):
    assert parsing.normalise(saved) == POLICY
    assert [rule.gate.quorum for rule in read(saved).rule] == [2, 3]


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_text_is_read_exactly_however_odd_it_looks(text, encoding):
    assert parsing.normalise(text.encode(encoding)) == parsing.normalise(text)


@pytest.mark.parametrize(
    "saved",
    ["when = 'city == \"Zürich\"'".encode("cp1252"), b"\x89PNG\r\n", b"\xff\xfea", "\ud800"],
)
def test_what_is_not_unicode_is_refused_and_never_guessed_at(saved):
    with pytest.raises(Invalid, match="Save it as UTF-8"):
        parsing.normalise(saved)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("quorum = 3", "qourum = 3", "Line 17: there is no key 'qourum'. Did you mean quorum?"),
        ("window =", "windw =", "Line 15: there is no key 'windw'. Did you mean window?"),
        ("tools =", "tool =", "Line 3: there is no key 'tool'. Did you mean tools?"),
        ("[[rule]]", "[[rules]]", "Line 5: there is no key 'rules'. Did you mean rule?"),
        ("[agent.", "[agents.", "Line 2: there is no key 'agents'. Did you mean agent?"),
        ('"ask"', '"Ask"', "Line 9: then must be one of allow, ask, deny, stop, not 'Ask'. Did"),
        ('"ask"', '"deny"', 'Line 5: expires means something only with then = "ask"'),
        ('then = "ask"', "", "Line 5: this rule needs a key 'then'"),
        ("quorum = 2", 'quorum = "2"', "Line 10: quorum must be a whole number"),
        ("quorum = 2", "quorum = 0", "Line 10: quorum must be greater than or equal to 1"),
        ("quorum = 2", "groups = []", "Line 5: groups is empty"),
        ("quorum = 2", 'escalate_after = "1h"', "needs both escalate_after and escalate_to"),
        ('"4h"', '"4 weeks"', "Line 11: '4 weeks' is not a duration"),
        ("> 100", "> 1,000", "Line 8: '1,000' is not one value"),
        ("> 100", "> '100'", "Line 8: '>' takes a number"),
        ("> 100", "> nan", "Line 8: '>' takes a number"),
        ("> 100", "= 100", "Line 8: 'amount = 100' is not a condition"),
        ("> 100", "> 1 and x < 2", "For several conditions, give a list"),
        ('"GBP"', "7", "all of one kind"),
        ("1000.50", '"1000"', "Line 15: '1000' is not a number"),
        ('"daily"', '"large"', "Line 14: another rule is named large"),
        ('"daily"', "\u201cdaily\u201d", "(at line 14, column 8). Use straight quotes"),
        ("quorum = 2", "quorum\u00a0= 2", "Line 10: it has a no-break space (U+00A0). Delete"),
        ("quorum = 2", "\u200bquorum = 2", "Line 10: it has a zero width space (U+200B)"),
        ('"refund"\nw', '"refund\u00a0"\nw', "It has a no-break space (U+00A0)"),
        ("> 100", "> 1\u202f000", "It has a narrow no-break space (U+202F)"),
        ('"daily"', '"a\u00a0day"', "It has a no-break space (U+00A0)"),
        ('"daily"', '"a\u202eday"', "It has a right-to-left override (U+202E)"),
        ('"daily"', '"a\\nday"', "has a character that cannot be seen"),
        ('"daily"', '"large "', "begins or ends with a space"),
        ('"daily"', '"?!"', "needs a letter or a digit"),
        ("# Refunds", "```toml", "It begins with ```"),
        ('"daily"', "7", "Put it in quotes"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_the_likely_word(old, new, said):
    with pytest.raises(Invalid) as refusal:
        read(POLICY.replace(old, new, 1))
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "name",
    [
        "Refunds over 1,000 € (finance's rule)",
        "बड़ी धनवापसी",
        "การคืนเงินจำนวนมาก",
        "高額の返金\u3000承認",
        "بازپرداخت\u200cهای بزرگ",  # noqa: RUF001
    ],
)
def test_a_name_is_ordinary_words_in_any_script(name):
    assert read(POLICY.replace("daily", name)).rule[1].name == name


def test_an_odd_space_is_blamed_only_where_it_is_the_cause():
    harmless = POLICY.replace("# Refunds", "#\u00a0Refunds")
    assert read(harmless) == read(POLICY)
    with pytest.raises(Invalid) as refusal:
        read(harmless.replace("quorum = 2", "quorum 2"))
    assert "no-break" not in str(refusal.value)
    with pytest.raises(Invalid, match=r"Line 10: it has a no-break(?s:.*)Line 17: it has"):
        read(POLICY.replace("\nquorum", "\n\u00a0\u00a0quorum"))


@settings(derandomize=True, max_examples=400, database=None, deadline=None)
@given(
    st.integers(0, len(POLICY)),
    st.integers(0, 12),
    st.sampled_from(
        ["", "[]", "{}", "1e999999999999999999999", "true", "\0", "[[", "=", '"', "\n"]
    ),
)
def test_a_mangled_policy_is_read_or_refused_and_nothing_else(start, length, insert):
    try:
        policy = read(POLICY[:start] + insert + POLICY[start + length :])
    except Invalid as refusal:
        assert refusal.code == "invalid_policy"
    else:
        assert all(rule.gate.quorum >= 1 for rule in policy.rule)
