import datetime as dt
import enum
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Literal
from urllib.parse import urlencode

import pytest
from django.http import QueryDict
from django.template.loader import render_to_string
from pydantic import Field

from console.http.pages.schema_forms import SchemaForm, dates, numbers
from console.http.pages.schema_forms.notation import BadInput
from counterfoil._signatures import schemas
from ledger.errors import Invalid

NUMBERS = {
    "1234.56": ["1.234,56", "1,234.56", "1 234,56", "1\u202f234,56", "1'234.56", " +1234,56 "],
    "1234.50": ["1\u2019234.50", "\u0661\u066c\u0662\u0663\u0664\u066b\u0665\u0660"],
    "1234567": ["1,234,567", "1.234.567", "12,34,567", "1 234 567", "1'234'567.-"],
    "-12.5": ["-12,5", "\u221212.5", "(12.5)", "12,5-", "\u200e-\u06f1\u06f2\u066b\u06f5"],
    "0.125": ["0,125", ".125", "1.25e-1"],
    "1234.567": ["1234,567", "1,234.567", "1 234,567"],
}
NEW_YEARS_EVE = (
    "2026-12-31|31.12.2026|31. 12. 2026|31/12/2026|12/31/2026|31 Dec 2026|31-DEC-2026|20261231|"
    "December 31st, 2026|Thu, 31 Dec 2026|31. Dezember 2026|31 de diciembre de 2026|"
    "2026年12月31日|2026-12-31 00:00:00|\u0663\u0661/\u0661\u0662/\u0662\u0660\u0662\u0666"
)


def test_local_notations_are_read():
    for number, notations in NUMBERS.items():
        assert [str(numbers.read(typed)) for typed in notations] == [number] * len(notations)
    assert {dates.read_date(typed) for typed in NEW_YEARS_EVE.split("|")} == {dt.date(2026, 12, 31)}
    for typed in ["31 Dec 2026 5:30 pm", "2026-12-31T16:30:00Z", "31.12.2026, 11:30 -05:00"]:
        moment = dates.read_moment(typed, "Europe/Paris")
        assert moment == dt.datetime(2026, 12, 31, 16, 30, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("read", "typed", "why"),
    [
        (numbers.read, "1,234", "Write 1234 or 1.2340."),
        (numbers.read, "-1.500", "Write -1500 or -1.5."),
        (numbers.read, "$5", "currency"),
        (numbers.read_whole, "2,5", "not a whole number"),
        *(
            (numbers.read, t, "not a number")
            for t in ["1,2,3", "1,234,5", "1 2", "10²", "NaN", "-"]
        ),
        (dates.read_date, "03/04/2026", "Write 3 Apr 2026 or 4 Mar 2026."),
        (dates.read_date, "31.12.26", "four digits"),
        (dates.read_date, "30 Feb 2026", "not a day in the calendar"),
        (dates.read_date, "Mon 31 Dec 2026", "is a Thursday"),
        (dates.read_time, "13 pm", "not a time"),
        (dates.read_moment, "31 Dec 2026", "not a date with a time"),
        (dates.read_moment, "31 Dec 2026 17:30", "time zone"),
        (dates.read_moment, "31 Dec 2026 17:30 CST", "time zone"),
        (dates.read_moment, "25 Oct 2026 02:30 Europe/Paris", "clocks change"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_the_reason(read, typed, why):
    with pytest.raises(BadInput) as refusal:
        read(typed)
    assert why in str(refusal.value)


class Speed(enum.Enum):
    SLOW = 1
    FAST = 2


@dataclass
class Part:
    name: str
    count: Annotated[int, Field(gt=0)]
    inner: "Part | None" = None


@dataclass
class Order:
    supplier: Literal["acme", "<b>bolt</b>"]
    price: Annotated[Decimal, Field(le=5000)]
    urgent: bool
    speed: Speed | None
    parts: list[Part]
    days: list[dt.date]
    flags: list[Literal["a", "b"]] = field(default_factory=list)
    extra: dict[str, int] | None = None
    note: str = "none"


SHAPE = schemas.AnswerSchema(Order)
TYPED = {
    "input.supplier": '"acme"',
    "input.price": "1.234,50",
    "input.urgent": "false",
    "rows of input.parts": "2",
    "input.parts.2.name": "nut",
    "input.parts.2.count": "1 000",
    "input.days": "31.12.2026\r\n\r\n1 Jan 2027",
    "input.flags": ['"a"', '"b"'],
    "input.extra": '{"x": 1}',
}


def sent(data, schema=SHAPE.schema):
    return SchemaForm(schema, QueryDict(urlencode(data, doseq=True)))


def html(form):
    return render_to_string("schema_forms/form.html", {"fields": form})


def test_a_form_gives_what_the_agents_own_type_reads():
    days = [dt.date(2026, 12, 31), dt.date(2027, 1, 1)]
    assert SHAPE.read(sent(TYPED).read()) == Order(
        "acme", Decimal("1234.50"), False, None, [Part("nut", 1000)], days, ["a", "b"], {"x": 1}
    )


def test_each_fault_is_shown_by_its_field_and_nothing_typed_is_lost():
    wrong = {"input.price": "6 000", "input.parts.2.count": "0", "input.days": "x\n03/04/2026"}
    form = sent(TYPED | wrong | {"input.urgent": ""})
    with pytest.raises(Invalid, match=r"Price: 6000 is greater than .* And 3 more"):
        form.read()
    page = html(form)
    assert page.count('class="error"') == 4
    assert all(kept in page for kept in ['value="6 000"', "nut</textarea>", "x\n03/04/2026"])
    assert "<b>" not in page


def test_asking_for_another_row_sends_nothing():
    form = sent(TYPED | {"add_row": "input.parts"})
    assert not form.is_sent
    assert 'name="input.parts.3.name"' in html(form)


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "string"}, " as typed ", " as typed "),
        ({"type": ["number", "null"]}, "", None),
        ({"oneOf": [{"const": 1, "title": "One"}, {"const": 2}]}, "2", 2),
        ({}, "[1]", [1]),
        ({"type": "array", "items": {"$ref": "#"}}, "[[]]", [[]]),
    ],
)
def test_a_single_value_or_an_odd_schema_has_a_field_too(schema, typed, value):
    form = sent({"input": typed}, schema)
    assert form.read() == value
    assert 'name="input"' in html(form)
