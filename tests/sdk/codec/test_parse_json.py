import json
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil._errors import UnreadableValue
from counterfoil.codec import MAX_BYTES, encode, parse_json
from tests.sdk.codec.samples import repeatable
from tests.support.processes import PROJECT

VECTORS = PROJECT.parent / "shared" / "vectors" / "json-parsing"


@pytest.mark.skipif(not VECTORS.is_dir(), reason="JSONTestSuite is not beside the repository")
def test_valid_json_is_accepted_unless_it_repeats_a_key():
    paths = sorted(VECTORS.glob("y_*.json"))
    assert paths
    for path in paths:
        data = path.read_bytes()
        if "duplicated_key" in path.name:
            with pytest.raises(UnreadableValue, match="duplicate"):
                parse_json(data)
            continue
        value = parse_json(data)
        assert json.loads(json.dumps(value, default=float)) == json.loads(data), path.name
        encode(value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"\xef\xbb\xbf1", 1),
        ("\ufeff1", 1),
        ("0.1", 0.1),
        ("250.00", 250.0),
        ("1E2", 100.0),
        ("9007199254740993", 9007199254740993),
        ("9007199254740993.0", Decimal("9007199254740993.0")),
        ("0.10000000000000000001", Decimal("0.10000000000000000001")),
        ("1.234567890123e18", Decimal("1.234567890123e18")),
        ("1e999", Decimal("1e999")),
        ("1e-999", Decimal("1e-999")),
        ("9" * 5000, Decimal("9" * 5000)),
        ('{"$":"decimal","v":"1"}', {"$": "decimal", "v": "1"}),
        (json.dumps(["\\", '"' + "[" * 200]), ["\\", '"' + "[" * 200]),
        ("[" * 100 + "]" * 99 + ",[]]", json.loads("[" * 100 + "]" * 99 + ",[]]")),
    ],
    ids=range(15),
)
def test_nothing_is_lost(text, expected):
    assert repr(parse_json(text)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"a": 1},\n "\\u0061": 2}', 'the key "a" is a duplicate'),
        ('["NaN", NaN]', "NaN is not"),
        ("-Infinity", "-Infinity is not"),
        ("[1e99999999999999999999]", "the exponent of 1e99999999999999999999 is out of range"),
        ("[" * 101 + "]" * 101, "line 1, column 101: .*limit of 100"),
        ('["é[[[",\n' + "[" * 100, "line 2, column 100: .*limit of 100"),
        (" " * 2**18 + "[" * 101, "JSON: .*limit of 100"),
        ('{"a":' * 10**5, "limit of 100"),
        (b'\n"\xc3\xa9\xff"', "line 2, column 3: .*UTF-8"),
        ('"\ud800"', "column 2: .*UTF-8"),
        ("1".encode("utf-16"), "UTF-8"),
        ("", "line 1, column 1: expecting value"),
        ('["a', "column 2: unterminated string"),
        ("1 2", "column 3: extra data"),
        (b" " * MAX_BYTES + b"1", "16 MiB"),
    ],
    ids=range(15),
)
def test_refusals_name_the_faulty_value_or_its_place(text, message):
    with pytest.raises(UnreadableValue, match=message):
        parse_json(text)


@repeatable
@given(st.lists(st.sampled_from([*'[]{}",:\\1e-.', '"a":', "NaN", "[" * 101, "9" * 20])))
def test_anything_else_fails_cleanly(tokens):
    with suppress(UnreadableValue):
        parse_json("".join(tokens))
