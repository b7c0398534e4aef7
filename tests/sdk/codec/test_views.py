"""The forms computed from stored bytes with no class: canonical, plain and rendered."""

import decimal
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import combinations
from uuid import UUID

import pytest
from hypothesis import given

from counterfoil.codec import canonical, describe, encode, invisible, plain, render
from tests.sdk.codec.samples import (
    PARIS,
    Access,
    Currency,
    Customer,
    Level,
    Line,
    Point,
    Tags,
    nested,
    repeatable,
    values,
)

NOON = datetime(2024, 1, 1, 12, tzinfo=PARIS)
DIFFERENT = [
    *(1, 1.0, True, "1", Decimal(1), b"1", Level.LOW, None, "null", float("nan"), Decimal("NaN")),
    *([], (), set(), frozenset(), {}, [1], (1,), {1}, {1: 1}, {"1": 1}, ["tuple", 1], Line(1)),
    *("😀", "\ud83d\ude00", "\\ud83d\\ude00", "\n", "\\n", ["a", "b"], ['a", "b'], (1, 0)),
    *(Point(1), NOON, NOON.replace(fold=1), NOON.astimezone(UTC), NOON.isoformat()),
    *(Decimal("1" * 40), Decimal("1" * 39 + "2"), 10**5000, 10**5000 + 1, 2**70_000),
]


@pytest.mark.parametrize("view", [canonical, render])
def test_different_values_stay_different(view):
    for one, other in combinations([view(encode(value)) for value in DIFFERENT], 2):
        assert one != other


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": 1, 2: [{"x": 1, "y": 2}]}, {2: [{"y": 2, "x": 1}], "a": 1}),
        (Decimal("250.0"), Decimal("250.00")),
        (Decimal("-0.0"), Decimal("0E+5")),
        (Decimal("1E+999999999"), Decimal("10E+999999998")),
        ({Decimal("1E+1"), Decimal(11)}, {Decimal(10), Decimal(11)}),
        (Customer(fullName="Ada"), Customer(fullName="Ada", tier=1)),
    ],
)
def test_equivalent_arguments_compare_equal(one, other):
    assert canonical(encode(one)) == canonical(encode(other))


def test_canonical_bytes_never_change():
    value = {"b": {2, 1}, "a": [Decimal("250.00"), Line(1.0), Level.LOW]}
    with decimal.localcontext(prec=1):
        assert canonical(encode(value)) == (
            b'[1,["dict",["a",["list",{"$":"decimal","v":"2.5E+2"},'
            b'["dataclass","tests.sdk.codec.samples:Line",["dict",["total",1.0]],["dict"]],'
            b'["enum","tests.sdk.codec.samples:Level","LOW",1]]],["b",["set",1,2]]]]'
        )


PLAIN = [
    (Decimal("250.00"), "250.00"),
    (NOON, "2024-01-01T12:00:00+01:00"),
    (timedelta(minutes=1), "P0DT60S"),
    (UUID(int=0), "00000000-0000-0000-0000-000000000000"),
    (b"hi", "aGk="),
    (({1}, Point(1), Tags(["a"])), [[1], [1, 0], ["a"]]),
    (Line(Currency.EUR), {"total": "eur"}),
    (Customer(fullName="Ada", vip=True), {"name": "Ada", "tier": 1, "vip": True}),
    ([float("inf"), 2**64, 10**5000], ["inf", 2**64, "1" + "0" * 5000]),
    ({"\ud800": "\udc00", "\\ud800": 1}, {"\\ud800 (2)": "\\udc00", "\\ud800": 1}),
    ({1: "a", "1": "b", "1 (2)": "c"}, {"1 (3)": "a", "1": "b", "1 (2)": "c"}),
    ({None: 1, (1, 2): 2, Currency.EUR: 3}, {"null": 1, "(1, 2)": 2, "eur": 3}),
]


@pytest.mark.parametrize(("value", "expected"), PLAIN, ids=range(len(PLAIN)))
def test_plain_forms(value, expected):
    assert plain(encode(value)) == expected


@repeatable
@given(values)
def test_every_view_is_fit_for_its_reader(value):
    data = encode(value)
    json.dumps(plain(data), allow_nan=False, ensure_ascii=False).encode()
    json.loads(canonical(data))
    assert not invisible().search(render(data).replace("\n", "") + describe(value))


def test_rendering():
    value = {"to": Customer(fullName="Zoë 山田"), date(2024, 1, 1): [Decimal(5), Access.READ, {}]}
    assert render(encode(value)).splitlines() == [
        "{",
        '  "to": tests.sdk.codec.samples:Customer(',
        '    name="Zoë 山田",',
        "    tier=1 (not set)",
        "  ),",
        '  date("2024-01-01"): [',
        '    Decimal("5"),',
        "    <tests.sdk.codec.samples:Access.READ: 1>,",
        "    {}",
        "  ]",
        "}",
    ]


HIDDEN = """
    0000 007f 0085 00a0 00ad 034f 0378 061c 115f 17b4 180b 2003 200b 2028 202e 2065 2800 3000
    3164 d800 e000 fe0f feff ffa0 ffff {1d173} {e0041} {e0100} {10ffff}
"""


@pytest.mark.parametrize("point", HIDDEN.split())
def test_invisible_characters_are_escaped(point):
    assert render(encode(chr(int(point.strip("{}"), 16)))) == f'"\\u{point}"'


def test_names_in_data_cannot_forge_a_rendering():
    data = b'{"$":"dataclass","class":"Decimal","v":{"a=1,\\nb":2}}'
    assert render(data) == '"Decimal"(\n  "a=1,\\nb"=2\n)'


def test_anything_can_be_described_briefly():
    class Hostile:
        def __getattribute__(self, name):
            raise RuntimeError

        def __repr__(self):
            raise RuntimeError

    cycle = []
    cycle.append(cycle)
    for value in (cycle, "\0" * 10**6, 10**5000, Line(nested(lambda v: [v] * 9, 90))):
        assert 0 < len(describe(value)) <= 2000
    assert "Hostile object" in describe([Hostile()])
    assert describe({"a": Line([1, None])}) == '{"a": Line(total=[1, None])}'
