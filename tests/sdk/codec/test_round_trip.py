import decimal
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given

from counterfoil.codec import decode, encode
from tests.sdk.codec.samples import (
    Customer,
    Line,
    repeatable,
    values,
)
from tests.sdk.codec.vectors import VECTORS


@pytest.mark.parametrize(("value", "stored"), VECTORS, ids=range(len(VECTORS)))
def test_stored_bytes_never_change(value, stored):
    assert encode(value) == stored.encode()
    assert repr(decode(stored.encode())) == repr(value)


def shape(value):
    """Comparable even with NaN inside, and sensitive to type, order, offset and fold."""
    if isinstance(value, set | frozenset):
        return isinstance(value, set), sorted(repr(shape(item)) for item in value)
    if isinstance(value, dict):
        return type(value), shape(list(value.items()))
    if isinstance(value, list | tuple | Customer):
        return type(value), [shape(item) for item in value]
    return type(value), shape(value.total) if isinstance(value, Line) else repr(value)


@repeatable
@given(values)
def test_any_value_comes_back_the_same(value):
    data = encode(value)
    assert shape(decode(data)) == shape(value)
    assert encode(decode(data)) == data


@pytest.mark.parametrize("value", [10**5000, timedelta.min, timedelta.max], ids=range(3))
def test_extremes_come_back(value):
    assert decode(encode(value)) == value


def test_a_subclass_with_no_state_and_no_name_to_be_found_by_is_stored_as_its_base():
    loud = {"__str__": lambda _: "!", "__repr__": lambda _: "!"}
    values = [type("Sub", (type(v),), loud)(v) for v in ("x", 1, 1.5, [1], {"a": 1})]
    assert encode(values) == b'["x",1,1.5,[1],{"a":1}]'


def test_the_decimal_context_has_no_say():
    with decimal.localcontext(prec=1, capitals=0):
        assert encode(Decimal("1.23E+9")) == b'{"$":"decimal","v":"1.23E+9"}'


def test_a_changed_zone_keeps_the_instant():
    value = decode(b'{"$":"datetime","zone":"Europe/Paris","v":"2024-01-01T12:00:00+05:00"}')
    assert value == datetime(2024, 1, 1, 7, tzinfo=UTC)


def test_sets_are_stored_alike_in_every_process_and_pydantic_is_not_imported():
    program = (
        "import sys; from counterfoil.codec import encode; "
        "print(encode(set('abcdefgh')), 'pydantic' in sys.modules)"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        output = subprocess.check_output([sys.executable, "-c", program], env=environment)
        assert output.decode().strip() == f"{encode(set('abcdefgh'))} False"


def test_a_set_that_was_read_back_keeps_its_order_as_it_changes():
    left = decode(encode({"d", "b", "c"}))
    assert list(left) == ["b", "c", "d"]
    left.remove("c")
    assert list(left) == ["b", "d"]
    left.add("a")
    assert list(left) == ["a", "b", "d"]
    assert decode(encode(left)) == {"a", "b", "d"}
