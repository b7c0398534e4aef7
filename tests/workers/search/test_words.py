"""Which query finds which text, and which parts of a value are indexed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workers.search import words


def finds(query, *texts):
    wanted, stored = words.of_query(query), words.of_texts(texts)
    return bool(wanted.terms) and wanted.terms <= stored.terms and wanted.words <= stored.words


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("Ticket 1008: kettle", ["1008", "#1008", "Ticket 1008", "ticket-1008", "KETTLE  1008,"]),
        ("Ticket 1008", ["\uff11\uff10\uff10\uff18", "\u0661\u0660\u0660\u0668", "10\u200b08"]),
        ("PR-2", ["pr-2", "pr2", "PR 2", "pr_2", "pr\u20112", "(PR-002)"]),
        ("INV0042", ["42", "inv-42"]),
        ("Zoë Straße", ["zoe", "STRASSE", "Zoe\u0308"]),
        ("Ann.Lee@Example.org", ["ann.lee@example.org", "<ann.lee@example.org>", "lee"]),
        ("東京の注文1008", ["東京", "注文", "1008"]),
        ("7f3a9b21-0000-4000-8000-00000000abcd", ["7F3A9B2100004000800000000000ABCD"]),
    ],
)
def test_a_word_is_found_however_it_is_typed(text, queries):
    assert [query for query in queries if not finds(query, text)] == []


@pytest.mark.parametrize(
    ("query", "texts"),
    [
        ("100", ["Ticket 1008"]),
        ("re_7", ["re_8", "7 days"]),
        ("ann@example.org", ["ann@other.org", "bob@example.org"]),
        ("京東", ["東京"]),
        ("ticket 1009", ["Ticket 1008"]),
        ("secret", ["The PIN is [secret]."]),
    ],
)
def test_a_near_miss_is_no_match(query, texts):
    assert not finds(query, *texts)


@given(st.text())
def test_any_text_with_a_word_finds_itself(text):
    assert finds(text, text) or not words.of_query(text).terms or "[secret]" in text


def test_only_short_values_of_an_input_are_taken_and_shallow_ones_first():
    input = {
        "rows": [{"n": n} for n in range(500)],
        "letter": "word " * 50,
        "ticket": 7,
        "ok": True,
    }
    taken = list(words.short_values(input))
    assert taken[:2] == ["ticket 7", "n 0"] and len(taken) == words.MOST_VALUES


def test_ids_are_told_from_amounts_times_and_prose():
    result = {
        "id": "re_abc",
        "orderId": 12,
        "amount": 4711,
        "total": "250.00",
        "paid": "yes",
        "at": "2027-01-15T10:00:00Z",
        "text": 'Made 2 refunds: {"first": "re_7"}, and PO-88.',
    }
    assert list(words.ids(result)) == ["re_abc", "12", "re_7", "PO-88."]
    assert list(words.ids(4711)) == ["4711"]
