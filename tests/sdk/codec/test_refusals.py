import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil._errors import UnreadableValue, UnstorableValue
from counterfoil.codec import MAX_BYTES, MAX_DEPTH, canonical, decode, encode, plain, render
from tests.sdk.codec.samples import Customer, Line, Point, nested, repeatable
from tests.sdk.codec.vectors import VECTORS

READERS = (decode, canonical, plain, render)
WRAPPERS = {
    "list": lambda v: [v],
    "dict": lambda v: {"a": v},
    "tagged dict": lambda v: {1: v},
    "frozenset": lambda v: frozenset([v]),
    "namedtuple": Point,
    "dataclass": Line,
    "model": lambda v: Customer(fullName=v),
    "extra": lambda v: Customer(fullName=0, more=v),
}


def test_the_error_says_what_where_and_how_to_fix():
    with pytest.raises(UnstorableValue) as caught:
        encode({"items": [0, 1, 2, Line(object())]})
    assert str(caught.value) == (
        'Cannot store the value at ["items"][3].total: the type builtins.object has no stored '
        "form. Convert it to plain data, a dataclass or a pydantic model."
    )


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_writing_and_reading_share_one_depth_limit(wrap):
    data = encode(nested(wrap, MAX_DEPTH))
    for read in READERS:
        read(data)
        with pytest.raises(UnreadableValue, match="limit of 100"):
            read(b"[" + data + b"]")
    with pytest.raises(UnstorableValue, match="limit of 100"):
        encode(nested(wrap, MAX_DEPTH + 1))


def test_the_size_limit_is_exact_and_in_bytes():
    text = "x" * (MAX_BYTES - len('{"a":[""]}'))
    assert len(encode({"a": [text]})) == MAX_BYTES
    with pytest.raises(UnstorableValue, match="16 MiB"):
        encode({"a": [text[1:] + "é"]})
    with pytest.raises(UnreadableValue, match="16 MiB"):
        decode(b"0" + b" " * MAX_BYTES)


def test_the_limit_on_items_is_exact_and_leaves_text_alone():
    assert len(decode(encode([0] * 1_000_000))) == 1_000_000
    assert decode(encode("[{," * 1_000_000)) == "[{," * 1_000_000
    with pytest.raises(UnstorableValue, match="1,000,000 items"):
        encode([0] * 1_000_001)


@pytest.mark.parametrize("wrap", [lambda v: [v, v], lambda v: {1: v, 2: v}, lambda v: Point(v, v)])
def test_exponential_expansion_is_refused(wrap):
    with pytest.raises(UnstorableValue, match="16 MiB"):
        encode(nested(wrap, 90))


def test_cycles_are_refused_and_sharing_is_not():
    shared = list(range(200))
    assert decode(encode([shared, shared])) == [shared, shared]
    shared.append({"up": shared})
    with pytest.raises(UnstorableValue, match=r'\[200\]\["up"\]: it contains itself'):
        encode(shared)


def test_local_classes_are_refused():
    @dataclass
    class Local:
        pass

    with pytest.raises(UnstorableValue, match="inside a function"):
        encode(Local())


def test_misbehaving_subclasses_are_refused():
    class Broken(dict):
        def items(self):
            raise OSError("gone")

    class Endless(list):
        def __iter__(self):
            return map(bool, count())

    class Hashable(list):
        __hash__ = object.__hash__

    for value, message in [(Broken(), "gone"), (Endless(), "16 MiB"), ({Hashable()}, "read back")]:
        with pytest.raises(UnstorableValue, match=message):
            encode(value)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b'"\xff"',
        b"NaN",
        b"1e999",
        b"9" * 5000,
        b"[" * 100_000,
        b'{"a":1,"a":2}',
        b'{"$":"dict","v":[["a",1],["a",2]]}',
        b'{"$":"pickle","v":""}',
        b'{"$":[]}',
        b'{"$":"tuple"}',
        b'{"$":"decimal","v":"1","hidden":2}',
        b'{"$":"decimal","v":"1_0"}',
        b'{"$":"bytes","v":"A P8="}',
        b'{"$":"time","zone":"../x","v":"00:00:00"}',
    ],
    ids=lambda data: repr(data[:40]),
)
def test_every_reader_refuses_malformed_bytes(data):
    for read in READERS:
        with pytest.raises(UnreadableValue):
            read(data)


def survives(data):
    for read in READERS:
        with suppress(UnreadableValue):
            read(data)


def test_any_tag_with_any_attribute_fails_cleanly():
    originals = [json.loads(stored) for _, stored in VECTORS]
    junk = [None, True, 2, "", "\ud800", "9" * 30, [], [[]], [[[], 1]], ["tier"], {}, *originals]
    for original in originals:
        for name in ("$", "v", "class", "name", "zone", "fold", "extra", "unset", "json", "root"):
            for replacement in junk if name in (*original, "json", "root") else []:
                survives(json.dumps(original | {name: replacement}).encode())


@repeatable
@given(st.integers(0), st.integers(0, 3), st.binary(max_size=2))
def test_damaged_bytes_fail_cleanly(position, length, insert):
    for _, stored in VECTORS:
        data = stored.encode()
        at = position % len(data)
        survives(data[:at] + insert + data[at + length :])
