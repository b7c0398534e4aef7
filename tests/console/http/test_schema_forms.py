import datetime as dt
import enum
import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from html import unescape
from typing import Annotated, Literal
from urllib.parse import urlencode

import pytest
from django.http import QueryDict
from pydantic import Field

from console.http.pages.schema_forms import SchemaForm
from counterfoil._signatures import schemas
from ledger import numbers
from ledger.errors import Invalid
from tests.support.signed_in import signed_in

pytestmark = pytest.mark.usefixtures("ledger")

NUMBERS = {
    "1234.56": ["1.234,56", "1,234.56", "1 234,56", "1\u202f234,56", "1'234.56", " +1234,56 "],
    "1234.50": ["1\u2019234.50", "1 234.50", "\u0661\u066c\u0662\u0663\u0664\u066b\u0665\u0660"],
    "1234.00": ["1,234.00", "1.234,00"],
    "1234567": ["1,234,567", "1.234.567", "12,34,567", "1\u00a0234\u00a0567"],
    "120.50": ["120,50", "120.50", "\uff11\uff12\uff10\uff0e\uff15\uff10"],
    "-12.5": ["-12,5", "\u221212.5", "\u200e-\u06f1\u06f2\u066b\u06f5"],
    "0.125": ["0,125", ".125", "0.125"],
    "1234.567": ["1234,567", "1,234.567", "1 234,567"],
    "123456789012345678901234567890.01": ["123,456,789,012,345,678,901,234,567,890.01"],
}
NUMBER, WHOLE = {"type": "number"}, {"type": "integer"}
DAY, TIME, MOMENT = ({"type": "string", "format": name} for name in ("date", "time", "date-time"))


def test_local_notations_are_read_exactly():
    for number, notations in NUMBERS.items():
        for typed in notations:
            assert list(map(str, numbers.readings(typed))) == [number], typed


@pytest.mark.parametrize("number", ["1.125", "-999.000", "1250", "0.001", "12.50"])
def test_a_number_that_the_form_writes_has_one_reading(number):
    assert numbers.readings(numbers.write(Decimal(number))) == [Decimal(number)]


@pytest.mark.parametrize(
    ("schema", "typed", "zone", "why"),
    [
        (NUMBER, "1.250", "", "Write 1250 or 1.25."),
        (NUMBER, "1,234", "", "Write 1234 or 1.2340."),
        (NUMBER, "-1.500", "", "Write -1500 or -1.5."),
        (NUMBER | {"maximum": 10}, "1,250", "", "Write 1.25."),
        (NUMBER | {"minimum": 2000}, "1,250", "", "1250 is less than the minimum of 2000"),
        (WHOLE, "1,250", "", "Write 1250."),
        (WHOLE, "1.000", "", "Write 1000 or 1."),
        (WHOLE, "2,5", "", "2.5 is not a whole number"),
        (WHOLE, "$5", "", "Write it like 1234, with no currency"),
        *(
            (NUMBER, typed, "", "is not a number")
            for typed in [
                "1,2,3",
                "1,234,5",
                "1 2",
                "10²",
                "NaN",
                "-",
                "1_0",
                "1e3",
                "(5)",
                "1.2.3",
            ]
        ),
        (DAY, "03/04/2026", "", "is not a date"),
        (DAY, "2026-02-30", "", "is not a date"),
        (DAY, "0027-01-15", "", "all four of its digits"),
        (TIME, "14:00-15:00", "", "is not a time"),
        (MOMENT, "15 Jan 2027 14:00-15:00", "UTC", "is not one date with a time"),
        (MOMENT, "2027-01-15T14:00-15:00", "UTC", "is not one date with a time"),
        (MOMENT, "2027-01-15T14:00", "-15:00", "from -12:00 to +14:00"),
        (MOMENT, "2027-01-15T14:00", "", "Give its time zone"),
        (MOMENT, "2027-01-15T14:00", "CST", "does not name a time zone"),
        (MOMENT, "2027-01-15T14:00", "paris", "Did you mean Europe/Paris?"),
        (MOMENT, "2026-10-25T02:30", "Europe/Paris", "write +02:00 or +01:00"),
        ({}, "120,50", "", 'Write 120.50 for a number, or "120,50" with its quotes for text'),
        ({}, "1.250", "", "Write 1250 or 1.2500 for a number"),
        ({}, "{id: 1}", "", "line 1, column 2"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_advice_for_its_field(schema, typed, zone, why):
    with pytest.raises(Invalid) as refusal:
        sent({"input": typed, "input_zone": zone}, schema).read()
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
    "rows of input.days": "3",
    "input.days.1": "2026-12-31",
    "input.days.3": "2027-01-01",
    "input.flags": ['"a"', '"b"'],
    "input.extra": '{"x": 1}',
}


def sent(data, schema=SHAPE.schema, **options):
    return SchemaForm(schema, QueryDict(urlencode(data, doseq=True)), **options)


def test_a_form_gives_what_the_agents_own_type_reads():
    days = [dt.date(2026, 12, 31), dt.date(2027, 1, 1)]
    assert SHAPE.read(sent(TYPED).read()) == Order(
        "acme", Decimal("1234.50"), False, None, [Part("nut", 1000)], days, ["a", "b"], {"x": 1}
    )


def test_each_fault_is_shown_by_its_field_and_nothing_typed_is_lost():
    wrong = {"input.price": "6 000", "input.parts.2.count": "0", "input.days.2": "03/04/2026"}
    form = sent(TYPED | wrong | {"input.urgent": ""})
    with pytest.raises(Invalid, match=r"Price: 6000 is greater than .* And 3 more"):
        form.read()
    page = str(form)
    assert page.count('class="error"') == 4
    assert all(kept in page for kept in ['value="6 000"', "nut</textarea>", "03/04/2026"])
    assert "<b>" not in page
    assert "Read as 0." not in page and "Read as Thursday 31 December 2026." in page


def test_asking_for_another_row_sends_nothing():
    form = sent(TYPED | {"add_row": "input.parts"})
    assert not form.is_sent
    assert 'name="input.parts.3.name"' in str(form)
    assert 'class="error"' not in str(form)


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "string"}, " 1001\u00a0", "1001"),
        ({"type": "string"}, "  one\r\ntwo\r\n", "  one\ntwo\n"),
        ({"type": "array", "items": NUMBER}, "1 000\r\n\r\n2,5", [1000, 2.5]),
        (TIME, "17:30", "17:30:00"),
        ({}, "re_7", "re_7"),
        ({}, '"250"', "250"),
        ({}, "250", 250),
        ({"type": ["number", "null"]}, "", None),
        ({"oneOf": [{"const": 1, "title": "One"}, {"const": 2}]}, "2", 2),
        ({}, "[1]", [1]),
        ({"type": "array", "items": {"$ref": "#"}}, "[[]]", [[]]),
    ],
)
def test_a_single_value_or_an_odd_schema_has_a_field_too(schema, typed, value):
    form = sent({"input": typed}, schema)
    assert form.read() == value
    assert 'name="input"' in str(form)


def test_a_filled_form_gives_back_exactly_what_was_left_alone():
    members = {
        "at": MOMENT,
        "local": MOMENT,
        "weight": NUMBER,
        "id": {"type": "string"},
        "n": WHOLE,
    }
    value = {
        "at": "2027-01-15T14:00:05.250000+01:00",
        "local": "2027-01-15T14:00:00",
        "weight": 1.125,
        "id": "7 ",
        "n": 1,
    }
    untouched = {
        "input.at": "2027-01-15T14:00:05",
        "input.at_zone": "+01:00",
        "input.local": "2027-01-15T14:00",
        "input.weight": "1.1250",
        "input.id": "7 ",
    }
    schema = {"type": "object", "properties": members}
    page = str(sent({}, schema, value=value))
    assert all(f'"{shown}"' in page or f"\n{shown}<" in page for shown in untouched.values())
    assert sent(untouched | {"input.n": "2"}, schema, value=value).read() == value | {"n": 2}
    later = {"input.at": "2027-01-16T09:00", "input.local": "2027-01-16T09:00"}
    moved = {"at": "2027-01-16T09:00:00+01:00", "local": "2027-01-16T09:00:00"}
    assert sent(untouched | later, schema, value=value).read() == value | moved


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (TIME, "10:00:00+01:00"),
        ({"type": "string"}, "a\u202eb"),
        ({"type": "array", "items": {"type": "string"}}, ["one\ntwo", ""]),
        ({"type": "object", "properties": {"a": WHOLE}}, {"a": 1, "b": 2}),
    ],
)
def test_a_value_that_its_field_cannot_hold_whole_is_shown_as_json(schema, value):
    shown = re.search(
        r"<textarea[^>]*>\n(.*?)</textarea>", str(sent({}, schema, value=value)), re.DOTALL
    )[1]
    assert sent({"input": unescape(shown)}, schema, value=value).read() == value
    assert json.loads(unescape(shown)) == value


def test_a_page_is_told_how_a_value_would_be_read():
    client = signed_in("viewer")

    def reading(schema, value, zone=""):
        signed = re.search('data-reads="(.*?)"', str(sent({}, schema)))[1]
        form = {"schema": signed, "value": value, "value_zone": zone}
        return client.post("/fields/reading/", form).json()["words"]

    assert reading(NUMBER, "1.250,5") == "Read as 1\u202f250.5."
    assert "maximum of 10" in reading(NUMBER | {"maximum": 10}, "11")
    assert reading({"type": "array", "items": WHOLE}, "1\n2") == "Read as 1; 2."
    assert reading({}, "re_7") == 'Read as the text "re_7".'
    assert reading(MOMENT, "2027-01-15T08:00", "Asia/Tokyo") == (
        "Read as Friday 15 January 2027, 08:00 Asia/Tokyo, which is 23:00 UTC on 14 January."
    )
    assert client.post("/fields/reading/", {"schema": "{}", "value": "1"}).status_code == 400
