"""Stored values as people read them."""

import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from html import unescape
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from django.template.loader import render_to_string
from django.utils.html import escape, strip_tags
from pydantic import BaseModel, SecretStr

from console.http.pages import lookalikes, text, values
from console.notifications import wording
from console.timeline import differences
from counterfoil import codec
from ledger.viewing.timeline import Payload

A = "\N{CYRILLIC SMALL LETTER A}"


class Speed(enum.Enum):
    FAST = 1


@dataclass
class Line:
    part_name: str
    count: int


class Address(BaseModel):
    city: str
    country: str = "FR"


def shown(value):
    part = Payload(commitment="0" * 64, state="shown", content=codec.encode(value), size=0)
    return values.present(uuid4(), "arguments", part)


def said(html):
    return " ".join(unescape(strip_tags(html)).split())


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (Decimal("250.00"), "250.00"),
        (Decimal("-1234567.8901234567890123456789012"), "-1234567.8901234567890123456789012"),
        (Decimal("1E+3"), "1000"),
        (Decimal("1E+999999"), "1E+999999 number"),
        (1e-7, "0.0000001"),
        (float("nan"), "NaN number"),
        (10**40, str(10**40)),
        ("250", "250 text"),
        ("€ 12,50", "€ 12,50 text"),
        ("No", "No text"),
        ("lost", "lost"),
        ("ch_1 ", "ch_1 ends with a space"),
        ("", "Empty text"),
        ("Empty text", "Empty text text"),
        (False, "No"),
        (None, "None"),
        ([], "Empty list"),
        (date(2027, 1, 15), "15 January 2027 date"),
        (datetime(2027, 1, 15, 14, tzinfo=UTC), "15 January 2027, 14:00 UTC"),
        (
            datetime.fromisoformat("2027-01-15T14:00:00.000005"),
            "15 January 2027, 14:00:00.000005 no time zone",
        ),
        (
            datetime(2027, 1, 15, 14, tzinfo=ZoneInfo("America/Lima")),
            "15 January 2027, 14:00 UTC-05:00 America/Lima",
        ),
        (time(9, 30, 10), "09:30:10 no time zone"),
        (-timedelta(days=1, hours=2, seconds=10.5), "minus 1 day 2 hours 10.5 seconds duration"),
        (timedelta(0), "0 seconds duration"),
        (b"\x00\xff", "00 ff 2 bytes, in hexadecimal"),
        (UUID(int=1), f"{UUID(int=1)} UUID"),
        (Speed.FAST, "1 Speed.FAST"),
        (SecretStr("hunter2"), "Secret"),
        ([Line("nut", 2)], "Line part name nut count 2"),
        (Address(city="Lyon"), "Address city Lyon country FR not set, so the default"),
        ({1: "a", "1": "b"}, '1 a "1" b'),
        ({"sku_a": {"sku_b": 1}}, "sku a sku_b 1"),
        ({"pay_to": "a", "Pay to": "b"}, "pay_to a Pay to b"),
    ],
)
def test_a_value_is_put_into_words(value, words):
    assert said(shown(value).html) == words


def test_nothing_is_lost_however_deep_it_lies():
    value = "the end"
    for _ in range(90):
        value = [value]
    assert '["the end"]' in said(shown(value).html)


def test_text_is_never_markup_in_any_place():
    value = shown({"<b>": ["<b>", {"<b>": "<b>\u202e"}]})
    for html in (value.html, value.gist):
        assert ("<b>" in html, "\u202e" in html, html.count("&lt;b&gt;")) == (False, False, 4)
    assert value.hidden == 1


def test_one_line_quotes_the_text_that_could_pass_for_a_number_and_says_when_it_is_cut():
    call = {"ticket": "1007", "amount": Decimal("250.00"), "tags": ["a", "b"], "note": "x\ny"}
    assert said(shown(call).gist) == "ticket: “1007”, amount: 250.00, tags: (a, b), note: x y"
    assert said(shown(list(range(1000))).gist).endswith("…")
    assert len(said(shown("x" * 1000).gist)) == 160


@pytest.mark.parametrize(
    ("words", "marked"),
    [
        (f"p{A}ypal", A),
        (f"pay@{A}{A}{A}.example", A * 3),
        ("\u041c\u043ec\u043a\u0432\u0430", "c"),
        ("\N{MATHEMATICAL SANS-SERIF SMALL A}cme", "\N{MATHEMATICAL SANS-SERIF SMALL A}"),
        ("Москва and Zürich, IT-отдел, iPhoneを買う, 5μm, Ελλάδα", ""),
    ],
)
def test_only_letters_of_mixed_scripts_are_marked(words, marked):
    assert "".join(found.letter for found in lookalikes.find(words)) == marked
    assert text.prose(f"<{words}&").count('class="lookalike"') == len(marked)
    assert said(text.prose(f"<{words}&")) == f"<{words}&"


@pytest.mark.parametrize(
    ("old", "new", "sides"),
    [
        (
            date(2027, 1, 15),
            date(2027, 2, 15),
            ("15 January 2027 (date)", "15 February 2027 (date)"),
        ),
        (250, "250", ("250", "250 (text)")),
        (250, Decimal(250), ("250", 'Decimal("250")')),
        ("a\nb", "a\r\nb", (r'"a\nb"', r'"a\r\nb"')),
    ],
)
def test_a_change_always_shows(old, new, sides):
    [change] = differences.between(shown({"due_on": old, "n": 1}), shown({"due_on": new, "n": 1}))
    assert (change.name, said(change.old), said(change.new)) == ("due on", *sides)


def test_a_summary_in_mail_or_chat_names_a_lookalike_letter():
    assert wording._for_people("Pay paypal") == "Pay paypal"
    assert wording._for_people(f"Pay p{A}ypal").endswith("has the Cyrillic small letter a.)")


@pytest.mark.parametrize(
    ("message", "words"), [("<No> funds.", "<No> funds."), ("", "An error with no message")]
)
def test_an_error_leads_with_its_words_and_tells_its_type_quietly(message, words):
    content = codec.encode({"type": "NotExecuted", "message": message, "traceback": ""})
    part = Payload(commitment="0" * 64, state="shown", content=content, size=0)
    error = values.present(uuid4(), "error", part)
    assert error.words == words
    for html in (error.gist, render_to_string("shared/value.html", {"value": error})):
        assert f'{escape(words)} <span class="type">NotExecuted</span>' in html
